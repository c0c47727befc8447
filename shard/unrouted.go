package shard

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/router"
)

var errNotRouted = fault.New(ErrUnsupported, "the statement names a sharded table, but would run on a pool that is not routed: "+
	"one for another database that dbresolver chose, or a transaction on a *gorm.DB older than db.Use; "+
	"register dbresolver's Sources for that database's own tables only, or use the *gorm.DB that Use was called on")

// refuseEarly stops a call, before its hooks run, if what is built so far shows that it cannot be routed.
func (s *setup) refuseEarly(db *gorm.DB) {
	statement := db.Statement
	refusal := s.refusalOf(statement.ConnPool)
	if refusal != nil && s.concerns(statement) {
		_ = db.AddError(refusal)
	}
}

// refusalOf returns why a pool must not be sent statements on the configured tables, or nil.
func (s *setup) refusalOf(pool gorm.ConnPool) error {
	if s.router == nil {
		return s.failure
	}
	if _, routed := pool.(*router.Replica); routed {
		return nil
	}
	owner := ownerOf(pool)
	if owner == nil || s.router.Routes(owner) {
		return nil
	}
	if cause := s.router.WhyUnrouted(owner); cause != nil && !errors.Is(cause, router.ErrOtherDatabase) {
		return fmt.Errorf("shard: cannot tell whether the source that dbresolver chose is the main database: %w", cause)
	}
	return errNotRouted
}

func unprepared(pool gorm.ConnPool) gorm.ConnPool {
	for {
		switch p := pool.(type) {
		case *gorm.PreparedStmtDB:
			pool = p.ConnPool
		case *gorm.PreparedStmtTX:
			pool = p.Tx
		default:
			return pool
		}
	}
}

// ownerOf returns the *sql.DB behind a pool or a transaction, or nil if it cannot be told.
func ownerOf(pool gorm.ConnPool) *sql.DB {
	switch p := unprepared(pool).(type) {
	case *sql.DB:
		return p
	case *sql.Tx:
		return sqlpool.OwnerOf(p)
	case gorm.GetDBConnector:
		owner, _ := p.GetDBConn()
		return owner
	}
	return nil
}

// A watchedPool refuses SQL that names a configured table.
type watchedPool struct {
	gorm.ConnPool
	setup   *setup
	refusal error
}

func (p watchedPool) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if p.setup.namedIn(query) {
		return nil, p.refusal
	}
	return p.ConnPool.ExecContext(ctx, query, args...)
}

func (p watchedPool) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if p.setup.namedIn(query) {
		return nil, p.refusal
	}
	return p.ConnPool.QueryContext(ctx, query, args...)
}

func (p watchedPool) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	if p.setup.namedIn(query) {
		return unprepared(p.ConnPool).QueryRowContext(refused{ctx, p.refusal}, query)
	}
	return p.ConnPool.QueryRowContext(ctx, query, args...)
}

// refused is a context that has ended with err. There is no other way to make a *sql.Row that holds an error.
type refused struct {
	context.Context
	err error
}

func (refused) Done() <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}

func (r refused) Err() error { return r.err }
