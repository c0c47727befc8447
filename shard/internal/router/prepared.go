package router

import (
	"context"
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/telemetry"
)

const (
	preparedPerLink = 2048
	// longestKept is the longest SQL whose prepared form is worth the server's memory.
	longestKept = 64 << 10
	// A prepared statement takes hundreds of times its text in the server's memory, so the text is bounded
	// too: for one link, and for all of a process's links to one server. Each link may have a little in any case.
	textPerLink, textPerServer, textInAnyCase = 256 << 10, 1 << 20, 16 << 10
)

// A preparedKey has the types of the values too. MySQL keeps the types that a
// statement has once been run with: after name = 7, "ann" would be read as 0.
type preparedKey struct {
	sql   string
	types uint64 // a hash
}

func keyOf(s plan.Statement) preparedKey {
	const prime = 1099511628211 // FNV's
	key := preparedKey{sql: s.SQL}
	for _, arg := range s.Args {
		kind := uint64(1) // NULL, or sent as text
		switch arg.Value.(type) {
		case int64:
			kind = 2
		case uint64:
			kind = 3
		case float64:
			kind = 4
		case bool:
			kind = 5
		}
		key.types = (key.types ^ kind) * prime
	}
	return key
}

// prepare returns a statement, and whether the caller must close it.
func (l *link) prepare(ctx context.Context, s plan.Statement) (stmt physicalStmt, once bool, err error) {
	sql, key := s.SQL, keyOf(s)
	stmt, kept := l.kept.Get(key)
	if l.telemetry.Looked(ctx, telemetry.Prepared, kept); kept {
		return stmt, false, nil
	}
	if stmt, err = l.prepareAnew(ctx, sql); err != nil {
		return nil, false, err
	}
	if s.Once || len(sql) > longestKept {
		return stmt, true, nil
	}
	for crowded := l.crowded(ctx); crowded || !l.hasRoom(sql); crowded = false {
		if _, _, evicted := l.kept.RemoveOldest(); !evicted {
			return stmt, true, nil
		}
	}
	l.count(1, sql)
	l.kept.Add(key, stmt)
	return stmt, false, nil
}

func (l *link) hasRoom(sql string) bool {
	size := int64(len(sql))
	return l.budget.kept.Load() < l.budget.limit.Load() && l.keptText+size <= textPerLink &&
		(l.budget.text.Load()+size <= textPerServer || l.keptText+size <= textInAnyCase)
}

// count adds n statements of that text to the budget.
func (l *link) count(n int64, sql string) {
	l.keptText += n * int64(len(sql))
	l.budget.kept.Add(n)
	l.budget.text.Add(n * int64(len(sql)))
}

func (l *link) prepareAnew(ctx context.Context, sql string) (physicalStmt, error) {
	l.heartbeat.begin(l)
	defer l.heartbeat.end(l)
	prepared, err := l.PrepareContext(ctx, sql)
	if fault.Is(err, fault.TooManyPrepared) && l.kept.Len() > 0 {
		l.budget.limit.Store(l.budget.kept.Load() / 2)
		l.kept.Purge()
		prepared, err = l.PrepareContext(ctx, sql)
	}
	if err != nil {
		return nil, l.failed(err)
	}
	stmt, ok := prepared.(physicalStmt)
	if !ok {
		return nil, errors.Join(fmt.Errorf("shard: the driver's statement %T does not take contexts", prepared), prepared.Close())
	}
	return stmt, nil
}
