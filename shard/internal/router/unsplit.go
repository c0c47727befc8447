package router

import (
	"context"
	"errors"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/engine"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Once a table has been split, a view has its name. A statement that was planned for the plain table then meets that view
// and not a missing table. The view refuses writes, but a read of it takes no locks, and an old snapshot sees it half filled.
//
// A split stores "moving" at least catalog.NoticeTime before it makes the view, and makes it only after the flip.
// So a statement has met the plain table if, once it is answered, a catalog that is that new still has no layout for it.
// A table that is created as shards gives no such notice. So the catalog is read again until the plain table has once been met.

// afterView takes the outcome of an attempt, and returns engine.ErrReplan in its place if that may have come from a view.
func (s *statement) afterView(ctx context.Context, outcome error) error {
	if outcome != nil && fault.Server(outcome) == nil || s.explaining != nil {
		return outcome
	}
	at, err := s.splitSincePlanned(ctx, outcome)
	if at < 0 && err == nil {
		return outcome
	}
	class := sqltext.Classify(s.call.SQL, s.request.Env.Mode)
	if class.Access == sqltext.Control || class.Several { // it may have been committed, in whole or in part
		return outcome
	}
	if outcome != nil { // so nothing has been changed, unless the server has ended the transaction
		if err != nil || fault.Is(outcome, fault.Deadlock, fault.SnapshotOutOfDate, fault.TableDefChanged) {
			return outcome
		}
		if s.call.State().InTransaction {
			s.call.Restart(ctx) // if it has done more, the next attempt judges it by its snapshot
		}
		return engine.ErrReplan
	}
	inTransaction := s.call.State().InTransaction
	if !inTransaction && class.Access != sqltext.Read {
		return nil // it has been committed, and what it read through the view was current
	}
	if s.rows != nil {
		err = errors.Join(err, s.rows.Close())
	}
	s.rows, s.result = nil, nil
	if inTransaction && !s.call.Restart(ctx) {
		return s.call.Abandon(s.planned.tables[max(at, 0)].Name, err)
	}
	if err != nil {
		return err
	}
	return engine.ErrReplan
}

// splitSincePlanned returns which of the plan's plain tables has a layout by now, or -1.
func (s *statement) splitSincePlanned(ctx context.Context, outcome error) (at int, err error) {
	tables, cache := s.planned.tables, s.router.catalog
	if !slices.ContainsFunc(tables, isPlain) {
		return -1, nil
	}
	if !cache.AwaitFresh(ctx) { // an unsplit table goes on serving
		return -1, ctx.Err()
	}
	unsure := func(table *catalog.View) bool {
		now := table.Current()
		return isPlain(now) && (now.State == catalog.Moving || s.router.health.PlainSeen(table).Load() != now)
	}
	if fault.Is(outcome, notInsertable, notUpdatable) || slices.ContainsFunc(tables, unsure) {
		if err := cache.Reload(ctx); err != nil {
			return -1, err
		}
		for _, table := range tables {
			if outcome == nil {
				s.router.health.PlainSeen(table).Store(table)
			}
		}
	}
	return slices.IndexFunc(tables, func(table *catalog.View) bool { return isPlain(table) && table.Superseded() }), nil
}

func isPlain(table *catalog.View) bool { return table.Layout == nil }

// The server's errors for a write to a view.
const notInsertable, notUpdatable = 1471, 1288
