package ids_test

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

// checkTicketBatches draws beside other clients of the table, some of which use
// INSERT .. SELECT, whose numbers interleave with others' in lock mode 2.
func checkTicketBatches(t *testing.T, d *testdb.Database, lockMode int64) {
	if mode := queryInt(t, d.Direct, "SELECT @@innodb_autoinc_lock_mode"); mode != lockMode {
		t.Fatalf("the server runs in lock mode %d", mode)
	}
	execute(t, d.Direct, "CREATE TABLE create_id (id BIGINT AUTO_INCREMENT PRIMARY KEY)",
		"CREATE TABLE inserted (id BIGINT PRIMARY KEY, by_other BOOL)", "CREATE TABLE five (n INT)", "INSERT INTO five VALUES (1), (2), (3), (4), (5)",
		"CREATE TRIGGER audit AFTER INSERT ON create_id FOR EACH ROW INSERT INTO inserted VALUES (NEW.id, @other IS NOT NULL)")
	var issued ledger
	together(t, 6, func(i int) error {
		increment := []int64{1, 3, 7}[i%3]
		dsn := fmt.Sprint(d.DSN, "&auto_increment_increment=", increment)
		source, other := ticket.open(t, site{DSN: dsn}), connect(t, dsn)
		check(t, errorOf(other.ExecContext(t.Context(), "SET @other = 1")))
		for _, n := range slices.Repeat([]int{1, 2, 60}, 5) {
			ids, err := source.Reserve(t.Context(), users, n)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(ids, func(id int64) bool { return (id-1)%increment != 0 }) {
				return fmt.Errorf("%v do not step by %d", ids, increment)
			}
			issued.record(ids...)
			_, _ = other.ExecContext(t.Context(), "INSERT INTO create_id SELECT NULL FROM five") // may lose a deadlock
		}
		return nil
	})
	total := issued.expectNoRepeat(t, "Ticket")
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(issued.ids), "[]"), " ", ",")
	if own := queryInt(t, d.Direct, "SELECT COUNT(*) FROM inserted WHERE NOT by_other AND id IN ("+list+")"); own != int64(total) {
		t.Errorf("only %d of %d IDs are rows that the source inserted", own, total)
	}
	if queryInt(t, d.Direct, "SELECT COUNT(*) FROM inserted WHERE by_other") == 0 {
		t.Error("the other clients inserted nothing")
	}
}

func TestTicketTableStaysSmall(t *testing.T) {
	eachRecipe(t, []recipe{ticket}, func(t *testing.T, r recipe, d *testdb.Database) {
		rows := func() int64 { return queryInt(t, d.Direct, "SELECT COUNT(*) FROM create_id") }
		source := r.open(t, site{DSN: d.DSN})
		for _, n := range append(slices.Repeat([]int{90}, 30), 10_000) {
			if reserve(t, source, n); rows() < 1 || rows() > 500 {
				t.Fatalf("the table has %d rows", rows())
			}
		}
		for range 3 {
			if reserve(t, r.open(t, site{DSN: d.DSN}), 5); rows() != 1 {
				t.Fatalf("after a short run the table has %d rows", rows())
			}
		}
	})
}

func TestTicketTablePerName(t *testing.T) {
	d := testdb.New(t, anyKind())
	source := closing(t, must(mysqlid.NewTicket(d.Direct, &mysqlid.TicketOptions{Tables: map[string]string{users: "user_tickets"}})))
	expectIDs(t, must(source.Reserve(t.Context(), "orders", 2)), 1, 2)
	expectIDs(t, must(source.Reserve(t.Context(), "items", 1)), 3)
	expectIDs(t, reserve(t, source, 1), 1)
}

func TestTicketServersThatWouldClashAreRefused(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		peer := testdb.New(t, d.Kind)
		for _, lanes := range [][2]string{{"", ""}, {oddLane, oddLane}, {evenLane, ""}, {oddLane, "&auto_increment_increment=3&auto_increment_offset=2"}} {
			in := site{}.instance(t)
			source := own(in, must(mysqlid.NewTicket(in.db(d.DSN+lanes[0]), &mysqlid.TicketOptions{Peers: []*sql.DB{in.db(peer.DSN + lanes[1])}})))
			for range 2 {
				expectError(t, errorOf(source.Reserve(t.Context(), users, 1)), "auto_increment_offset")
			}
		}
	})
}

func TestTwoTicketServers(t *testing.T) {
	t.Parallel()
	odd := testdb.Own(t, anyKind(), "--auto-increment-increment=2", "--auto-increment-offset=1")
	even := testdb.Own(t, anyKind(), "--auto-increment-increment=2", "--auto-increment-offset=2")
	first, second := testdb.NewOn(t, odd), testdb.NewOn(t, even)
	open := func() idsource.Source {
		return closing(t, must(mysqlid.NewTicket(first.Direct, &mysqlid.TicketOptions{Peers: []*sql.DB{second.Direct}})))
	}
	var issued ledger
	var floor int64
	// parities returns which servers answered ten calls.
	parities := func(source idsource.Source) string {
		t.Helper()
		seen := map[int64]bool{}
		for range 10 {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			ids, err := source.Reserve(ctx, users, 3)
			cancel()
			check(t, err)
			expectAbove(t, ids, floor)
			issued.record(ids...)
			seen[ids[0]%2] = true
		}
		return fmt.Sprint(slices.Sorted(maps.Keys(seen)))
	}
	expectParities := func(source idsource.Source, want string) {
		t.Helper()
		if got := parities(source); got != want {
			t.Fatalf("the IDs have the parities %s, want %s", got, want)
		}
	}
	source := open()
	expectParities(source, "[0 1]")

	check(t, odd.Kill())
	expectParities(source, "[0]")
	expectParities(open(), "[0]")
	floor = 50_000
	check(t, source.AdvancePast(t.Context(), users, floor))

	check(t, odd.Restart(t.Context()))
	expectParities(open(), "[0 1]") // a new process also lifts the server that missed the advance
	eventually(t, "the odd server is used again", func() bool { return parities(source) == "[0 1]" })

	check(t, even.Signal(syscall.SIGSTOP))
	expectParities(source, "[1]")

	check(t, even.Kill())
	check(t, odd.Restart(t.Context(), "--auto-increment-increment=1"))
	expectError(t, errorOf(source.Reserve(t.Context(), users, 3)), "auto_increment_increment 1")
	issued.expectNoRepeat(t, "two ticket servers")
}
