package ids_test

import (
	"cmp"
	"crypto/rand"
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/idsourcetest"
	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/internal/vschema"
)

// oddVitessOptions has every setting of vtgate's that could undo, cut short, clip or refuse a source's work.
const oddVitessOptions = "&autocommit=0&sql_mode=%27%27&transaction_mode=%27single%27&workload=%27olap%27&sql_safe_updates=1&sql_select_limit=1" +
	"&transaction_isolation=%27READ-UNCOMMITTED%27&time_zone=%27%2B05%3A45%27&ddl_strategy=%27vitess%27&query_timeout=500&clientFoundRows=true"

func newPrefix() string { return "t" + strings.ToLower(rand.Text()[:8]) + "_" }

// dropTables takes the tables whose names match a pattern out of every shard and of the VSchema.
func dropTables(t *testing.T, k *testdb.Keyspace, like string) {
	ctx := t.Context()
	for _, table := range must(sqlrows.Strings(ctx, k.Shards[0], "SHOW TABLES LIKE '"+like+"'")) {
		for _, shard := range k.Shards {
			check(t, errorOf(shard.ExecContext(ctx, "DROP TABLE `"+table+"`")))
		}
		setVindex(t, k, table)
	}
}

// setVindex gives a table one vindex or none. It waits until vtgate shows that, as a change takes a moment to reach it.
func setVindex(t *testing.T, k *testdb.Keyspace, table string, wanted ...vschema.Vindex) {
	t.Helper()
	ctx, gate := t.Context(), k.Database.Direct
	for _, old := range must(vschema.Read(ctx, gate, table)) {
		check(t, vschema.Drop(ctx, gate, table, old))
	}
	for _, v := range wanted {
		check(t, vschema.Add(ctx, gate, table, v))
	}
	eventually(t, "vtgate shows the vindexes of "+table, func() bool { return vschema.Same(must(vschema.Read(ctx, gate, table)), wanted) })
}

// emptyTables takes the rows out of the tables whose names match a pattern.
func emptyTables(t *testing.T, k *testdb.Keyspace, like string) {
	for _, table := range must(sqlrows.Strings(t.Context(), k.Shards[0], "SHOW TABLES LIKE '"+like+"'")) {
		execute(t, k.Shards[0], "TRUNCATE TABLE `"+table+"`")
	}
}

func TestConformanceOnVitess(t *testing.T) {
	t.Parallel()
	// These two name their tables themselves.
	fixedTables := map[string]string{lastInsertID.name: `id\_seq\_%`, ticket.name: "create_id"}
	for _, c := range []struct {
		shards  int
		options string
		recipes []recipe
	}{
		{2, "", []recipe{counter.buffered(), ticket, classicSnowflake, redisCounter, lastInsertID}},
		{4, oddVitessOptions, []recipe{counter, ticket, smallSnowflake, shuffledQueue, lastInsertID}},
	} {
		t.Run(fmt.Sprint(c.shards, " shards"), func(t *testing.T) {
			t.Parallel()
			k := testdb.Vitess(t, c.shards)
			for _, r := range c.recipes {
				prefix := newPrefix()
				like := cmp.Or(fixedTables[r.name], prefix+"%")
				t.Run(r.name, func(t *testing.T) {
					idsourcetest.Run(t, func(t *testing.T) idsourcetest.Backend {
						// DDL is slow on Vitess, so the other checks get the tables that are there.
						if strings.HasSuffix(t.Name(), "FirstUse") {
							dropTables(t, k, like)
						}
						emptyTables(t, k, like)
						var net network
						s := r.siteIn(t, k.Database)
						s.DSN, s.Tables = s.DSN+c.options, prefix
						s = net.reroute(t, s)
						return idsourcetest.Backend{
							Open:       func(t *testing.T) idsource.Source { return r.open(t, s) },
							Disconnect: net.swallowReplies,
						}
					})
				})
			}
		})
	}
}

