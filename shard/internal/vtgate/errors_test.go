package vtgate

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/fault"
)

func answered(number uint16, state, message string) error {
	return fault.AsServer(number, state, "%s", message)
}

const (
	fromTablet = "target: shop.-80.primary: vttablet: rpc error: code = "
	withSQL    = ` (CallerID: userData1): Sql: "insert into t(a) values ('code = Aborted')", BindVars: {}`
	duplicate  = fromTablet + "AlreadyExists desc = Duplicate entry 'a' for key 't.a' (errno 1062) (sqlstate 23000)" + withSQL
	mustUndo   = "VT15001: transaction error, issue ROLLBACK and retry the transaction: "
	noTablet   = `target: shop.80-.primary: no healthy tablet available for 'keyspace:"shop" shard:"80-" tablet_type:PRIMARY'`

	willCommit  = "shop:-80:1 distributed transaction ID failed during resource manager commit; transaction will be committed on recovery"
	mayCommit   = "shop:-80:1 distributed transaction ID failed during metadata manager commit; transaction will be committed/rollbacked based on the state on recovery"
	rolledBack  = "shop:-80:1 distributed transaction ID failed during transaction prepare phase; prepare transaction rollback attempted; conclude on recovery"
	partlyThere = "multi-db commit failed after committing to 1 shards: -80"
)

// What Vitess 24 says while its processes are being killed.
var (
	errTabletKilled = answered(1105, "HY000", fromTablet+"Unavailable desc = error reading from server: connection reset by peer")
	errMySQLKilled  = answered(2013, "HY000", fromTablet+"Canceled desc = EOF (errno 2013) (sqlstate HY000)"+withSQL)
	errMySQLGone    = answered(2006, "HY000", fromTablet+"Unavailable desc = conn 74: Write(packet) failed: write unix @->server.sock: write: broken pipe (errno 2006) (sqlstate HY000)")
	errNoTablet     = answered(1105, "HY000", noTablet)
	errTabletGone   = answered(1105, "HY000", mustUndo+`target: shop.-80.primary: tablet: cell:"zone1" uid:100 is either down or nonexistent`)
	errStopping     = answered(1105, "HY000", "lookup.Create: "+mustUndo+fromTablet+"Code(17) desc = operation not allowed in state SHUTTING_DOWN")
	errEnded        = answered(1317, "70100", fromTablet+"Aborted desc = transaction 1798694509816016332: ended at 2026-12-31 05:21:59.888 UTC (transaction rolled back)")
	errBlocked      = answered(1105, "HY000", "VT09032: previous transaction failed. Issue a ROLLBACK to resolve the failure.")
)

// A fakeGate answers COMMIT and SHOW WARNINGS.
type fakeGate struct {
	sqlpool.Conn
	err, warningsErr error
	warning          string
}

func (g *fakeGate) IsValid() bool {
	return fault.Server(g.err) != nil || errors.Is(g.err, mysql.ErrPktTooLarge)
}
func (g *fakeGate) Commit() error   { return g.err }
func (g *fakeGate) Rollback() error { return nil }

func (g *fakeGate) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	if g.warningsErr != nil {
		return nil, g.warningsErr
	}
	return &warnings{g.warning}, nil
}

type warnings struct{ left string }

func (*warnings) Columns() []string { return []string{"Message"} }
func (*warnings) Close() error      { return nil }

func (w *warnings) Next(row []driver.Value) error {
	if w.left == "" {
		return io.EOF
	}
	row[0], w.left = []byte(w.left), ""
	return nil
}

