package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/engine"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/session"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

const (
	// blockingWait is how long a statement waits for a cut-over if its transaction may be in that one's way.
	blockingWait = 2 * time.Second
	// expiryWait is how long a statement keeps up with an expiry that drops one of its shards after the other.
	expiryWait = time.Minute
	// maxAttempts bounds the plans for one statement, should a schema keep changing.
	maxAttempts = 5
	// A statement that only its shards have made fail is run up to maxReruns times more, each after a pause of up to so many rerunPauses.
	maxReruns, rerunPause = 20, time.Millisecond
)

// untilCurrent plans the statement anew for as long as its plan turns out to be outdated.
func (s *statement) untilCurrent(ctx context.Context) error {
	for attempt, reruns, began := 1, 0, clock.Now(); ; attempt++ {
		err := s.attempt(ctx)
		if s.planned == nil {
			return err
		}
		if err = s.router.steward.review(ctx, s, err); err == nil {
			return nil
		}
		if errors.Is(err, session.ErrTorn) && !s.call.State().InTransaction {
			attempt-- // each such attempt takes a further server
			continue
		}
		if errors.Is(err, fault.ErrQueued) {
			if err := s.afterQueue(ctx, err, clock.Now()-began); err != nil {
				return err
			}
			attempt-- // it has only waited
			continue
		}
		if again, waitErr := s.worthRetrying(ctx, err); waitErr != nil {
			return waitErr
		} else if !again && reruns < maxReruns && s.mayRerun(ctx, err) {
			reruns, attempt = reruns+1, attempt-1
			if err := pause.For(ctx, rand.N(time.Duration(reruns)*rerunPause)); err != nil {
				return err
			}
		} else if again && s.planned.lostPeriods() && clock.Now() < began+expiryWait {
			attempt-- // an expiry changes the layout once for each table, if they lie on the servers in turn
		} else if !again || attempt == maxAttempts {
			return s.inCallersTerms(ctx, err)
		}
	}
}

// mayRerun readies a statement to run again after an error that one table would have had less often. Each shard has gaps
// of its own to lock, and is rebuilt by a migration at a time of its own. An upsert locks an entry before its
// row, and an UPDATE or a DELETE after it. Only the first statement of a transaction can run again.
func (s *statement) mayRerun(ctx context.Context, err error) bool {
	route, p := s.request.Route, s.planned.plan
	if !fault.Is(err, fault.Deadlock, fault.TableDefChanged) || route == nil || p.CallsStored || errors.Is(err, session.ErrStarved) || s.request.Env.Vitess {
		return false
	}
	spans := route.Shards() > 1 || p.MayImport() || route.LookupChange != nil || slices.ContainsFunc(s.planned.written, func(table *catalog.View) bool { return table.Layout.Shards > 1 && p.Kind != plan.Change })
	return (spans || fault.Is(err, fault.TableDefChanged)) && !sqltext.Classify(s.call.SQL, s.request.Env.Mode).UserVariables && s.call.Restart(ctx)
}

// worthRetrying reports whether the cause of an error has gone: an old layout, an old schema, or an orphan in a lookup.
func (s *statement) worthRetrying(ctx context.Context, err error) (bool, error) {
	switch clash, _ := errors.AsType[*engine.Clash](err); {
	case errors.Is(err, engine.ErrReplan):
		return true, nil
	case clash != nil:
		return s.afterClash(ctx, clash)
	case len(s.planned.tables) == 0:
		return false, nil
	case fault.Is(err, fault.NoSuchTable) || errors.Is(err, errUnfinished):
		return s.awaitLayout(ctx)
	case fault.Is(err, fault.Deadlock, fault.SnapshotOutOfDate, fault.TableDefChanged):
		return s.afterRollback(ctx, err)
	case fault.Is(err, fault.UnknownColumn):
		return s.Changed(ctx), nil
	}
	return false, nil
}

// afterQueue lets a schema change go first, as that may be waiting for the statement's own transaction.
// It returns nil if the statement can run again, and so go on waiting without any locks.
func (s *statement) afterQueue(ctx context.Context, cause error, waited time.Duration) error {
	if !s.call.Outlasts(ctx, waited) {
		return cmp.Or(ctx.Err(), error(fault.Server(cause)))
	}
	refusal := fault.New(fault.ErrLayoutChanged, "table %s: %v, and may be waiting for this transaction; "+
		"roll the transaction back and run it again, as shard.Transaction does", s.request.Table, fault.ErrQueued)
	if s.call.State().InTransaction {
		return s.call.TakeBack(ctx, refusal)
	} else if !s.call.Restart(ctx) { // SQL has begun one
		return refusal
	}
	return nil
}

