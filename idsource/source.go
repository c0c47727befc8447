package idsource

import (
	"context"
	"database/sql"
	"errors"
)

var (
	// ErrExhausted reports that a sequence has too few numbers left.
	ErrExhausted = errors.New("the sequence is exhausted")

	// ErrClosed reports that a source, or the database under it, is closed.
	ErrClosed = errors.New("the ID source is closed")
)

// A Source issues IDs from named sequences. It never issues an ID of one name
// twice, even across restarts; it may leave gaps. It is safe for concurrent use.
type Source interface {
	// Reserve returns n unique positive IDs, or an error and none.
	Reserve(ctx context.Context, name string, n int) ([]int64, error)

	// AdvancePast makes every later ID of name greater than id. It is
	// idempotent and never lowers a sequence.
	AdvancePast(ctx context.Context, name string, id int64) error
}

// A Returner is a Source that takes unused IDs back. The plugin returns an ID
// at most once, and only when the server has definitely rejected its row.
type Returner interface {
	// Return lets the source issue ids again. No row may hold them.
	Return(ctx context.Context, name string, ids []int64) error
}

// A Withholder is a Source that keeps some numbers out of its sequences. A row
// that holds such a number does not move the sequence.
type Withholder interface {
	// Withholds reports whether Reserve never issues id under name.
	Withholds(name string, id int64) bool
}

// A Spanner is a Source whose IDs are wide from the first one on, as those
// that encode a time are. The plugin refuses at start-up a table they do not fit.
type Spanner interface {
	// MaxID returns the highest ID that the source can ever issue.
	MaxID() int64
}

// A Storer is a Source that keeps its state in SQL tables. On Vitess each
// must stay in one shard, so the plugin lists them in the VSchema.
type Storer interface {
	// Tables returns those that the sequence name uses, whether or not they exist yet. It does no I/O.
	Tables(name string) []Table
}

// A Table is one of a Storer's.
type Table struct {
	// DB is the pool that the source was given for it.
	DB *sql.DB
	// Column is any one of its columns, as a vindex must name one.
	Name, Column string
}
