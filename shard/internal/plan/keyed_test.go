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

// MariaDB 10.11 can crash when it runs such a statement a second time.
func TestMariaDBKeepsNoStatementWithAMergedSubquery(t *testing.T) {
	const joined = " FROM users u JOIN orders o ON o.total = u.age WHERE u.age > ?"
	for query, once := range map[string]bool{"SELECT (SELECT MAX(name) FROM countries WHERE id = u.age)" + joined: true, "SELECT u.name" + joined: false} {
		sql, env, args := parseCase(query + " ;; 1")
		env.Mode.MariaDB = true
		p, err := plan.Build(sql, env, tables)
		if err != nil {
			t.Fatal(err)
		}
		if route, err := p.Route(args, false); err != nil || route.Steps[0].Once != once {
			t.Errorf("%s: got %+v, %v; want Once to be %v", query, route.Steps, err, once)
		}
	}
}
