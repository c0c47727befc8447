package vtgate

import (
	"context"
	"database/sql/driver"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
)

// callersSQL ends the line of each shard that has failed.
var callersSQL = regexp.MustCompile(`: Sql: .*`)

// reasonOf returns what Vitess has said, or "" if the error is not its answer.
func reasonOf(err error) string {
	if server := fault.Server(err); server != nil {
		return callersSQL.ReplaceAllString(server.Message, "")
	}
	return ""
}

// Vitess gives most of its own errors the same few numbers, so they are told apart by their text.
func says(err error, texts ...string) bool { return hasAny(reasonOf(err), texts...) }

func hasAny(message string, texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(message, text) })
}

func isTooLarge(err error) bool { return says(err, "ow count exceeded", "message larger than max") }

func awaitsTracking(err error) bool { return says(err, "VT09015", "VT09004", "collation is unknown") }

func lacksTwoPhase(err error) bool { return says(err, "2pc is not enabled", "semi-sync is not") }

// refusesTwoPhase takes the error of a commit. The tablets of vtcombo share their records of one, and three get a duplicate key there.
func refusesTwoPhase(err error) bool {
	passes := says(err, "closed connection", "query rule") // a server has gone, or a cut-over is under way
	return lacksTwoPhase(err) || says(err, "VT10002") && !passes || fault.Is(err, fault.DuplicateKey) && says(err, "redo_state")
}

func timedOut(err error) bool {
	return slices.ContainsFunc(strings.Split(reasonOf(err), "\n"), func(line string) bool {
		return hasAny(line, "deadline exceeded", "DeadlineExceeded", "killing connection ID") && !strings.Contains(line, "(errno 1205)")
	})
}

var (
	fromShard = regexp.MustCompile(`target: \S+: |vttablet: `)
	// A tablet or its MySQL has looked at the statement and said no.
	rejection = regexp.MustCompile(`\(errno \d+\)|code = (InvalidArgument|NotFound|AlreadyExists|PermissionDenied|Unauthenticated|Unimplemented|OutOfRange) `)
	// The errors of MySQL's client, and those of a server that is stopping, has been told to kill, or has failed in a commit.
	cutOff = regexp.MustCompile(`\(errno (2\d{3}|1053|107[89]|1080|1152|115[89]|116[01]|118[014]|1317)\)`)
)

// brokeDown is true if the way to a shard has failed, so that the error does not tell what the shard has done.
// The ways to fail are too many to list, so it is true of all that is no rejection.
func brokeDown(err error) bool {
	return timedOut(err) || says(err, "context canceled", "VT15001") || slices.ContainsFunc(strings.Split(reasonOf(err), "\n"), func(line string) bool {
		return cutOff.MatchString(line) || fromShard.MatchString(line) && !rejection.MatchString(line) && !unanswered.MatchString(line)
	})
}

// endsTransaction is true if some shard may have lost its part. After the two codes, vtgate rolls back all parts and returns to autocommit.
func endsTransaction(err error) bool {
	return brokeDown(err) || fault.Is(err, fault.Deadlock) ||
		says(err, "code = Aborted", "code = ResourceExhausted", "transaction rolled back", "multi-db transaction", "VT09032")
}

var (
	// fromMySQL finds the message of a shard's server inside a tablet's.
	fromMySQL   = regexp.MustCompile(`(?s)vttablet: (?:rpc error: code = \w+ desc = )?(.*?) \(errno \d+\)`)
	noSuchTable = regexp.MustCompile("^table `?(.*?)`? not found$")
	// vtgate's own refusals, and its failures to plan or to evaluate. MySQL's number for the first kind is 1235.
	unanswered = regexp.MustCompile(`VT12\d{3}|VT13\d{3}|VT09015|VT09004|VT09014|VT03015|VT0902[45]|(?i)unsupported|not supported|cannot be translated|collation is unknown|missing bind var|syntax error at position`)
)

const notAtomic = "the write spans shards, and this Vitess cluster offers no two-phase commit, so it has been rolled back; " +
	"write one shard at a time, turn on semi-sync replication, or accept partial commits with transaction_mode='multi' in the DSN"

// failed translates an error, which may be nil. commits is true if the statement is a write that has had a transaction to itself.
func (c *conn) failed(ctx context.Context, err error, commits bool) error {
	if err == nil {
		return nil
	}
	// vtgate now refuses all but ROLLBACK, even if the transaction was the statement's own.
	c.spoilt = c.spoilt || says(err, "VT15001", "VT09032")
	if commits && c.writeInDoubt(ctx, err) {
		return c.unknownOutcome(err)
	}
	result := c.translated(ctx, err)
	if c.tx != nil && c.tx.lost == nil && (endsTransaction(err) || c.brokenBy(err)) {
		c.tx.lost = result
	}
	return result
}

// brokenBy is true if an error has cost the connection to vtgate.
func (c *conn) brokenBy(err error) bool {
	validator, ok := c.inner.(driver.Validator)
	return fault.Server(err) == nil && (!ok || !validator.IsValid())
}

func (c *conn) translated(ctx context.Context, err error) error {
	server := fault.Server(err)
	if server == nil {
		return err
	}
	reason := reasonOf(err)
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
	case timedOut(err):
		result = fmt.Errorf("%w: %w", fault.ErrTimeLimit, &translated)
	case says(err, "VT09023"): // its message has the value
		result = fault.New(fault.ErrNoKey, "Vitess has no shard for a row's key; under shard.Modulo it must be an integer that is not negative")
	case says(err, "UPDATE primary vindex columns"):
		result = fault.New(fault.ErrKeyChange, "Vitess cannot assign the column that places a row; delete and create it instead")
	case isTooLarge(err) && c.tx != nil && endsTransaction(err):
		result = fault.New(fault.ErrUnsupported, "the statement needs more rows at once than Vitess allows, and Vitess has rolled the transaction back; "+
			"do it in parts, or read before the transaction's other statements (%s)", reason)
	case isTooLarge(err):
		result = fault.New(fault.ErrUnsupported, "the statement needs more rows at once than Vitess allows; do it in parts (%s)", reason)
	case noSuchTable.MatchString(reason):
		result = fault.AsServer(fault.NoSuchTable, "42S02", "Table '%s.%s' doesn't exist", c.gate.Keyspace.Name, noSuchTable.FindStringSubmatch(reason)[1])
	case says(err, "does not have exactly one shard"):
		result = fault.AsServer(fault.NoSuchTable, "42S02", "The keyspace '%s' has no VSchema, and so no tables", c.gate.Keyspace.Name)
	case brokeDown(err): // its message names the shard
	case inner != nil:
		translated.Message = inner[1]
	case unanswered.MatchString(reason):
		result = fault.New(fault.ErrUnsupported, "Vitess cannot answer the statement: %s", reason)
	}
	return result
}
