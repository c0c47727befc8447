package rowset

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/gormshard/gormshard/shard/internal/fault"
)

// Held is a result in memory.
type Held struct {
	Columns []Column
	Values  [][]driver.Value
}

// ErrTooMany refuses a statement whose steps would pass more than fault.MaxHeldRows between them.
var ErrTooMany = fault.New(fault.ErrUnsupported,
	"the statement must hold more rows than the limit of %d between its steps; do the work in batches", fault.MaxHeldRows)

// Hold reads and closes a result. It takes the error of the query too, and then returns no rows.
func Hold(result driver.Rows, err error) (held Held, _ error) {
	if err != nil {
		return held, err
	}
	held.Columns = ColumnsOf(result)
	for len(held.Values) <= fault.MaxHeldRows {
		row, err := Next(result, len(held.Columns))
		if row == nil {
			return held, cmp.Or(err, result.Close())
		}
		held.Values = append(held.Values, row)
	}
	return held, cmp.Or(ErrTooMany, result.Close())
}

// Next returns a row that outlives the driver's buffer, or nil at the end.
func Next(result driver.Rows, width int) ([]driver.Value, error) {
	row := make([]driver.Value, width)
	if err := result.Next(row); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for i, value := range row {
		if raw, ok := value.([]byte); ok {
			row[i] = bytes.Clone(raw)
		}
	}
	return row, nil
}

// ReadAhead reads the start of a result, up to about that many bytes. If that is all, it closes the result, which frees its connection.
func ReadAhead(result driver.Rows, bytes int) (driver.Rows, error) {
	const perValue = 16
	held := Held{Columns: ColumnsOf(result)}
	for bytes > 0 {
		row, err := Next(result, len(held.Columns))
		if row == nil {
			return held.Rows(), cmp.Or(err, result.Close())
		}
		held.Values = append(held.Values, row)
		for _, value := range row {
			raw, _ := value.([]byte)
			bytes -= perValue + len(raw)
		}
	}
	return Relabel(&resumed{result, replay{held.Values}}, held.Columns), nil
}

// A resumed gives the rows that were read ahead, and then the rest.
type resumed struct {
	driver.Rows
	ahead replay
}

func (r *resumed) Next(dest []driver.Value) error {
	if len(r.ahead.values) > 0 {
		return r.ahead.Next(dest)
	}
	return r.Rows.Next(dest)
}

// Rows returns a result that gives the held rows.
func (h Held) Rows() driver.Rows { return Relabel(&replay{h.Values}, append([]Column{}, h.Columns...)) }

// A replay gives rows from memory. Its wrapper describes their columns.
type replay struct{ values [][]driver.Value }

func (*replay) Columns() []string { return nil }

func (*replay) Close() error { return nil }

func (r *replay) Next(dest []driver.Value) error {
	if len(r.values) == 0 {
		return io.EOF
	}
	copy(dest, r.values[0])
	r.values = r.values[1:]
	return nil
}

// Counts is the result of a write.
type Counts struct{ Affected, InsertID int64 }

// RowsAffected implements driver.Result.
func (c Counts) RowsAffected() (int64, error) { return c.Affected, nil }

// LastInsertId implements driver.Result.
func (c Counts) LastInsertId() (int64, error) { return c.InsertID, nil }

// CountsOf reads a driver's result. The MySQL driver knows both numbers without asking, and never fails.
func CountsOf(result driver.Result) Counts {
	affected, _ := result.RowsAffected()
	insertID, _ := result.LastInsertId()
	return Counts{affected, insertID}
}
