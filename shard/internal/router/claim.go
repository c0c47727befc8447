package router

import (
	"database/sql/driver"

	"github.com/gormshard/gormshard/shard/internal/plan"
)

// claim locks the rows of a SKIP LOCKED query, and returns the statement that reads them.
func (j *job) claim(claim *plan.Claim) (plan.Statement, error) {
	var locked [][]driver.Value
	tried := map[string]bool{}
	for window := 2*claim.Rows + 16; len(locked) < claim.Rows; window *= 4 {
		statement, err := claim.Candidates(window)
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
		for len(untried) > 0 && len(locked) < claim.Rows {
			n := min(len(untried), claim.Rows-len(locked))
			if statement, err = claim.Lock(untried[:n]); err != nil {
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
	return claim.Read(locked)
}

// fetchDirty is fetch outside the transaction's snapshot. It sees uncommitted rows, the caller's own included.
func (j *job) fetchDirty(s plan.Statement) ([][]driver.Value, error) {
	beside := *j
	beside.dirty, beside.steps = true, nil
	return beside.fetch(s)
}
