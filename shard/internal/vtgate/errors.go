package vtgate

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/rowset"
)

// Vitess gives most of its own errors the same few numbers, so they are told apart by their text.
func says(err error, texts ...string) bool {
	server := fault.Server(err)
	if server == nil {
		return false
	}
	message, _, _ := strings.Cut(server.Message, ": Sql: ") // what follows is the caller's
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(message, text) })
}

func isTooLarge(err error) bool { return says(err, "ow count exceeded", "message larger than max") }

func awaitsTracking(err error) bool { return says(err, "VT09015", "VT09004", "collation is unknown") }

func lacksTwoPhase(err error) bool { return says(err, "2pc is not enabled", "semi-sync is not") }

// refusesTwoPhase takes the error of a commit. The tablets of vtcombo share their records of one, and three get a duplicate key there.
func refusesTwoPhase(err error) bool {
	return lacksTwoPhase(err) || says(err, "VT10002") || fault.Is(err, fault.DuplicateKey) && says(err, "redo_state")
}

func timedOut(err error) bool {
	return says(err, "deadline exceeded", "DeadlineExceeded", "killing connection ID")
}

func endsTransaction(err error) bool {
	return fault.Is(err, fault.Deadlock) || timedOut(err) || says(err, "transaction rolled back", "multi-db transaction", "VT15001", "VT09032",
		"code = Aborted", "ended at", "code = Unavailable", "(errno 2006)", "(errno 2013)")
}

var (
	// fromMySQL finds the message of a shard's server inside a tablet's.
	fromMySQL   = regexp.MustCompile(`(?s)vttablet: (?:rpc error: code = \w+ desc = )?(.*?) \(errno \d+\)`)
	noSuchTable = regexp.MustCompile("^table `?(.*?)`? not found$")
	// vtgate's own refusals, and its failures to plan or to evaluate. MySQL's number for the first kind is 1235.
	unanswered = regexp.MustCompile(`VT12\d{3}|VT13\d{3}|VT09015|VT09004|VT09014|VT0902[45]|(?i)unsupported|not supported|cannot be translated|collation is unknown|syntax error at position`)
)

const notAtomic = "the write spans shards, and this Vitess cluster offers no two-phase commit, so it has been rolled back; " +
	"write one shard at a time, turn on semi-sync replication, or accept partial commits with transaction_mode='multi' in the DSN"

// failed translates an error, which may be nil. commits is true if the statement has had a transaction to itself.
func (c *conn) failed(ctx context.Context, err error, commits bool) error {
	server := fault.Server(err)
	if server == nil {
		return err
	}
	reason, _, _ := strings.Cut(server.Message, ": Sql: ")
	translated := *server
	translated.Message = reason
	result := error(&translated)
	switch inner := fromMySQL.FindStringSubmatch(reason); {
	case says(err, "multi-db transaction"):
		result = fault.New(fault.ErrUnsupported, notAtomic)
		if c.gate.mode.Load() != nil && c.gate.probedAt.Renew(probeInterval) {
			c.gate.probe(ctx)
		}
	case lacksTwoPhase(err):
		result = fault.New(fault.ErrUnsupported, notAtomic)
		if c.gate.mode.Load() != nil {
			c.gate.mode.Store(new(oneShard))
		}
	case refusesTwoPhase(err):
		c.spoilt = c.spoilt || says(err, "reserved connection") // as by a temporary table, and for good
		result = fault.New(fault.ErrUnsupported, "the write spans shards, and Vitess has refused its two-phase commit, so it has been rolled back (%s)", reason)
	case commits && !isAboutData(err) && c.inDoubt(ctx):
		result = unknownOutcome(&translated)
	case timedOut(err):
		result = fmt.Errorf("%w: %w", fault.ErrTimeLimit, &translated)
	case says(err, "VT09023"): // its message has the value
		result = fault.New(fault.ErrNoKey, "Vitess has no shard for a row's key; under shard.Modulo it must be an integer that is not negative")
	case says(err, "UPDATE primary vindex columns"):
		result = fault.New(fault.ErrKeyChange, "Vitess cannot assign the column that places a row; delete and create it instead")
	case isTooLarge(err):
		result = fault.New(fault.ErrUnsupported, "the statement needs more rows at once than Vitess allows; do it in parts (%s)", reason)
	case noSuchTable.MatchString(reason):
		result = fault.AsServer(fault.NoSuchTable, "42S02", "Table '%s.%s' doesn't exist", c.gate.Keyspace.Name, noSuchTable.FindStringSubmatch(reason)[1])
	case says(err, "does not have exactly one shard"):
		result = fault.AsServer(fault.NoSuchTable, "42S02", "The keyspace '%s' has no VSchema, and so no tables", c.gate.Keyspace.Name)
	case inner != nil:
		translated.Message = inner[1]
	case unanswered.MatchString(reason):
		result = fault.New(fault.ErrUnsupported, "Vitess cannot answer the statement: %s", reason)
	}
	if c.tx != nil && c.tx.lost == nil && endsTransaction(err) && !isStatementError(err) {
		c.tx.lost = result
	}
	return result
}

// isStatementError is true of the errors that a tablet calls aborted, although they leave the transaction as it was.
func isStatementError(err error) bool {
	return !says(err, "transaction rolled back") && (fault.Is(err, fault.LockWaitTimeout) || says(err, "reverted partial DML"))
}

// isAboutData is true if a server has rejected the statement or its rows, so that no commit was tried.
func isAboutData(err error) bool {
	return slices.Contains([]string{"21", "22", "23", "40", "42"}, string(fault.Server(err).SQLState[:2]))
}

// commitFailed translates the error of a COMMIT, which may be nil.
func (c *conn) commitFailed(ctx context.Context, err error) error {
	if err == nil || refusesTwoPhase(err) || says(err, "ended at", "VT09032") || fault.Server(err) != nil && c.warned(ctx, "rollback attempted") {
		return c.failed(ctx, err, false)
	}
	return unknownOutcome(c.failed(ctx, err, false))
}

// unknownOutcome does not wrap its cause: database/sql would run a statement again after driver.ErrBadConn.
func unknownOutcome(cause error) error {
	return fault.New(fault.ErrCommitUnknown, "the outcome of the commit is unknown (%v); it takes effect on every shard or on none, so read before you retry", cause)
}

// inDoubt reports whether the last statement has left a two-phase commit that Vitess may still finish.
func (c *conn) inDoubt(ctx context.Context) bool {
	return c.warned(ctx, "transaction will be committed")
}

func (c *conn) warned(ctx context.Context, text string) bool {
	held, _ := rowset.Hold(c.inner.QueryContext(ctx, "SHOW WARNINGS", nil)) // without an answer there is no warning
	for _, row := range held.Values {
		if strings.Contains(exact.Printed(row[len(row)-1]), text) {
			return true
		}
	}
	return false
}
