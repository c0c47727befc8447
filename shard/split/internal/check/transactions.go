package check

import (
	"context"
	"strings"

	"github.com/gormshard/gormshard/shard/split/internal/table"
)

const oldSeconds = 5

// oldTransactions only warns: they may be over by the cut-over, or use other tables.
func oldTransactions(ctx context.Context, s *Subject, f *Finding) error {
	for _, on := range table.Servers(s.Sources) {
		old, err := on.OldTransactions(ctx, oldSeconds)
		if err != nil {
			f.warn("%v; to see what holds a cut-over up, %s", err, on.GrantGlobal(ctx, "PROCESS"))
		} else if len(old) > 0 {
			f.warn("open on server %s: %s; one that has used the table holds the cut-over up, so let it end or KILL it", on.Name, strings.Join(old, ", "))
		}
	}
	return nil
}
