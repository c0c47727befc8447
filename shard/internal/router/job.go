package router

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/telemetry"
)

const (
	// fenceWait is how long a statement waits for a cut-over to end.
	fenceWait = 10 * time.Second
	// pinnedWait is how long it waits if its transaction may be in the cut-over's way.
	pinnedWait = 2 * time.Second
	fencePoll  = 5 * time.Millisecond
	// maxReplans bounds the fight with a schema that keeps changing.
	maxReplans = 5
)

var (
	errUnfinished = errors.New("a migration is unfinished")
	// errReplan ends an attempt whose plan no longer fits the tables. Nothing has been changed.
	errReplan = errors.New("shard: the tables kept changing while the statement was planned; run it again")
)

// A job is one statement of the caller's.
type job struct {
	*conn
	ctx       context.Context
	sql       string
	args      []driver.NamedValue
	wantsRows bool
	stmt      *stmt // if the caller prepared it

	call    *Call
	planned *planned
	began   time.Time // only if there is telemetry, like the next
	seen    *telemetry.Call
	retried bool // after a table was missing
	earlier int  // statements that the transaction ran before this one
	// steps is set while several physical statements must take effect together.
	steps *steps
	// dirty sends queries over the side links.
	dirty bool

	// One of these is the outcome.
	rows   driver.Rows
	result driver.Result
}

var rowCount = sqltext.NewWatchlist("row_count")

func (j *job) run() error {
	if j.wroteShards && rowCount.Mentioned(j.sql) && sqltext.Classify(j.sql, j.env.Mode).RowCount {
		return fault.New(fault.ErrUnsupported, "ROW_COUNT() would count only the last step of a write to a sharded table; use RowsAffected")
	}
	j.wroteShards = false
	if err := j.collectSettings(j.ctx); err != nil {
		return err
	}
	if !j.router.watch.Mentioned(j.sql) {
		return j.pass(false)
	}
	j.heartbeat.begin(nil) // the session is not idle while it waits for IDs or for a cut-over
	defer j.heartbeat.end(nil)
	if err := j.noticeEnd(j.ctx); err != nil {
		return err
	}
	if j.call = CallOf(j.ctx); j.tx != nil {
		j.earlier = j.tx.statements
	}
	j.began = j.router.Telemetry.Now()
	err := j.runUntilCurrent()
	j.seen.End(err)
	j.wroteShards = err == nil && j.planned.Target != nil && j.planned.Kind != plan.Read
	return err
}

// runUntilCurrent plans the statement anew for as long as its plan turns out to be old.
func (j *job) runUntilCurrent() error {
	for attempt := 1; ; attempt++ {
		err := j.blameNames(j.attempt())
		if err == nil {
			return nil
		}
		if j.planned == nil {
			return err
		}
		if again, waitErr := j.outdated(err); waitErr != nil {
			return waitErr
		} else if !again || attempt == maxReplans {
			return j.logical(err)
		}
	}
}

func (j *job) attempt() error {
	j.router.keepFresh(j.ctx)
	if err := j.learnEnv(j.ctx); err != nil {
		return err
	}
	if j.env.CutsResults {
		return errSelectLimit
	}
	j.planned = j.plan(j.ctx, j.sql)
	p := j.planned
	if t := j.router.Telemetry; t != nil && j.seen == nil && len(p.tables) > 0 {
		j.seen = t.Begin(j.ctx, operationOf(j.sql), p.tables[0].Wanted.Table, j.began)
	}
	if err := cmp.Or(j.router.admit(j.ctx, p), p.err); err != nil {
		return err
	}
	if err := j.tx.admit(p); err != nil {
		return err
	}
	if p.Kind == plan.Plain {
		return j.pass(len(p.tables) > 0)
	}
	if err := j.checkEncoding(j.sql); err != nil {
		return err
	}
	j.calledStored = p.CallsStored
	maxAge := schemaLifetime
	if p.NeedsFreshColumns() {
		maxAge = 0
	}
	if j.schemaChanged(j.ctx, p.schemas, maxAge) {
		return errReplan
	}
	if p.Kind == plan.Insert {
		return j.insert()
	}
	route, err := p.Route(j.args, false)
	if err != nil {
		return err
	}
	defer j.noteShards(route)
	if route.Locate != nil {
		return j.runLocated(route)
	}
	if err := j.check(route); err != nil {
		return err
	}
	return j.runRoute(route)
}

