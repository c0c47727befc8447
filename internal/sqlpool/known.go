package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"runtime"
	"sync"
	"weak"
)

// known maps pools, by weak pointers, to connectors that need no reflection.
var known sync.Map

// remember records what db dials with, for as long as db lives. The connector must not refer to db.
func remember(db *sql.DB, connector driver.Connector) {
	key := weak.Make(db)
	known.Store(key, connector)
	runtime.AddCleanup(db, func(key weak.Pointer[sql.DB]) { known.Delete(key) }, key)
}

// OpenedWith records that db came from sql.Open with a DSN.
func OpenedWith(db *sql.DB, dsn string) error {
	opener, ok := db.Driver().(driver.DriverContext)
	if !ok {
		remember(db, dsnConnector{db.Driver(), dsn})
		return nil
	}
	connector, err := opener.OpenConnector(dsn)
	if err != nil {
		return errors.New("the driver no longer accepts the dialector's DSN") // its own error may quote the password
	}
	remember(db, connector)
	return nil
}

// dsnConnector serves a driver that has no connectors.
type dsnConnector struct {
	driver driver.Driver
	dsn    string
}

func (c dsnConnector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }
func (c dsnConnector) Driver() driver.Driver                        { return c.driver }
