package plan_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/plan"
)

// FuzzKeyed checks the short way for a read of one shard against the long one, which explaining takes.
func FuzzKeyed(f *testing.F) {
	for _, path := range goldenFiles(f) {
		for _, c := range readCases(f, path) {
			f.Add(c.input)
		}
	}
	f.Fuzz(func(t *testing.T, input string) {
		sql, env, args := parseCase(input)
		p, err := plan.Build(sql, env, tables)
		if err != nil || p.Kind != plan.Read {
			return
		}
		outcome := func(explain bool) []any {
			route, err := p.Route(args, explain)
			if err != nil {
				return []any{err.Error()}
			}
			return []any{fmt.Sprintf("%v", route.Steps), route.Shards(), route.Everywhere, route.RanksMembers, route.Describe, route.Locate}
		}
		if short, long := outcome(false), outcome(true); !reflect.DeepEqual(short, long) {
			t.Errorf("got %v, want %v", short, long)
		}
	})
}
