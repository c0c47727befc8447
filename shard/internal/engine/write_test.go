package engine_test

import (
	"database/sql/driver"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/engine"
	"github.com/gormshard/gormshard/shard/internal/fault"
)

func TestAWriteToOneShardNeedsNoTransaction(t *testing.T) {
	b := newBench(t, "UPDATE orders SET n = 1 WHERE id = 3")
	if _, counts, err := b.run(t); err != nil || counts.Affected != 1 {
		t.Errorf("got %v, %v", counts, err)
	}
	b.asked(t, "exec main: UPDATE `orders_1`…")
}

func TestAWriteToSeveralShardsIsAtomicAndTakesTheMainServerFirst(t *testing.T) {
	const sql = "UPDATE orders SET n = 1"
	b := newBench(t, sql)
	if _, counts, err := b.run(t); err != nil || counts.Affected != 2 {
		t.Errorf("got %v, %v", counts, err)
	}
	b.asked(t, "begin", "exec main: UPDATE `orders_1`…", "exec second: UPDATE `orders_0`…", "commit")

	b = newBench(t, sql, answer{to: "orders_0", err: errDuplicate})
	if _, _, err := b.run(t); !errors.Is(err, errDuplicate) {
		t.Errorf("got %v", err)
	}
	b.asked(t, "begin", "exec main: …", "exec second: …", "undo")
}

func TestAChangedValueGetsItsEntryBeforeItsRow(t *testing.T) {
	b := newBench(t, "UPDATE users SET email = 'b' WHERE id = 3", answer{to: "SELECT", rows: [][]driver.Value{{int64(3), int64(3), []byte("a")}}})
	if _, _, err := b.run(t); err != nil {
		t.Fatal(err)
	}
	b.asked(t, "begin", "query …`users_1`…FOR UPDATE…", "exec main: DELETE FROM `emails`…[3]", "exec main: INSERT INTO `emails`…[b] [3]", "exec main: UPDATE `users_1`…", "commit")
}

func TestTruncateRefusesATableThatIsReferredTo(t *testing.T) {
	b := newBench(t, "TRUNCATE users", answer{to: "referential_constraints", rows: [][]driver.Value{{[]byte("fk_user")}}})
	if _, _, err := b.run(t); !fault.Is(err, fault.TruncateReferenced) {
		t.Errorf("got %v", err)
	}
	b.asked(t, "query …")
}

func TestRowsGetIDsAboveThoseStored(t *testing.T) {
	b := newBench(t, "INSERT INTO orders (n) VALUES (1), (2), (3)")
	b.highest = 9
	if _, counts, err := b.run(t); err != nil || counts.InsertID != 10 {
		t.Errorf("got %v, %v", counts, err)
	}
	b.asked(t, "begin", "exec main: INSERT INTO `orders_1`…[11]", "exec second: INSERT INTO `orders_0`…[10] [12]", "commit", "last insert ID 10")
}

func TestATakenIDIsDrawnAgainAndNeverOverwrites(t *testing.T) {
	b := newBench(t, "REPLACE INTO orders (n) VALUES (1)", answer{to: "INSERT", err: errDuplicate}, answer{to: "SELECT 1", rows: ints(1)})
	if _, counts, err := b.run(t); err != nil || counts.InsertID != 2 {
		t.Errorf("got %v, %v", counts, err)
	}
	b.asked(t, "exec main: INSERT INTO `orders_1`…[1]", "dirty main: …[1]", "exec second: INSERT INTO `orders_0`…[2]", "last insert ID 2")
}

func TestIDsGoBackOnlyIfNoRowCanHoldThem(t *testing.T) {
	for _, c := range []struct {
		err  error
		want []int64
	}{{serverError(1048, "23000"), []int64{1}}, {serverError(fault.Deadlock, "40001"), nil}, {driver.ErrBadConn, nil}} {
		b := newBench(t, "INSERT INTO orders (n) VALUES (1)", answer{to: "INSERT", err: c.err})
		if _, _, err := b.run(t); !errors.Is(err, c.err) || !slices.Equal(b.source.returned, c.want) {
			t.Errorf("after %v: got %v and returned %v, want %v", c.err, err, b.source.returned, c.want)
		}
	}
}

func TestOnlyAStoredRowMovesTheSequencePastItsOwnID(t *testing.T) {
	for failure, want := range map[error]int64{nil: 50, errDuplicate: 0} {
		b := newBench(t, "INSERT INTO orders (id) VALUES (50)", answer{to: "INSERT", err: failure})
		if _, _, err := b.run(t); !errors.Is(err, failure) || b.source.last != want {
			t.Errorf("got %v with the source at %d, want %v and %d", err, b.source.last, failure, want)
		}
	}
}

func TestAClashIsPrunedOnlyIfItsRowIsGone(t *testing.T) {
	entry := answer{to: "FROM `emails`", rows: [][]driver.Value{{[]byte("a"), int64(4)}}}
	for name, c := range map[string]struct {
		answers []answer
		pruned  bool
		want    []string
	}{
		"an orphan": {[]answer{entry, entry}, true, []string{
			"query …`emails`…SHARE MODE…", "query …`users_0`…", "query …`users_0`…SHARE MODE…",
			"begin", "query …`emails`…FOR UPDATE…", "query …`users_0`…SHARE MODE…", "exec main: DELETE FROM `emails`…[4]", "commit",
		}},
		"the entry of a row that is being committed": {[]answer{entry, {to: "users_0"}, {to: "users_0", rows: ints(4)}}, false, []string{
			"query …`emails`…", "query …`users_0`…", "query …`users_0`…SHARE MODE…",
		}},
		"a row's entry": {[]answer{entry, {to: "users_0", rows: ints(4)}}, false, []string{"query …`emails`…", "query …`users_0`…"}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "INSERT INTO users (email) VALUES ('a')", answer{to: "INSERT INTO `emails`", err: errDuplicate})
			_, _, err := b.run(t)
			clash, ok := errors.AsType[*engine.Clash](err)
			if !ok || !strings.HasSuffix(err.Error(), "'users.email'") {
				t.Fatalf("got %v, want a clash on users.email", err)
			}
			b.asked(t, "begin", "exec main: INSERT INTO `emails`…", "undo")
			b.session = recorder{answers: c.answers}
			if pruned, err := clash.PruneOrphans(t.Context()); err != nil || pruned != c.pruned {
				t.Errorf("got %v, %v", pruned, err)
			}
			b.asked(t, c.want...)
		})
	}
}

func TestAnUpsertRunsInTheShardOfItsRival(t *testing.T) {
	entry := answer{to: "FROM `emails`", rows: [][]driver.Value{{[]byte("a"), int64(4)}}}
	b := newBench(t, "INSERT INTO users (email) VALUES ('a') ON DUPLICATE KEY UPDATE n = 1", entry, entry, answer{to: "users_0", rows: ints(4)})
	if _, _, err := b.run(t); err != nil {
		t.Fatal(err)
	}
	inserts := slices.DeleteFunc(b.session.log, func(line string) bool { return !strings.Contains(line, "INSERT INTO `users") })
	if len(inserts) != 1 || !strings.Contains(inserts[0], "`users_0`") { // the ID that was drawn, 1, names the other shard
		t.Errorf("the row was written by %q", inserts)
	}
}
