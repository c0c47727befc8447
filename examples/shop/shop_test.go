package main

import (
	"database/sql"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/sqlrows"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// The tour compares what the shop reads. This also compares what the servers store, through connections without the plugin.
func TestTheShopGoesToShardsAndBack(t *testing.T) {
	shardctl := testdb.Build(t, "cmd/shardctl")
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			servers := testdb.Replicated(t, kind)
			shop := &tour{servers: servers, shardctl: shardctl, out: t.Output()}
			inspected := 0
			shop.inspect = func(s step) {
				inspected++
				twin := direct{t, servers.Primary.DSN(shop.twinDatabase)}
				direct{t, servers.Primary.DSN(shop.shopDatabase)}.wantLike(twin, s.shards)
				direct{t, servers.Server.DSN(shop.shopDatabase)}.wantLike(twin, s.shards)
				if s.shards == 0 {
					return
				}
				if err := shop.commands("verify orders")(t.Context()); err != nil { // which has the lookup
					t.Error(err)
				}
			}
			if err := shop.run(t.Context()); err != nil {
				t.Fatal(err)
			}
			if inspected != len(shop.steps()) {
				t.Errorf("%d steps were inspected", inspected)
			}
			// The files made the columns, indexes and constraints, and the shop leaves with exactly those.
			for _, table := range family {
				got := direct{t, servers.Primary.DSN(shop.shopDatabase)}.definition(table)
				if want := (direct{t, servers.Primary.DSN(shop.twinDatabase)}).definition(table); !slices.Equal(got, want) {
					t.Errorf("the shop leaves with\n%s\nand the twin has\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
				}
			}
		})
	}
}

// direct is a database without the plugin. It never ends the test, as it is used from the tour's goroutine.
type direct struct {
	t   *testing.T
	dsn string
}

// rows returns each row of a query as text.
func (d direct) rows(query string, args ...any) (printed []string) {
	db, err := sql.Open("mysql", d.dsn)
	if err != nil {
		d.t.Error(err)
		return nil
	}
	defer db.Close()
	_, rows, err := sqlrows.All(d.t.Context(), db, query, args...)
	if err != nil {
		d.t.Errorf("%s: %v", query, err)
	}
	for _, row := range rows {
		fields := make([]string, len(row))
		for i, value := range row {
			if text, ok := value.([]byte); ok {
				value = string(text)
			}
			fields[i] = fmt.Sprint(value)
		}
		printed = append(printed, strings.Join(fields, "|"))
	}
	return printed
}

// wantLike checks that the family's physical tables hold the twin's rows, each tenant's in one shard, under the twin's foreign keys.
func (d direct) wantLike(twin direct, shards int) {
	const actions = "SELECT delete_rule FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE() AND table_name = ? ORDER BY 1"
	shardOf := map[string]int{}
	for _, table := range family {
		physical := []string{table}
		if shards > 0 {
			physical = d.rows("SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name REGEXP ? ORDER BY 1",
				"^"+table+"_(g[0-9]+_)?[0-9]+$")
		}
		if len(physical) != max(shards, 1) {
			d.t.Errorf("%s is in %v, want %d shards", table, physical, shards)
		}
		var got []string
		for shard, name := range physical {
			got = append(got, d.rows("SELECT * FROM "+name)...)
			for _, tenant := range d.rows("SELECT DISTINCT LOWER(tenant_id) FROM " + name) {
				if other, seen := shardOf[tenant]; seen && other != shard {
					d.t.Errorf("tenant %s is in shard %d, and in %s", tenant, other, name)
				}
				shardOf[tenant] = shard
			}
			if got, want := d.rows(actions, name), twin.rows(actions, table); !slices.Equal(got, want) {
				d.t.Errorf("the foreign keys of %s do %v on delete, and the twin's %v", name, got, want)
			}
		}
		want := twin.rows("SELECT * FROM " + table)
		slices.Sort(got)
		slices.Sort(want)
		if len(want) == 0 || !slices.Equal(got, want) {
			d.t.Errorf("%s has %d rows and the twin %d; only it has %v, and only the twin %v", table, len(got), len(want), without(got, want), without(want, got))
		}
	}
}

func without(rows, others []string) []string {
	return slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return slices.Contains(others, row) })
}

// incidental matches what two alike tables may differ in: the counter, and a character set that the collation implies.
var incidental = regexp.MustCompile(` AUTO_INCREMENT=\d+| CHARACTER SET \w+|,$`)

// definition returns the sorted lines of SHOW CREATE TABLE.
func (d direct) definition(table string) (lines []string) {
	for _, row := range d.rows("SHOW CREATE TABLE " + table) {
		for _, line := range strings.Split(row, "\n") {
			lines = append(lines, incidental.ReplaceAllString(line, ""))
		}
	}
	slices.Sort(lines)
	return lines
}
