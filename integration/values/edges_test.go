package values_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/repo"
)

const edgesPerSetup = 8

var seed = flag.Uint64("seed", 1, "draws the set-up that each column type is tried in")

func TestEdgeValuesTakeEveryPath(t *testing.T) {
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(*seed, 0))
			edges := testdb.Edges(kind)
			random.Shuffle(len(edges), func(i, j int) { edges[i], edges[j] = edges[j], edges[i] })
			twoServers := *seed%2 == 0
			for group := range slices.Chunk(edges, edgesPerSetup) {
				twoServers = !twoServers
				tryEdges(t, kind, testdb.DrawOptions(random), twoServers, group)
			}
		})
	}
}

// A trial is twins whose tables have a column of one type.
type trial struct {
	twins
	testdb.Edge
	fingerprint string
	hasLookup   bool
}

func (r trial) is(typeName string) bool { return strings.HasPrefix(r.Type, typeName) }

func tryEdges(t *testing.T, kind devserver.Kind, options string, twoServers bool, edges []testdb.Edge) {
	var w *twins // made at first need, as -run may leave out the whole group
	for _, edge := range edges {
		t.Run(edge.Type, func(inner *testing.T) {
			if inner.Logf("options %s; two servers: %t", options, twoServers); w == nil {
				w = new(newTwins(t, kind, options, twoServers))
				w.alter("sources", "ADD v INT")
				w.alter("copies", "ADD v INT, ADD as_text VARCHAR(100) CHARACTER SET utf8mb4, ADD as_number DOUBLE")
			}
			// In its own temporary tables too, MySQL zeroes a date that the session's sql_mode rejects.
			if w.T = inner; edge.Type == "DATE NULL" && !strings.Contains(options, "ALLOW_INVALID_DATES") {
				tryEdges(inner, kind, options+"&sql_mode=%27ALLOW_INVALID_DATES%27", twoServers, []testdb.Edge{edge})
				return
			}
			tryEdge(*w, edge)
		})
	}
}

func tryEdge(w twins, edge testdb.Edge) {
	r := trial{twins: w, Edge: edge, fingerprint: edge.Fingerprint(w.kind, "v")}
	// These cannot have a global unique index. The last has a member that the server does not show.
	r.hasLookup = edge.Indexed && !slices.ContainsFunc([]string{"FLOAT", "DOUBLE", "BIT", "ENUM('z'"}, r.is)
	r.fill()
	r.merges()
	if edge.Indexed && !r.is("SET") {
		r.cursors()
	}
	if r.hasLookup {
		r.lookups()
	}
	r.selections()
	r.limits()
}

// fill gives sources each value in two shards. Rows share IDs where the value is part of the key.
func (r trial) fill() {
	key, column, index := "id", r.Type, ""
	if r.Indexed {
		key, column, index = "id, v", strings.TrimSuffix(r.Type, " NULL")+" NOT NULL", ", ADD INDEX (v)"
	}
	if r.hasLookup {
		index = ", ADD UNIQUE (v)"
	}
	for _, s := range []side{r.plain, r.sharded} {
		r.check(s.db.Exec("DELETE FROM sources").Error)
		r.check(s.db.Exec("DELETE FROM copies").Error)
	}
	r.alter("sources", "DROP PRIMARY KEY, DROP v, ADD v "+column+", ADD PRIMARY KEY ("+key+")")
	r.alter("copies", "DROP v")
	r.migrate() // which drops the lookup
	r.alter("copies", "ADD v "+r.Type+index)
	for i, value := range r.Values {
		id := 1 + 2*i
		if r.Indexed {
			id = 1 + i%2
		}
		r.store("sources", id, 1+i, value)
		r.store("sources", id+1001, 101+i, value)
		r.store("copies", 2001+i, 1+i, value)
	}
	r.migrate()
}