// counting returns the sources that count, each with the sequence of users in the table of its own name after prefix.
func counting(prefix string) []recipe {
	return []recipe{
		{"counters", func(in *instance) idsource.Source { in.Tables = prefix; return in.counter() }},
		{"sequence", func(in *instance) idsource.Source {
			return own(in, must(mysqlid.NewLastInsertID(in.db(in.DSN), &mysqlid.LastInsertIDOptions{Tables: map[string]string{users: prefix + "sequence"}})))
		}},
		{"tickets", func(in *instance) idsource.Source {
			return own(in, must(mysqlid.NewTicket(in.db(in.DSN), &mysqlid.TicketOptions{Tables: map[string]string{users: prefix + "tickets"}})))
		}},
	}
}

func storing(prefix string) []recipe {
	return append(counting(prefix), recipe{"leases", func(in *instance) idsource.Source { in.Tables = prefix; return classicSnowflake.build(in) }})
}

// It is not parallel, as it takes all of a tablet's connections at the end.
func TestShortLivedSourcesLeaveNothingReservedOnATablet(t *testing.T) {
	const tabletConnections = 20 // for transactions and reserved sessions together
	k, seen := testdb.Vitess(t, 2), map[string]bool{}
	recipes := storing(newPrefix())
	var mu sync.Mutex
	var group sync.WaitGroup
	for _, r := range recipes {
		group.Go(func() {
			for i := range 1000 / len(recipes) {
				in := &instance{site: site{DSN: k.Database.DSN + []string{"", oddVitessOptions}[i%2]}}
				ids, err := r.build(in).Reserve(t.Context(), users, 1)
				_ = in.Close()
				mu.Lock()
				key := fmt.Sprint(r.name, ids)
				repeated := seen[key]
				seen[key] = true
				mu.Unlock()
				if err != nil || repeated {
					t.Errorf("start %d: got %s, %v", i, key, err)
					return
				}
			}
		})
	}
	group.Wait()

	for _, shard := range k.Vitess.Shards {
		db := closing(t, must(sql.Open("mysql", k.Vitess.Gate.DSN("shop:"+shard))))
		for i := range tabletConnections {
			tx := must(db.BeginTx(t.Context(), nil))
			defer tx.Rollback() //nolint:errcheck // it has only read
			if _, err := tx.Exec("SELECT 1"); err != nil {
				t.Fatalf("shard %s has only %d free connections: %v", shard, i, err)
			}
		}
	}
}

func TestStateIsPinnedAndItsTableIsInEveryShard(t *testing.T) {
	t.Parallel()
	k, prefix := testdb.Vitess(t, 4), newPrefix()
	for _, r := range storing(prefix) {
		table := prefix + r.name
		first := reserve(t, r.open(t, site{DSN: k.Database.DSN}), 3)
		execute(t, k.Shards[2], "DROP TABLE "+table) // as if the first process had died half way
		setVindex(t, k, table)
		if later := reserve(t, r.open(t, site{DSN: k.Database.DSN}), 1); r.name != "leases" {
			expectAbove(t, later, first[2])
		}
		if vindexes := must(vschema.Read(t.Context(), k.Database.Direct, table)); !vschema.Pinned(vindexes) {
			t.Errorf("%s has the vindexes %v", table, vindexes)
		}
		for i, shard := range k.Shards {
			if rows := queryInt(t, shard, "SELECT COUNT(*) FROM "+table); (rows > 0) != (i == 0) {
				t.Errorf("%s has %d rows in shard %d", table, rows, i)
			}
		}
	}
}

