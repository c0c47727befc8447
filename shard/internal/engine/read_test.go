package engine_test

import (
	"database/sql/driver"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

func TestAKeyedReadIsOneStatement(t *testing.T) {
	b := newBench(t, "SELECT n FROM orders WHERE id = 4", answer{to: "orders_0", rows: ints(7)})
	if rows, _, err := b.run(t); err != nil || !reflect.DeepEqual(rows, ints(7)) {
		t.Errorf("got %v, %v", rows, err)
	}
	b.asked(t, "query second: SELECT n FROM `orders_0`…WHERE id = 4")
}

func TestSortedPartsAreMergedInTheOrderOfLocks(t *testing.T) {
	b := newBench(t, "SELECT id FROM orders ORDER BY id LIMIT 3",
		answer{to: "orders_0", rows: [][]driver.Value{{int64(2), int64(2)}, {int64(4), int64(4)}}},
		answer{to: "orders_1", rows: [][]driver.Value{{int64(1), int64(1)}, {int64(3), int64(3)}}})
	if rows, _, err := b.run(t); err != nil || !reflect.DeepEqual(rows, ints(1, 2, 3)) {
		t.Errorf("got %v, %v", rows, err)
	}
	b.asked(t, "query main: …orders_1…", "query second: …orders_0…")
}

func TestGatheredRowsAreDroppedAfterTheResult(t *testing.T) {
	b := newBench(t, "SELECT COUNT(*) FROM orders", answer{to: "CREATE"}, answer{to: "orders_0", rows: ints(5)})
	if _, _, err := b.run(t); err != nil {
		t.Fatal(err)
	}
	b.asked(t, "scratch …CREATE TEMPORARY TABLE…", "query main: …orders_1…", "query second: …orders_0…", "scratch …INTO _gs…[5]", "scratch …SELECT…", "drop [_gs…]")
}

func TestGatheredRowsAreDroppedIfAServerFails(t *testing.T) {
	down := errors.New("down")
	b := newBench(t, "SELECT COUNT(*) FROM orders", answer{to: "CREATE"}, answer{to: "orders_0", err: down})
	if _, _, err := b.run(t); !errors.Is(err, down) {
		t.Errorf("got %v", err)
	}
	b.asked(t, "scratch …CREATE…", "query main: …", "query second: …", "drop [_gs…]")
}

func TestAReadByAUniqueValue(t *testing.T) {
	const (
		sql       = "SELECT id FROM users WHERE email = 'a'"
		locate    = "query main: …`emails`…"
		oneShard  = "query main: SELECT id FROM `users_1`…"
		allShards = "query main: …`users_0`…`users_1`…"
	)
	entry, row := answer{to: "emails", rows: ints(3)}, answer{to: "users_1", rows: ints(3)}
	for name, c := range map[string]struct {
		session recorder
		want    []string
	}{
		"goes to the shard of its entry":                  {recorder{answers: []answer{entry, row}}, []string{locate, oneShard}},
		"is repeated in one snapshot if the row has gone": {recorder{answers: []answer{entry, entry}}, []string{locate, oneShard, "snapshot", locate, oneShard}},
		"reads all shards if there is no such snapshot":   {recorder{answers: []answer{entry}, readCommitted: true}, []string{locate, oneShard, allShards}},
		"reads all shards after an update":                {recorder{state: plan.SessionState{InTransaction: true, Updated: true}}, []string{allShards}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, sql)
			b.session, b.request.Strict = c.session, true
			if _, _, err := b.run(t); err != nil {
				t.Fatal(err)
			}
			b.asked(t, c.want...)
		})
	}
}

func TestSkipLockedLocksOnlyAsManyRowsAsItNeeds(t *testing.T) {
	pairs := func(ids ...int64) (rows [][]driver.Value) {
		for _, id := range ids {
			rows = append(rows, []driver.Value{id, id})
		}
		return rows
	}
	b := newBench(t, "SELECT n FROM users ORDER BY n LIMIT 1 FOR UPDATE SKIP LOCKED",
		answer{to: "LIMIT 18", rows: pairs(1, 2, 3)}, answer{to: "SKIP LOCKED"}, answer{to: "SKIP LOCKED", rows: pairs(2)})
	b.session.state.InTransaction = true
	if _, _, err := b.run(t); err != nil {
		t.Fatal(err)
	}
	b.asked(t, "dirty …", "query …`users_1`…SKIP LOCKED…[1]", "query …`users_0`…SKIP LOCKED…[2]", "query …`users_0`…[2]")
}

func TestAComplaintAboutTheRewrittenTextIsARefusal(t *testing.T) {
	b := newBench(t, "SELECT n FROM users ORDER BY n", answer{to: "UNION", err: serverError(1064, "42000")})
	if _, _, err := b.run(t); !errors.Is(err, fault.ErrUnsupported) || strings.Contains(err.Error(), "PRIMARY") {
		t.Errorf("got %v, want a refusal that does not quote the server", err)
	}
}
