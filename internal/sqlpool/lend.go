package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
)

// Lend runs use with a pool whose only connection is conn, for code that is written for database/sql. It leaves conn open.
func Lend(conn Conn, use func(*sql.DB) error) error {
	db := sql.OpenDB(lent{conn})
	db.SetMaxOpenConns(1)
	return errors.Join(use(db), db.Close())
}

// lent is both a connection and its connector.
type lent struct{ Conn }

func (l lent) Connect(context.Context) (driver.Conn, error) { return l, nil }
func (lent) Driver() driver.Driver                          { return nil }
func (lent) Close() error                                   { return nil }