// operationOf names a statement for metrics, which must have few distinct labels.
func operationOf(sql string) string {
	switch verb := sqltext.Verb(sql); verb {
	case "SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "TRUNCATE", "WITH":
		return verb
	}
	return "OTHER"
}

func (j *job) noteShards(route *plan.Route) {
	if j.seen != nil {
		j.seen.Touches(route.Shards())
	}
}

func (j *job) runRoute(route *plan.Route) error {
	if j.planned.Kind == plan.Read {
		return j.read(route)
	}
	return j.change(route)
}

// check applies strict mode, and makes sure of what a route takes from the schema.
func (j *job) check(route *plan.Route) error {
	if route.Everywhere != "" && j.router.Strict && !j.call.AllShards {
		return fault.New(fault.ErrNoKey, "table %s: the statement would touch every shard, which strict mode refuses; "+
			"add a condition on the key, or db.Clauses(shard.AllShards{})", route.Everywhere)
	}
	if route.RanksMembers && j.schemaChanged(j.ctx, j.planned.schemas, 0) {
		return errReplan
	}
	return nil
}

// outdated reports whether an error came from a layout or a schema that has changed since.
func (j *job) outdated(err error) (bool, error) {
	p := j.planned
	switch taken, _ := errors.AsType[*clash](err); {
	case errors.Is(err, errReplan):
		return true, nil
	case taken != nil:
		return j.afterClash(taken)
	case len(p.tables) == 0:
		return false, nil
	case fault.Is(err, fault.NoSuchTable) || errors.Is(err, errUnfinished):
		return j.awaitLayout()
	case fault.Is(err, fault.Deadlock, fault.SnapshotOutOfDate, fault.TableDefChanged):
		return j.struckByFence(err)
	case fault.Is(err, fault.UnknownColumn):
		return j.schemaChanged(j.ctx, p.schemas, 0), nil
	}
	return false, nil
}

// moved tells whether one of the plan's tables has another state by now, and names one in a cut-over.
func (j *job) moved() (changed bool, moving string) {
	for _, use := range j.planned.tables {
		state := use.state.Load()
		if state.State == catalog.Moving {
			moving = use.Wanted.Table
		}
		changed = changed || state.Layout != use.Layout || state.State != catalog.Moving && state.State != use.State
	}
	return changed, moving
}

func (j *job) awaitLayout() (changed bool, err error) {
	// MariaDB keeps a failed UPDATE's lock on the missing name until its transaction
	// ends, which keeps a cut-over that is given up from renaming the table back.
	pins := j.tx != nil && j.router.Env().Mode.MariaDB && sqltext.Verb(j.sql) == "UPDATE"
	for began, waited := time.Now(), false; ; waited = true {
		if j.router.Reload(j.ctx) != nil {
			return false, j.ctx.Err()
		}
		changed, moving := j.moved()
		if changed || moving == "" {
			// A cut-over that was given up has put the old tables back, perhaps just now.
			retry := changed || waited || !j.retried
			j.retried = true
			return retry, nil
		}
		if pins = pins && !j.tx.restart(j.ctx, j.earlier); pins && time.Since(began) > pinnedWait {
			return false, j.tx.abandon(moving, nil)
		}
		if time.Since(began) > fenceWait {
			return false, catalog.StoppedSplit(moving)
		}
		if err := pause.For(j.ctx, fencePoll); err != nil {
			return false, err
		}
	}
}

// struckByFence sees whether a cut-over made the server end the statement's transaction.
func (j *job) struckByFence(cause error) (again bool, err error) {
	if j.router.Reload(j.ctx) != nil {
		return false, nil
	}
	if changed, moving := j.moved(); !changed && moving == "" {
		return false, nil
	}
	if j.tx == nil && !j.mayBeInTx || j.tx != nil && j.tx.restart(j.ctx, j.earlier) {
		return true, nil
	}
	return false, j.tx.abandon(j.planned.tables[0].Wanted.Table, cause)
}
