package exact_test

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/exact"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

const neutral = testdb.EdgeOptions + "&parseTime=false&charset=binary"

var setups = []string{
	testdb.NewYork + "&charset=latin1&loc=America%2FNew_York&timeTruncate=1s&tinyInt1IsBool=true",
	testdb.NewYork + "&charset=utf8&interpolateParams=true&sql_mode=%27ANSI,TRADITIONAL%27",
	"&sql_mode=%27NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH%27",
	"&charset=gbk&character_set_results=big5&parseTime=false",
	neutral + "&interpolateParams=true",
	neutral,
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func open(t *testing.T, dsn string) *sql.DB {
	db := must(sql.Open("mysql", dsn))(t)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// roundTrips copies each of an edge's values under every set-up, and finds it again.
func roundTrips(t *testing.T, d *testdb.Database, pools []*sql.DB, edge testdb.Edge) {
	direct, index := pools[len(setups)], ""
	if edge.Indexed {
		index = ", UNIQUE (v)"
	}
	must(direct.Exec("DROP TABLE IF EXISTS source"))(t)
	must(direct.Exec("CREATE TABLE source (id INT PRIMARY KEY, copied " + edge.Type + ", v " + edge.Type + index + ")"))(t)
	values := append([]string{"NULL"}, edge.Values...)
	for id, value := range values {
		must(direct.Exec(fmt.Sprintf("INSERT INTO source (id, v) VALUES (%d, %s)", id, value)))(t)
	}
	var columnType, collation string
	must(0, direct.QueryRow("SELECT column_type, IFNULL(collation_name, '') FROM information_schema.columns "+
		"WHERE table_schema = DATABASE() AND table_name = 'source' AND column_name = 'v'").Scan(&columnType, &collation))(t)
	for i, setup := range setups {
		db, session := pools[i], exact.Session{MariaDB: d.Kind == devserver.MariaDB, Neutral: strings.HasPrefix(setup, neutral)}
		column := session.Column(columnType, collation)
		for id, literal := range values {
			var read driver.Value
			must(0, db.QueryRow("SELECT "+column.Read("v")+" FROM source WHERE id = ?", id).Scan((*any)(&read)))(t)
			value := must(column.Carry(read))(t)
			write := exact.Write(value)
			must(db.Exec(session.Verbatim("INSERT INTO source (id, copied) VALUES (-1, "+write.SQL+")"), write.Arguments()...))(t)
			var got, want string
			must(0, direct.QueryRow("SELECT "+edge.Fingerprint(d.Kind, "a.copied")+", "+edge.Fingerprint(d.Kind, "b.v")+
				" FROM source a, source b WHERE a.id = -1 AND b.id = ?", id).Scan(&got, &want))(t)
			if must(direct.Exec("DELETE FROM source WHERE id = -1"))(t); got != want {
				t.Errorf("%.200s with %s: stored %.300s, want %.300s", literal, setup, got, want)
			}
			if edge.Indexed && value != nil {
				wantFound(t, db, exact.Compare("v", exact.Same, value), 1, "by "+literal+" with "+setup)
			}
		}
		if !edge.Indexed {
			continue
		}
		for place := range edge.Values {
			var read driver.Value
			must(0, db.QueryRow("SELECT "+column.Ordered().Read("v")+" FROM source WHERE v IS NOT NULL ORDER BY v LIMIT ?, 1", place).Scan((*any)(&read)))(t)
			value, what := must(column.Ordered().Carry(read))(t), fmt.Sprint("value ", place, " with ", setup)
			wantFound(t, db, exact.Compare("v", exact.Less, value), place, "before "+what)
			wantFound(t, db, exact.Compare("v", exact.Greater, value), len(edge.Values)-place-1, "after "+what)
		}
	}
}

func wantFound(t *testing.T, db *sql.DB, condition exact.Expr, want int, what string) {
	t.Helper()
	for _, hint := range []string{"FORCE INDEX (v)", "IGNORE INDEX (v)"} {
		count := 0
		must(0, db.QueryRow("SELECT COUNT(*) FROM source "+hint+" WHERE "+condition.SQL, condition.Arguments()...).Scan(&count))(t)
		if count != want {
			t.Errorf("%s: found %d rows %s, want %d", hint, count, what, want)
		}
	}
}

func pools(t *testing.T, d *testdb.Database) (pools []*sql.DB) {
	d.LoadNewYork(t)
	for _, setup := range append(setups[:len(setups):len(setups)], testdb.EdgeOptions) {
		pools = append(pools, open(t, d.DSN+setup))
	}
	return pools
}

func TestEdgeValuesTravelUnchanged(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		pools := pools(t, d)
		for _, edge := range testdb.Edges(d.Kind) {
			t.Run(edge.Type, func(t *testing.T) { roundTrips(t, d, pools, edge) })
		}
	})
}

func TestDoublesInDocumentsTravelUnchanged(t *testing.T) {
	d, random := testdb.New(t, devserver.MySQL), rand.New(rand.NewPCG(1, 2))
	var doubles []string
	for range 500 {
		short := fmt.Sprintf("%de%d", random.Int64N(1<<random.IntN(54)), random.IntN(60)-30)
		doubles = append(doubles, short, strconv.FormatFloat(math.Float64frombits(random.Uint64N(0x7ff<<52)), 'e', -1, 64))
	}
	roundTrips(t, d, pools(t, d), testdb.Edge{Type: "JSON", Values: []string{"JSON_ARRAY(" + strings.Join(doubles, ",") + ")"}})
}

func TestMalformedDataIsRefused(t *testing.T) {
	for columnType, inputs := range map[string][]string{
		"json":      {"", "!", "{}", `{}[1`, `{"members":{"2":"DATE"}}{"a":1}`, `{"root":"DATE"}[]`, `{"root":"OPAQUE"}"base64:type245:AA=="`},
		"timestamp": {"", "1", "1x", "11.x", "1-5", "199999999999999999999"},
		"int":       {"", "1.5"},
	} {
		for _, data := range inputs {
			if value, err := (exact.Session{}).Column(columnType, "").Carry([]byte(data)); err == nil {
				t.Errorf("%s %q gave %v", columnType, data, value)
			}
		}
	}
}