// afterClash prunes orphans. If it cannot tell whether a row has the value, the cause of that replaces the duplicate key.
func (s *statement) afterClash(ctx context.Context, clash *engine.Clash) (again bool, err error) {
	pruned, failure := clash.PruneOrphans(ctx)
	if failure == nil {
		return pruned, nil
	}
	if again, err = s.worthRetrying(ctx, failure); again || err != nil {
		return again, err
	}
	return false, s.inCallersTerms(ctx, failure)
}

// awaitLayout follows a missing table. It waits for a cut-over to end, and reports whether the table may be back.
func (s *statement) awaitLayout(ctx context.Context) (again bool, err error) {
	// MariaDB keeps a failed UPDATE's lock on the missing name until its transaction
	// ends, which keeps a cut-over that is given up from renaming the table back.
	blocks := s.call.State().InTransaction && s.router.sessions.Env().Mode.MariaDB && sqltext.Verb(s.call.SQL) == "UPDATE"
	var lost error // why the transaction has ended
	gaveWay := false
	for began, waited := time.Now(), false; ; waited = true {
		if s.router.catalog.Reload(ctx) != nil {
			return false, ctx.Err()
		}
		changed, moving := s.planned.moved()
		if changed || moving == "" {
			// A cut-over that was given up has put the old tables back, perhaps just now.
			again, s.retried = changed || waited || !s.retried, true
			return again, lost
		}
		if !gaveWay {
			gaveWay, lost = s.giveWay(ctx, moving)
		}
		blocks = blocks && lost == nil && !s.call.Restart(ctx)
		if blocks && time.Since(began) > blockingWait {
			return false, s.call.Abandon(moving, nil)
		}
		if time.Since(began) > session.FenceWait {
			return false, catalog.Stopped(moving, s.router.Table(moving).Layout)
		}
		if err := pause.For(ctx, session.FencePoll); err != nil {
			return false, err
		}
	}
}

// giveWay ends the transaction if the cut-over moves foreign keys, for which it needs the tables that they refer to.
// The statement waits for the cut-over even so, or a caller that tries again at once would only get in the way again.
func (s *statement) giveWay(ctx context.Context, moving string) (ended bool, lost error) {
	if !s.call.State().InTransaction {
		return false, nil
	}
	if moves, _ := ddl.MovesLinks(ctx, s.router.Config.Cluster.Main(), moving); !moves { // without an answer, the cut-over gives up instead
		return false, nil
	}
	return true, s.call.GiveWay(ctx, moving)
}

// afterRollback follows an error by which the server has ended the transaction. Only a cut-over makes that worth retrying.
func (s *statement) afterRollback(ctx context.Context, cause error) (again bool, err error) {
	asking, cancel := s.router.Config.Cluster.Main().Pulse.UnlessSilent(ctx)
	defer cancel()
	if s.router.catalog.Reload(asking) != nil {
		return false, nil
	}
	if changed, moving := s.planned.moved(); !changed && moving == "" {
		return false, nil
	}
	if s.call.Restart(ctx) {
		return true, nil
	}
	return false, s.call.Abandon(s.request.Table, cause)
}

// inCallersTerms puts the logical names of tables into a server's error, and adds the remedy where there is one.
func (s *statement) inCallersTerms(ctx context.Context, err error) error {
	if clash, ok := errors.AsType[*engine.Clash](err); ok {
		return clash.Unwrap()
	}
	if fault.Is(err, fault.TableDefChanged) && s.call.State().InTransaction && slices.ContainsFunc(s.planned.tables, func(table *catalog.View) bool { return !isPlain(table) }) {
		return fmt.Errorf("%w (%w)", fault.New(fault.ErrLayoutChanged, "table %s: a migration has rebuilt a shard, or a period has got one, since the transaction's first read; "+
			"roll it back and run it again, as shard.Transaction does", s.request.Table), err)
	}
	server := fault.Server(err)
	if server == nil || server != err { //nolint:errorlint // a wrapped error is one of ours, and says what it should
		return err
	}
	return s.router.steward.reword(ctx, s.planned, server)
}
