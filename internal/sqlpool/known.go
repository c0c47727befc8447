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

// known holds the connectors of the pools whose DSN is known. Its keys are weak pointers, and
// its connectors do not refer to their pools, so it keeps no pool alive.
var known sync.Map

// OpenedWith records that db came from sql.Open with a DSN, so that Physical needs no reflection.
func OpenedWith(db *sql.DB, dsn string) (err error) {
	var connector driver.Connector = dsnConnector{db.Driver(), dsn}
	if opener, ok := db.Driver().(driver.DriverContext); ok {
		if connector, err = opener.OpenConnector(dsn); err != nil {
			return errors.New("the driver no longer accepts the dialector's DSN") // its own error may quote the password
		}
	}
	key := weak.Make(db)
	known.Store(key, connector)
	runtime.AddCleanup(db, func(key weak.Pointer[sql.DB]) { known.Delete(key) }, key)
	return nil
}

// dsnConnector serves a driver that has no connectors.
type dsnConnector struct {
	driver driver.Driver
	dsn    string
}

func (c dsnConnector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }
func (c dsnConnector) Driver() driver.Driver                        { return c.driver }
