package engine_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/engine"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

func TestExplainListsWhatRunningSends(t *testing.T) {
	for _, sql := range []string{
		"SELECT n FROM orders WHERE id = 4",
		"SELECT n FROM users ORDER BY n",
		"UPDATE orders SET n = 1",
		"DELETE FROM orders WHERE id IN (1, 2)",
		"INSERT INTO orders (n) VALUES (1), (2), (3)",
		"INSERT INTO users (email) VALUES ('a'), (NULL), ('c')",
	} {
		running, explaining := newBench(t, sql), newBench(t, sql)
		if _, _, err := running.run(t); err != nil {
			t.Fatalf("%s: %v", sql, err)
		}
		e, err := explaining.explain(t)
		if err != nil || len(explaining.session.log) > 0 || explaining.source.last != 0 {
			t.Fatalf("%s: explaining gave %v, asked %q and spent %d IDs", sql, err, explaining.session.log, explaining.source.last)
		}
		var sent, listed []string
		for _, line := range running.session.log {
			if verb, statement, _ := strings.Cut(line, " "); verb == "query" || verb == "exec" {
				sent = append(sent, statement)
			}
		}
		for _, s := range e.Statements {
			listed = append(listed, describe(s))
		}
		if len(sent) == 0 || !slices.Equal(listed, sent) {
			t.Errorf("%s: listed\n%s\nbut sent\n%s", sql, strings.Join(listed, "\n"), strings.Join(sent, "\n"))
		}
	}
}

func TestExplainLeavesOutALookupThatTheTransactionCannotUse(t *testing.T) {
	b := newBench(t, "SELECT id FROM users WHERE email = 'a'")
	b.session.state = plan.SessionState{InTransaction: true, Updated: true}
	if e, err := b.explain(t); err != nil || !slices.Equal(e.Tables[len(e.Tables)-2:], []string{"users_0", "users_1"}) || len(e.Statements) != 1 {
		t.Errorf("got %+v, %v", e, err)
	}
}

func TestExplainGivesTheRefusalThatRunningGets(t *testing.T) {
	for sql, c := range map[string]struct {
		set  func(*engine.Request)
		want error
	}{
		"SELECT n FROM orders":                        {func(r *engine.Request) { r.Strict = true }, fault.ErrNoKey},
		"INSERT INTO orders (n) SELECT n FROM orders": {func(r *engine.Request) { r.Strict = true }, fault.ErrNoKey},
		"DELETE FROM orders ORDER BY n LIMIT 1":       {func(r *engine.Request) { r.Env.SafeUpdates = true }, fault.ErrUnsupported},
	} {
		running, explaining := newBench(t, sql), newBench(t, sql)
		c.set(&running.request)
		c.set(&explaining.request)
		_, _, got := running.run(t)
		_, explained := explaining.explain(t)
		if !errors.Is(got, c.want) || fmt.Sprint(got) != fmt.Sprint(explained) {
			t.Errorf("%s: running gave %v, and explaining %v", sql, got, explained)
		}
		running.asked(t)
	}
}

func TestExplainNamesTheServersOfWritesThatItCannotList(t *testing.T) {
	e, err := newBench(t, "INSERT INTO users (email) VALUES (UUID())").explain(t)
	if err != nil || len(e.Statements) != 1 || len(e.WritesOn) != 2 {
		t.Errorf("got %+v, %v; want the row's INSERT, and after it a write to the lookup", e, err)
	}
}
