package rowset

import (
	"cmp"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"
)

// Text describes a column of text that no server has described.
func Text(name string) Column {
	return Column{Name: name, DatabaseType: "VARCHAR", scanType: reflect.TypeFor[sql.NullString](), nullable: true, knowsNullable: true}
}

// HoldSets reads and closes a result, and adds each of its sets that has columns.
func HoldSets(sets []Held, result driver.Rows) ([]Held, error) {
	for {
		held, err := Hold(unclosed{result}.described(), nil)
		if len(held.Columns) > 0 {
			sets = append(sets, held)
		}
		more, ok := result.(driver.RowsNextResultSet)
		if err == nil && ok && more.HasNextResultSet() {
			if err = more.NextResultSet(); err == nil {
				continue
			} else if errors.Is(err, io.EOF) {
				err = nil
			}
		}
		return sets, cmp.Or(err, result.Close())
	}
}

// unclosed is the current set of a result that may have more.
type unclosed struct{ driver.Rows }

func (unclosed) Close() error { return nil }

func (u unclosed) described() driver.Rows { return Relabel(u, ColumnsOf(u.Rows)) }

// Sets returns a result that gives the held ones in turn, as several statements in one text do.
func Sets(sets []Held) driver.Rows {
	if len(sets) == 0 {
		return Held{}.Rows()
	}
	several := &sequence{replay{sets[0].Values}, sets[1:], nil}
	several.outer = &rows{Rows: several, columns: sets[0].Columns}
	return several.outer
}

// A sequence replays one set after the other, and tells its wrapper their columns.
type sequence struct {
	current replay
	later   []Held
	outer   *rows
}

func (*sequence) Columns() []string { return nil }

func (*sequence) Close() error { return nil }

func (s *sequence) Next(dest []driver.Value) error { return s.current.Next(dest) }

func (s *sequence) HasNextResultSet() bool { return len(s.later) > 0 }

func (s *sequence) NextResultSet() error {
	if len(s.later) == 0 {
		return io.EOF
	}
	s.current.values, s.outer.columns, s.later = s.later[0].Values, s.later[0].Columns, s.later[1:]
	return nil
}
