package shard

import (
	"context"
	"database/sql"

	"gorm.io/gorm"
)

// watched wraps the callback in which GORM sends a statement. Only there is the
// SQL whole, with its joins and subqueries, so that a pool that is not routed
// can be kept from every sharded table.
func (h *host) watched(send func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		s, statement := h.setup.Load(), db.Statement
		if refusal := s.refusalOf(statement.ConnPool); refusal != nil {
			pool := statement.ConnPool
			defer func() { statement.ConnPool = pool }()
			statement.ConnPool = watchedPool{pool, s, refusal}
		}
		send(db)
	}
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
