package rowset

import (
	"database/sql/driver"
	"errors"
	"io"
)

// Start reads a result's first row ahead. A server sends the columns before it runs
// a query, so that is where most errors show. If there is one, the result is closed.
func Start(result driver.Rows) (driver.Rows, error) {
	columns := ColumnsOf(result)
	s := &started{Rows: result, first: make([]driver.Value, len(columns))}
	if s.end = result.Next(s.first); s.end != nil && !errors.Is(s.end, io.EOF) {
		_ = result.Close() // the row's error says more
		return nil, s.end
	}
	return Relabel(s, columns), nil
}

type started struct {
	driver.Rows
	first []driver.Value // nil once it has been given
	end   error          // io.EOF if there is no row
}

func (s *started) Next(dest []driver.Value) error {
	switch {
	case s.end != nil:
		return s.end
	case s.first == nil:
		return s.Rows.Next(dest)
	}
	copy(dest, s.first)
	s.first = nil
	return nil
}
