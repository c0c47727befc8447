package engine

import (
	"context"
	"database/sql/driver"

	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// A Session takes the physical statements of one logical statement to their servers. Package session implements it.
type Session interface {
	// Exec sends a statement that writes.
	Exec(ctx context.Context, s plan.Statement) (rowset.Counts, error)
	// Query starts a statement that gives rows. They must be closed before the next statement is sent.
	Query(ctx context.Context, s plan.Statement, access plan.Access) (driver.Rows, error)
	// QueryAll starts one statement on each of several servers. Their results may be read in parallel.
	QueryAll(ctx context.Context, parts []plan.Statement, access plan.Access) ([]driver.Rows, error)
	// Columns runs a query only to learn its columns.
	Columns(ctx context.Context, s plan.Statement) ([]rowset.Column, error)
	// Check returns the errors that a server finds in a statement without running it.
	Check(ctx context.Context, s plan.Statement) error
	// MayWrite comes before a statement that writes no sharded table. It reports whether that may write
	// something else, as a stored function can. If so, the servers of parts then count as written.
	MayWrite(ctx context.Context, parts []plan.Statement) (bool, error)

	// Atomic runs body so that its writes take effect together or not at all.
	Atomic(ctx context.Context, body func() error) error
	// Overlap, inside Atomic, runs body, which may use only the first server. The later ones meanwhile join the transaction,
	// if they can. It returns the answers to as many of the later statements as it has sent. The caller sends the rest.
	Overlap(ctx context.Context, o plan.Overlap, body func() error) ([]rowset.Written, error)
	// InOneSnapshot runs body so that all its reads see the rows as they were at one time, if that can be done.
	InOneSnapshot(ctx context.Context, body func() error) (ran bool, err error)
	// Together runs start, which begins a read of several servers, so that it sees each commit on all of them or on none.
	// That lasts until the rows are closed. They may be nil. Calls may nest. If the Reach has a Snapshot, start must lock no rows.
	Together(ctx context.Context, reach plan.Reach, start func() (driver.Rows, error)) (driver.Rows, error)
	// NoteSnapshot comes before a read that takes no locks.
	NoteSnapshot()
	State() plan.SessionState
	// Touch notes what a statement on Vitess does to the lookups of a table, and returns what its transaction has done to them before.
	Touch(table string, touch plan.Touch) (earlier plan.Touch)
	// SetLastInsertID sets LAST_INSERT_ID(). Unless replace is true, an ID that no server has been told yet stays.
	SetLastInsertID(id int64, replace bool)
	// EndDirty comes after the rows of a query with plan.Dirty have been closed.
	EndDirty(ctx context.Context)

	// OpenScratch says on which server the next temporary tables are. They are queried with plan.Scratch.
	OpenScratch(ctx context.Context, server string) error
	ExecScratch(ctx context.Context, s plan.Statement) error
	ScratchColumns(ctx context.Context, table string) ([]schema.Column, error)
	DropScratch(ctx context.Context, tables []string)
}

// Schemas are the descriptions of tables from which a plan was made.
type Schemas interface {
	// Changed reads them again, and reports whether the plan no longer holds.
	Changed(ctx context.Context) bool
	// CheckLookups comes before a table's lookups are relied on. It gives fault.ErrLookupInDoubt if they may lack entries.
	CheckLookups(ctx context.Context, table *schema.Table) error
}
