// Package fault holds the two sorts of error that the plugin tells apart. A refusal is the plugin's
// own answer to a statement that it will not run; errors.Is matches it to one of the kinds that
// package shard exports. A server error comes from MySQL, and is recognised by its number.
package fault

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// The kinds of refusal. Package shard documents them.
var (
	ErrNoKey         = errors.New("shard: no shard key")
	ErrKeyChange     = errors.New("shard: the shard key cannot change")
	ErrUnsupported   = errors.New("shard: not supported on a sharded table")
	ErrLayoutChanged = errors.New("shard: the table's layout changed")
	ErrCommitUnknown = errors.New("shard: the outcome of the commit is unknown")
)

// ErrLookupInDoubt is the kind of refusal for a table whose lookups may lack entries. A read can do without them.
var ErrLookupInDoubt = errors.New("shard: a unique index may lack entries")

// ErrQueued marks a read that has given up waiting for a table's lock, on a connection beside the caller's.
// A schema change that is ahead of it may be waiting for the caller's transaction, and no server would see that deadlock.
var ErrQueued = errors.New("a schema change or LOCK TABLES is in the way")

// Queued gives that mark to a lock timeout of such a connection, which locks no rows. It returns other errors as they are.
func Queued(err error) error {
	if Is(err, LockWaitTimeout) && !errors.Is(err, ErrQueued) {
		return fmt.Errorf("%w: %w", ErrQueued, err)
	}
	return err
}

// ErrTimeLimit is wrapped around the error with which Vitess ends a statement that has taken too long.
var ErrTimeLimit = errors.New("shard: Vitess has ended the statement for its time")

type refusal struct {
	kind    error
	message string
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }

// New returns an error that matches kind and reads as the message alone.
func New(kind error, format string, args ...any) error {
	return &refusal{kind, "shard: " + fmt.Sprintf(format, args...)}
}

// Error numbers that MySQL and MariaDB share.
const (
	UnknownColumn      = 1054
	DuplicateKey       = 1062
	CannotReopen       = 1137
	TableDenied        = 1142
	ColumnDenied       = 1143
	NoSuchTable        = 1146
	LockWaitTimeout    = 1205
	LockTableFull      = 1206
	Deadlock           = 1213
	SubqueryManyRows   = 1242
	NoSuchSavepoint    = 1305
	TooManyPrepared    = 1461
	SnapshotOutOfDate  = 1020
	TableDefChanged    = 1412
	NeedsReprepare     = 1615
	TruncateReferenced = 1701
)

// Server returns the server's error inside err, or nil.
func Server(err error) *mysql.MySQLError {
	server, _ := errors.AsType[*mysql.MySQLError](err)
	return server
}

// Is reports whether err is a server error with one of the numbers.
func Is(err error, numbers ...uint16) bool {
	server := Server(err)
	return server != nil && slices.Contains(numbers, server.Number)
}

// Names reports whether err is a server error whose message has a name.
func Names(err error, name string) bool {
	server := Server(err)
	return server != nil && strings.Contains(server.Message, name)
}

// AsServer returns the error that the server would give for one table, where no single shard can give it.
func AsServer(number uint16, state, format string, args ...any) error {
	return &mysql.MySQLError{Number: number, SQLState: [5]byte([]byte(state)), Message: fmt.Sprintf(format, args...)}
}

// MaxHeldRows is the most rows that a statement may hold between its steps before it is refused.
const MaxHeldRows = 1_000_000
