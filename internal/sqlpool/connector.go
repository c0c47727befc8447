// Package sqlpool opens connections that are configured like those of a
// caller's *sql.DB but do not count against its limits.
//
// Work that a transaction waits for, such as taking an ID, deadlocks if it
// queues for the pool which that transaction has exhausted. database/sql does
// not give a pool's connector back. Where its DSN is known, this package makes
// another. For a bare *sql.DB it reads the connector by reflection, which keeps
// the caller's TLS settings, dialer and rotating credentials.
package sqlpool

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"time"
	"weak"
)

// ErrClosed reports that a pool, or the one it was derived from, is closed.
var ErrClosed = errors.New("database is closed")

// Wrapper is a connector that stands in front of another, as the router does.
type Wrapper interface {
	// Physical returns the connector that reaches the server directly.
	Physical() driver.Connector
}

// Physical returns what db dials with, or the connector behind that if it is a Wrapper.
// Closing a pool that was opened on the result leaves db untouched.
func Physical(db *sql.DB) (driver.Connector, error) {
	if db == nil {
		return nil, errors.New("the *sql.DB is nil")
	}
	if connector, ok := known.Load(weak.Make(db)); ok {
		return borrowed{connector.(driver.Connector)}, nil
	}
	connector, err := field[driver.Connector](db, "connector")
	if err != nil {
		return nil, err
	}
	if *connector == nil {
		return nil, errors.New("the *sql.DB was not made by sql.Open or sql.OpenDB")
	}
	if wrapper, ok := (*connector).(Wrapper); ok {
		return wrapper.Physical(), nil
	}
	return borrowed{*connector}, nil
}

// borrowed hides a connector's Close method, which is its owner's to call.
type borrowed struct{ driver.Connector }

var cancelled = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// Closed reports whether db has been closed, without any I/O.
func Closed(db *sql.DB) bool {
	// database/sql checks for a closed pool before it looks at the context.
	return !errors.Is(db.PingContext(cancelled), context.Canceled)
}

// Limits are the settings of a pool.
type Limits struct {
	maxOpen, maxIdle         int
	maxLifetime, maxIdleTime time.Duration
}

// LimitsOf reads the current settings of db. Should a Go release hide them, it
// gives the limit on open connections alone, which is public.
func LimitsOf(db *sql.DB) Limits {
	mu, errMu := field[sync.Mutex](db, "mu")
	maxOpen, errOpen := field[int](db, "maxOpen")
	maxIdle, errIdle := field[int](db, "maxIdleCount")
	maxLifetime, errLifetime := field[time.Duration](db, "maxLifetime")
	maxIdleTime, errIdleTime := field[time.Duration](db, "maxIdleTime")
	if err := errors.Join(errMu, errOpen, errIdle, errLifetime, errIdleTime); err != nil {
		return Limits{maxOpen: db.Stats().MaxOpenConnections}
	}
	mu.Lock()
	defer mu.Unlock()
	return Limits{*maxOpen, *maxIdle, *maxLifetime, *maxIdleTime}
}

// ApplyChanges gives db each setting in which l differs from before.
func (l Limits) ApplyChanges(before Limits, db *sql.DB) {
	if l.maxOpen != before.maxOpen {
		db.SetMaxOpenConns(l.maxOpen)
	}
	if l.maxIdle != before.maxIdle {
		db.SetMaxIdleConns(l.maxIdle)
	}
	if l.maxLifetime != before.maxLifetime {
		db.SetConnMaxLifetime(l.maxLifetime)
	}
	if l.maxIdleTime != before.maxIdleTime {
		db.SetConnMaxIdleTime(l.maxIdleTime)
	}
}

// MaxOpen returns the limit on open connections, or 0 if there is none.
func (l Limits) MaxOpen() int { return l.maxOpen }

// Or returns l, with the settings of other in the place of those that it lacks. Of two times it takes the shorter.
func (l Limits) Or(other Limits) Limits {
	shorter := func(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }
	return Limits{cmp.Or(l.maxOpen, other.maxOpen), cmp.Or(l.maxIdle, other.maxIdle), shorter(l.maxLifetime, other.maxLifetime), shorter(l.maxIdleTime, other.maxIdleTime)}
}

// WithMaxOpen returns l with another limit on open connections.
func (l Limits) WithMaxOpen(n int) Limits {
	l.maxOpen = n
	return l
}

// fieldByName is replaced by a test, to act as a Go release with other names.
var fieldByName = reflect.Value.FieldByName

func field[T any](db *sql.DB, name string) (*T, error) {
	value := fieldByName(reflect.ValueOf(db).Elem(), name)
	if !value.IsValid() || value.Type() != reflect.TypeFor[T]() {
		return nil, fmt.Errorf("this Go version's sql.DB has no field %s of type %s; open GORM with a DSN, or upgrade gormshard", name, reflect.TypeFor[T]())
	}
	return (*T)(value.Addr().UnsafePointer()), nil
}

var txOwner, txHasOwner = reflect.TypeFor[sql.Tx]().FieldByName("db")

// OwnerOf returns the pool that began a transaction, or nil if this Go version hides it.
func OwnerOf(tx *sql.Tx) *sql.DB {
	if tx == nil || !txHasOwner || txOwner.Type != reflect.TypeFor[*sql.DB]() {
		return nil
	}
	return (*sql.DB)(reflect.ValueOf(tx).Elem().Field(txOwner.Index[0]).UnsafePointer())
}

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
