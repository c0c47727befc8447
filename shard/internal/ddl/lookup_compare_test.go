package ddl

import (
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

func TestDifferences(t *testing.T) {
	primary := lookup.Index{Name: "PRIMARY", Parts: []schema.Part{{Column: "id"}}}
	with, without := []lookup.Index{primary, emailIndex}, []lookup.Index{primary}
	key := []lookup.Index{{Name: "PRIMARY", Parts: emailIndex.Parts}}
	listed := func(ready bool) []layout.Unique {
		return []layout.Unique{{Index: "by_email", Table: "lookup", Ready: ready}}
	}
	for name, c := range map[string]struct {
		uniques             []layout.Unique
		first, last, lookup []lookup.Index
		kind                Kind
		problem             string
	}{
		"sound":       {listed(true), with, with, key, 0, ""},
		"unfilled":    {listed(false), with, with, key, Unfilled, "unfinished"},
		"no table":    {listed(true), with, with, nil, Stale, "is missing"},
		"no index":    {listed(true), without, without, key, Stale, "was dropped or changed"},
		"half gone":   {listed(true), without, with, key, Stale, "not the same on users_1 and on users_0"},
		"half made":   {nil, with, without, nil, Unserved, "not the same on users_0 and on users_1"},
		"never built": {nil, with, with, nil, Unserved, "add `uniqueIndex:by_email` on email"},
	} {
		tables := physicalTables{shards: []string{"users_0", "users_1"}, indexes: map[string][]lookup.Index{"users_0": c.first, "users_1": c.last, "lookup": c.lookup}}
		found := tables.differences(&layout.Layout{Key: "id", Shards: 2, Uniques: c.uniques})
		if c.problem == "" && len(found) == 0 {
			continue
		}
		if c.problem == "" || len(found) != 1 || found[0].Kind != c.kind || !strings.Contains(found[0].Problem, c.problem) {
			t.Errorf("%s: got %v", name, found)
		}
	}
}