func (r trial) merges() {
	v := "v"
	if strings.Contains(r.Type, "ZEROFILL") { // a merged number is shown without its padding
		v = "v+0"
	}
	if r.is("FLOAT") { // which only the binary protocol gives whole, and a merge may use it where one table does not
		v = "v*1e0"
	}
	r.query("SELECT n, "+v+" FROM sources WHERE n > ? ORDER BY n", 0)
	r.query("SELECT n, "+v+" FROM sources WHERE n > ? ORDER BY -n", 0) // an expression takes rows through a temporary table
	r.query("SELECT n FROM sources ORDER BY -n LIMIT 3")
	if r.Indexed {
		r.query("SELECT n FROM sources ORDER BY v, n")
		r.query("SELECT n FROM sources ORDER BY v DESC, -n LIMIT 5")
		r.query("SELECT COUNT(*) FROM sources WHERE n < 100 GROUP BY id, v")
	}
}

func (r trial) cursors() {
	copies, err := repo.New[Paged, int64](r.sharded.db)
	r.check(err)
	for _, order := range []string{"v", "v DESC"} {
		var got []string
		for cursor := ""; len(got) <= len(r.Values); {
			page, next, err := copies.Page(r.Context(), repo.Query{Order: order, PageSize: 1}, cursor)
			r.check(err)
			for _, row := range page {
				got = append(got, fmt.Sprintf("%q", []any{row.N}))
			}
			if cursor = next; next == "" {
				break
			}
		}
		r.wantSame("pages by "+order, got, lines(r.plain.direct[0].Query("SELECT n FROM copies ORDER BY "+order)))
	}
}

// wantCopies compares the rows, and checks that the lookup has an entry for each and no other.
func (r trial) wantCopies(after string) {
	r.Helper()
	if r.wantSameRows(after, "copies", "n, HEX(as_text), as_number, "+r.fingerprint); !r.hasLookup {
		return
	}
	var lookup string
	r.check(r.sharded.direct[0].QueryRow("SELECT table_name FROM information_schema.columns WHERE table_schema = DATABASE() AND column_name = 'gormshard_slot'").Scan(&lookup))
	entries := side{direct: r.sharded.direct[:1]}.stored(lookup, r.fingerprint)
	r.wantSame("entries after "+after, entries, r.plain.stored("copies WHERE v IS NOT NULL", r.fingerprint))
}

func (r trial) lookups() {
	r.wantCopies("the lookup was filled")
	for n := range r.Values {
		r.exec("UPDATE copies SET v = IF(n > 0, NULL, v) WHERE n = ?", 1+n)
		r.wantCopies("a value was set to NULL")
	}
}

func (r trial) selections() {
	r.exec("DELETE FROM copies")
	r.wantCopies("all were deleted")
	for n := range r.Values {
		r.exec("INSERT INTO copies (n, v) SELECT n, v FROM sources WHERE n = ?", 1+n)
		r.exec("INSERT INTO copies (n, v) SELECT n, v FROM sources WHERE n = ?", 101+n)
		if !strings.Contains(r.Type, "ZEROFILL") {
			r.exec("INSERT INTO copies (n, as_text) SELECT n, v FROM sources WHERE n = ?", 1+n)
		}
		// An ENUM or a SET is refused, with advice, and MariaDB has its own errors for types that are no number.
		if r.Indexed && !slices.ContainsFunc([]string{"ENUM", "SET", "UUID", "INET"}, r.is) {
			r.exec("INSERT INTO copies (n, as_number) SELECT n, v FROM sources WHERE n = ?", 1+n)
		}
	}
	r.wantCopies("INSERT .. SELECT")
	r.exec("DELETE FROM copies WHERE v IS NOT NULL ORDER BY n LIMIT 2")
	r.wantCopies("DELETE .. LIMIT")
}

func (r trial) limits() {
	order := "n"
	if r.Indexed {
		order = "v, n"
	}
	r.exec("UPDATE sources SET n = n + 1000 ORDER BY " + order + " LIMIT 3")
	for range r.Values {
		r.wantSameRows("a write with LIMIT", "sources", "id, n, "+r.fingerprint)
		r.exec("DELETE FROM sources ORDER BY " + order + " LIMIT 1")
		r.exec("DELETE FROM sources ORDER BY n DESC LIMIT 1")
	}
	r.wantSame("sources at the end", r.sharded.stored("sources", "n"), nil)
}
