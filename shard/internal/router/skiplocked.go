package router

import (
	"database/sql/driver"

	"github.com/gormshard/gormshard/shard/internal/plan"
)

// lockUnlocked locks the rows of a SKIP LOCKED query, and returns the statement that reads them.
func (j *job) lockUnlocked(query *plan.SkipLocked) (plan.Statement, error) {
	var locked [][]driver.Value
	tried := map[string]bool{}
	for window := 2*query.Rows + 16; len(locked) < query.Rows; window *= 4 {
		statement, err := query.Candidates(window)
		if err != nil {
			return statement, err
		}
		candidates, err := j.fetchDirty(statement)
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
			won, err := j.fetch(statement)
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

// fetchDirty is fetch outside the transaction's snapshot. It sees uncommitted rows, the caller's own included.
func (j *job) fetchDirty(s plan.Statement) ([][]driver.Value, error) {
	beside := *j
	beside.dirty, beside.steps = true, nil
	return beside.fetch(s)
}