func TestOutcomesOfErrors(t *testing.T) {
	for name, test := range map[string]struct {
		gate fakeGate
		// What follows if a statement in a transaction gets the error, if a write outside one does, and if COMMIT does.
		lost, writeUnknown, commitUnknown bool
	}{
		"vtgate killed":             {fakeGate{err: mysql.ErrInvalidConn}, true, true, true},
		"the context ended":         {fakeGate{err: context.Canceled}, true, true, true},
		"nothing sent":              {fakeGate{err: driver.ErrBadConn}, true, false, true},
		"refused by the driver":     {fakeGate{err: mysql.ErrPktTooLarge}, false, false, true},
		"tablet killed":             {fakeGate{err: errTabletKilled}, true, true, true},
		"MySQL killed":              {fakeGate{err: errMySQLKilled}, true, true, true},
		"MySQL gone":                {fakeGate{err: errMySQLGone}, true, true, true},
		"no tablet":                 {fakeGate{err: errNoTablet}, true, true, true},
		"tablet gone":               {fakeGate{err: errTabletGone}, true, false, false},
		"tablet stopping":           {fakeGate{err: errStopping, warningsErr: errBlocked}, true, false, false},
		"transaction ended":         {fakeGate{err: errEnded}, true, false, false},
		"before the decision":       {fakeGate{err: errTabletKilled, warning: rolledBack}, true, false, false},
		"at the decision":           {fakeGate{err: errMySQLKilled, warning: mayCommit}, true, true, true},
		"after the decision":        {fakeGate{err: errTabletGone, warning: willCommit}, true, true, true},
		"after one shard's commit":  {fakeGate{err: errEnded, warning: partlyThere}, true, true, true},
		"vtgate killed before told": {fakeGate{err: errTabletGone, warningsErr: mysql.ErrInvalidConn}, true, true, true},
		"rolled back": {fakeGate{err: answered(1105, "HY000",
			"transaction rolled back to reverse changes of partial DML execution: "+noTablet)}, true, false, true},
		"tablet closed": {fakeGate{err: answered(1105, "HY000", "target: shop.-80.primary: vttablet: Connection Closed")}, true, true, true},
		"timed out": {fakeGate{err: answered(3024, "HY000", fromTablet+"Canceled desc = (errno 3024) (sqlstate HY000): Query execution was interrupted, "+
			"maximum statement execution time exceeded, elapsed time: 5.000132883s, killing connection ID 17")}, true, true, true},
		"pool full": {fakeGate{err: answered(1203, "42000",
			fromTablet+"ResourceExhausted desc = transaction pool connection limit exceeded")}, true, false, true},
		"row limit": {fakeGate{err: answered(1317, "70100", fromTablet+"Aborted desc = Row count exceeded 10000"+withSQL)}, true, false, true},
		"deadlock": {fakeGate{err: answered(1213, "40001",
			fromTablet+"Aborted desc = Deadlock found when trying to get lock (errno 1213) (sqlstate 40001)")}, true, false, true},
		"lock wait": {fakeGate{err: answered(1205, "HY000",
			fromTablet+"DeadlineExceeded desc = Lock wait timeout exceeded (errno 1205) (sqlstate HY000)")}, false, false, true},
		"duplicate":          {fakeGate{err: answered(1062, "23000", "reverted partial DML execution failure: "+duplicate)}, false, false, true},
		"duplicate and kill": {fakeGate{err: answered(1062, "23000", duplicate+"\n"+fault.Server(errTabletKilled).Message)}, true, true, true},
		"not planned":        {fakeGate{err: answered(1235, "42000", "VT12001: unsupported: LIMIT with a subquery")}, false, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			begin := func() *transaction {
				c := &conn{inner: &test.gate, gate: &Gate{}}
				c.tx = &transaction{conn: c, inner: &test.gate, ctx: t.Context(), wrote: true}
				return c.tx
			}
			tx := begin()
			err := tx.conn.failed(t.Context(), test.gate.err, false)
			if lost := tx.admit() != nil; lost != test.lost || errors.Is(err, fault.ErrCommitUnknown) {
				t.Errorf("in a transaction: lost is %v after %v", lost, err)
			}
			if err := begin().Commit(); errors.Is(err, fault.ErrCommitUnknown) != test.commitUnknown || err == nil {
				t.Errorf("at COMMIT: %v", err)
			}
			c := &conn{inner: &test.gate, gate: &Gate{}}
			err = c.failed(t.Context(), test.gate.err, true)
			if errors.Is(err, fault.ErrCommitUnknown) != test.writeUnknown || strings.Contains(err.Error(), "insert into") {
				t.Errorf("outside a transaction: %v", err)
			}
			if errors.Is(err, context.Canceled) != errors.Is(test.gate.err, context.Canceled) {
				t.Errorf("the end of the context does not show in %v", err)
			}
			if c.spoilt != says(test.gate.err, "VT15001") {
				t.Errorf("spoilt is %v", c.spoilt)
			}
		})
	}
}
