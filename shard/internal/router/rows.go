package router

import (
	"bytes"
	"cmp"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// A column is all that a driver tells about one column of a result.
type column struct {
	name, databaseType      string
	scanType                reflect.Type
	nullable, knowsNullable bool
	precision, scale        int64
	hasPrecision            bool
}

func columnAt(result driver.Rows, i int) column {
	c := column{name: result.Columns()[i], scanType: reflect.TypeFor[any]()}
	if r, ok := result.(driver.RowsColumnTypeDatabaseTypeName); ok {
		c.databaseType = r.ColumnTypeDatabaseTypeName(i)
	}
	if r, ok := result.(driver.RowsColumnTypeScanType); ok {
		c.scanType = r.ColumnTypeScanType(i)
	}
	if r, ok := result.(driver.RowsColumnTypeNullable); ok {
		c.nullable, c.knowsNullable = r.ColumnTypeNullable(i)
	}
	if r, ok := result.(driver.RowsColumnTypePrecisionScale); ok {
		c.precision, c.scale, c.hasPrecision = r.ColumnTypePrecisionScale(i)
	}
	return c
}

func columnsOf(result driver.Rows) []column {
	columns := make([]column, len(result.Columns()))
	for i := range columns {
		columns[i] = columnAt(result, i)
	}
	return columns
}

// rows is a result with other columns than the driver's, or with work to do at its end.
type rows struct {
	driver.Rows
	columns []column          // nil for the driver's own
	failed  func(error) error // sees each error
	closed  func() error
}

func (r *rows) column(i int) column {
	if r.columns != nil {
		return r.columns[i]
	}
	return columnAt(r.Rows, i)
}

func (r *rows) Columns() []string {
	if r.columns == nil {
		return r.Rows.Columns()
	}
	names := make([]string, len(r.columns))
	for i, c := range r.columns {
		names[i] = c.name
	}
	return names
}

func (r *rows) ColumnTypeDatabaseTypeName(i int) string { return r.column(i).databaseType }

func (r *rows) ColumnTypeScanType(i int) reflect.Type { return r.column(i).scanType }

func (r *rows) ColumnTypeNullable(i int) (nullable, ok bool) {
	c := r.column(i)
	return c.nullable, c.knowsNullable
}

func (r *rows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	c := r.column(i)
	return c.precision, c.scale, c.hasPrecision
}

func (r *rows) HasNextResultSet() bool {
	sets, ok := r.Rows.(driver.RowsNextResultSet)
	return ok && sets.HasNextResultSet()
}

func (r *rows) NextResultSet() error {
	if sets, ok := r.Rows.(driver.RowsNextResultSet); ok {
		return r.seen(sets.NextResultSet())
	}
	return io.EOF
}

func (r *rows) Next(dest []driver.Value) error {
	if err := r.Rows.Next(dest); err != nil {
		return r.seen(err)
	}
	// A UNION drops the width of tinyint(1), by which the driver knows a boolean.
	for i := range r.columns {
		if n, ok := dest[i].(int64); ok && (r.columns[i].scanType == reflect.TypeFor[bool]() || r.columns[i].scanType == reflect.TypeFor[sql.NullBool]()) {
			dest[i] = n != 0
		}
	}
	return nil
}

func (r *rows) Close() error {
	err := r.seen(r.Rows.Close())
	if closed := r.closed; closed != nil {
		r.closed = nil
		err = cmp.Or(err, closed())
	}
	return err
}

func (r *rows) seen(err error) error {
	if err == nil || r.failed == nil || errors.Is(err, io.EOF) {
		return err
	}
	return r.failed(err)
}

// heldRows is a result in memory.
type heldRows struct {
	columns []column
	values  [][]driver.Value
}

// hold reads and closes a result.
func hold(result driver.Rows) (*heldRows, error) {
	held := &heldRows{columns: columnsOf(result)}
	for {
		row, err := nextRow(result, len(held.columns))
		if row == nil {
			return held, cmp.Or(err, result.Close())
		}
		if held.values = append(held.values, row); len(held.values) > plan.MaxHeldRows {
			return held, cmp.Or(tooManyRows(), result.Close())
		}
	}
}

func tooManyRows() error {
	return fault.New(fault.ErrUnsupported, "the statement must hold more rows than the limit of %d between its steps; do the work in batches", plan.MaxHeldRows)
}

// nextRow returns a row that outlives the driver's buffer, or nil at the end.
func nextRow(result driver.Rows, width int) ([]driver.Value, error) {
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

func (h *heldRows) rows() driver.Rows {
	return &rows{Rows: h, columns: append([]column{}, h.columns...)}
}

func (h *heldRows) Columns() []string { return make([]string, len(h.columns)) }

func (h *heldRows) Close() error { return nil }

func (h *heldRows) Next(dest []driver.Value) error {
	if len(h.values) == 0 {
		return io.EOF
	}
	copy(dest, h.values[0])
	h.values = h.values[1:]
	return nil
}

// counts is the result of a write.
type counts struct{ affected, insertID int64 }

func (c counts) RowsAffected() (int64, error) { return c.affected, nil }

func (c counts) LastInsertId() (int64, error) { return c.insertID, nil }

func countsOf(result driver.Result) counts {
	// The MySQL driver knows both without asking, and never fails.
	affected, _ := result.RowsAffected()
	insertID, _ := result.LastInsertId()
	return counts{affected, insertID}
}
