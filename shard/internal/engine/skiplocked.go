package engine

import (
	"context"
	"database/sql/driver"

	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// canLockFirst reports whether lockUnlocked can serve a query. Its locks must outlast a statement,
// and it finds the rows on another connection, which has neither the caller's USE nor the caller's variables.
func canLockFirst(r *Request) bool {
	return r.Session.State().InTransaction && r.Env.AtHome("") && !sqltext.Classify(r.SQL, r.Env.Mode).UserVariables
}

// lockUnlocked locks the rows of a SKIP LOCKED query, and returns the statement that reads them.
// It looks at ever more candidates, until it has locked enough or has tried them all.
func lockUnlocked(ctx context.Context, r *Request, query *plan.SkipLocked) (plan.Statement, error) {
	var locked [][]driver.Value
	tried := map[string]bool{}
	for window := 2*query.Rows + 16; len(locked) < query.Rows; window *= 4 {
		statement, err := query.Candidates(window)
		if err != nil {
			return statement, err
		}
		candidates, err := r.fetchWith(ctx, statement, plan.Dirty)
		if err != nil {
			return statement, err
		}
		var untried [][]driver.Value
		for _, row := range candidates {
			if identity := plan.Identity(row); !tried[identity] {
				tried[identity], untried = true, append(untried, row)
			}
		}
		for len(untried) > 0 && len(locked) < query.Rows {
			n := min(len(untried), query.Rows-len(locked))
			if statement, err = query.Lock(untried[:n]); err != nil {
				return statement, err
			}
			won, err := r.fetch(ctx, statement)
			if err != nil {
				return statement, err
			}
			locked, untried = append(locked, won...), untried[n:]
		}
		if len(candidates) < window {
			break
		}
	}
	return query.Read(locked)
}
