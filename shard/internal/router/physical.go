package router

import (
	"database/sql/driver"
	"errors"
	"regexp"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// use returns the link for a physical statement, inside the transaction if there is one.
func (j *job) use(server *cluster.Server, writes bool, sql string) (*link, error) {
	if j.tx == nil && server.Index > 0 {
		if open, err := j.inSQLTransaction(j.ctx); err != nil {
			return nil, err
		} else if open {
			return nil, fault.New(fault.ErrUnsupported, "a transaction that SQL or autocommit=0 began cannot reach server %s; use db.Transaction or db.Begin", server.Name)
		}
	}
	l, err := j.link(j.ctx, server)
	if err != nil {
		return nil, err
	}
	if writes && j.lacksLookup() {
		return nil, errReplan
	}
	untouched := false
	if j.tx != nil {
		if untouched, err = j.tx.enlist(j.ctx, l, writes); err != nil {
			return nil, err
		}
	}
	if j.steps != nil && writes {
		if err := j.steps.cover(j, l, untouched); err != nil {
			return nil, err
		}
	}
	return l, j.payID(j.ctx, l, sql)
}

func (j *job) linkFor(s plan.Statement, writes bool) (*link, error) {
	if j.call.Tracer != nil {
		j.call.Tracer.Trace(j.ctx, s)
	}
	if j.dirty {
		return j.sideLink(j.ctx, j.router.Cluster.Server(s.Server))
	}
	l, err := j.use(j.router.Cluster.Server(s.Server), writes, j.sql)
	if err != nil {
		return nil, err
	}
	return l, j.checkSize(l, s)
}

// exec runs a physical statement that writes.
func (j *job) exec(s plan.Statement) (counts, error) {
	l, err := j.linkFor(s, true)
	if err != nil {
		return counts{}, err
	}
	began := j.router.Telemetry.Now()
	result, err := l.exec(j.ctx, s)
	if j.seen.Sent(l.server.Name, began, err); err != nil {
		return counts{}, j.noteError(l, err)
	}
	return countsOf(result), nil
}

// query starts a physical statement that gives rows.
func (j *job) query(s plan.Statement, writes, binary bool) (driver.Rows, error) {
	if s.Stream != nil {
		return j.stream(s.Stream, binary)
	} else if s.Inputs != nil {
		return j.gather(s, binary)
	}
	l, err := j.linkFor(s, writes)
	if err != nil {
		return nil, err
	}
	result, err := j.queryOn(l, s, binary)
	if err != nil {
		return nil, j.noteError(l, err)
	}
	if j.tx != nil || j.router.several {
		result = j.watchRows(l, result)
	}
	return result, nil
}

// queryOn changes nothing but the link, so it can run for several at once.
func (j *job) queryOn(l *link, s plan.Statement, binary bool) (driver.Rows, error) {
	began := j.router.Telemetry.Now()
	result, err := l.query(j.ctx, s, binary)
	j.seen.Sent(l.server.Name, began, err)
	return result, err
}

// fetch returns the rows of a physical query. Only the values that its Reads cover can be bound again.
func (j *job) fetch(s plan.Statement) ([][]driver.Value, error) {
	result, err := j.query(s, false, true)
	if err != nil {
		return nil, err
	}
	held, err := hold(result)
	for i := 0; i < len(held.values) && err == nil; i++ {
		err = exact.CarryRow(s.Reads, held.values[i])
	}
	return held.values, err
}

// statementOf makes a statement for a server. The types are those by which its rows are carried.
func statementOf(e exact.Expr, server string, reads ...exact.Type) plan.Statement {
	args := make([]driver.NamedValue, len(e.Args))
	for i, value := range e.Args {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: value}
	}
	return plan.Statement{SQL: e.SQL, Args: args, Server: server, Reads: reads}
}

// watchRows notes an error that comes in the middle of a result, as a deadlock can.
func (c *conn) watchRows(l *link, result driver.Rows) driver.Rows {
	return &rows{Rows: result, failed: func(err error) error { return c.noteError(l, l.failed(err)) }}
}

// noteError records what an error has done to the link and to the transaction.
func (c *conn) noteError(l *link, err error) error {
	if err == nil {
		return nil
	}
	l.broken = !l.valid() || errors.Is(err, driver.ErrBadConn)
	c.router.stopIfCancelled(l, err)
	if c.tx != nil && c.tx.branchOn(l) != nil && (l.broken || c.tx.endedBy(l, err)) {
		c.tx.fail(err)
	}
	return err
}

var nameInMessage = regexp.MustCompile("[^\\s'\"`.]+")

// logical puts the caller's names of tables into a server's error.
func (j *job) logical(err error) error {
	if taken, ok := errors.AsType[*clash](err); ok {
		return taken.error
	}
	server := fault.Server(err)
	if server == nil || server != err { //nolint:errorlint // a wrapped error is one of ours, and says what it should
		return err
	}
	if server.Number == fault.NoSuchTable {
		return j.withRemedy(err)
	}
	renamed := *server
	renamed.Message = nameInMessage.ReplaceAllStringFunc(server.Message, func(word string) string {
		for _, use := range j.planned.tables {
			if use.Layout != nil {
				word = use.Layout.Logical(word)
			}
		}
		return word
	})
	if server.Number == fault.NeedsReprepare { // the server has tried three times
		renamed.Message += "; raise table_definition_cache above the number of shards on the server"
	}
	return &renamed
}