func TestStateThatVitessSpreadsIsRefused(t *testing.T) {
	t.Parallel()
	k, prefix, ctx := testdb.Vitess(t, 4), newPrefix(), t.Context()
	for _, r := range storing(prefix) {
		table := prefix + r.name
		draw := func() error { return errorOf(r.open(t, site{DSN: k.Database.DSN}).Reserve(ctx, users, 1)) }
		check(t, draw())
		column := must(vschema.Read(ctx, k.Database.Direct, table))[0].Columns
		spread := vschema.Vindex{Name: "xxhash", Type: "xxhash", Columns: column}
		setVindex(t, k, table, spread)
		expectError(t, draw(), "the VSchema spreads table "+table)

		// Pinning it by hand would hide the rows that the other vindex has placed.
		execute(t, k.Shards[3], "INSERT INTO "+table+" SELECT * FROM `"+k.Vitess.Database(k.Vitess.Shards[0])+"`."+table)
		execute(t, k.Shards[0], "DELETE FROM "+table)
		setVindex(t, k, table, vschema.Pin(column[0]))
		expectError(t, draw(), "has rows outside the first shard")
		if rows := queryInt(t, k.Shards[0], "SELECT COUNT(*) FROM "+table); rows > 0 {
			t.Errorf("%s was started again in the first shard", table)
		}
	}
}

func TestALooseSQLModeClipsNoCounterOnVitess(t *testing.T) {
	t.Parallel()
	k, prefix := testdb.Vitess(t, 2), newPrefix()
	for _, r := range counting(prefix)[:2] {
		source := r.open(t, site{DSN: k.Database.DSN + oddVitessOptions})
		reserve(t, source, 100)
		execute(t, k.Shards[0], "ALTER TABLE "+prefix+r.name+" MODIFY id TINYINT NOT NULL")
		if ids, err := source.Reserve(t.Context(), users, 100); err == nil {
			t.Errorf("%s gave IDs up to %d, which its table cannot record", r.name, ids[99])
		}
		expectIDs(t, reserve(t, source, 1), 101)
	}
}

func TestSourcesRepairADroppedTableOnVitess(t *testing.T) {
	t.Parallel()
	k, prefix := testdb.Vitess(t, 2), newPrefix()
	for _, r := range counting(prefix) {
		source := r.open(t, site{DSN: k.Database.DSN})
		reserve(t, source, 5)
		dropTables(t, k, prefix+r.name)
		expectIDs(t, must(source.Reserve(withRowsUpTo(t, 70), users, 1)), 71)
	}
}

func TestClaimsPassTheRowLimitOfATablet(t *testing.T) {
	t.Parallel()
	k, table := testdb.Vitess(t, 2), newPrefix()+"claims"
	claims := closing(t, must(mysqlid.NewClaims(k.Database.Direct, &mysqlid.ClaimsOptions{Table: table})))
	if !must(claims.Claim(t.Context(), users, 1)) || must(claims.Claim(t.Context(), users, 1)) {
		t.Fatal("the number was not given out exactly once")
	}
	for rows := 1; rows < 1<<14; rows *= 2 {
		execute(t, k.Shards[0], fmt.Sprintf("INSERT INTO %[1]s (idname, id, token) SELECT idname, id + %[2]d, token FROM %[1]s", table, rows))
	}
	for _, to := range []int64{5000, 10_001, 1 << 14} {
		if ids := must(claims.Claimed(t.Context(), users, 1, to)); len(ids) != int(to) || ids[to-1] != to {
			t.Errorf("got %d claims up to %d", len(ids), to)
		}
	}
}

func TestWhatVitessCannotServeIsRefused(t *testing.T) {
	t.Parallel()
	k := testdb.Vitess(t, 2)
	draw := func(r recipe, dsn string) error {
		return errorOf(r.open(t, site{DSN: dsn, PeerDSN: dsn, Tables: newPrefix()}).Reserve(t.Context(), users, 1))
	}
	expectError(t, draw(ticketPair, k.Database.DSN), "use a Ticket without Peers or a Counter")
	expectError(t, draw(counter, k.Vitess.Gate.DSN("shop:80-")), "must name a whole keyspace")
	check(t, draw(counter, k.Vitess.Gate.DSN("shop@primary")))
	expectError(t, site{DSN: k.Database.DSN}.instance(t).counter().InstallProcedure(t.Context()), "Counter.Reserve")
}
