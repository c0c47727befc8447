package testdb

import (
	"database/sql"
	"math/rand/v2"
	"testing"
	"time"
	_ "time/tzdata" // the machine may have no zones
)

// settings lists, for each thing that programs set differently, the DSN options to draw from.
var settings = [][]string{
	{"", "&interpolateParams=true"},
	{"", "&parseTime=false", "&loc=America%2FNew_York", "&loc=Asia%2FTokyo&timeTruncate=1s"},
	{"&tinyInt1IsBool=false", "&tinyInt1IsBool=true"},
	{"", "&charset=utf8", "&charset=latin1", "&collation=utf8mb4_bin"},
	{"", NewYork, NewYork, "&time_zone=%27%2B05%3A45%27"},
	{"", "", "&sql_mode=%27%27", "&sql_mode=%27TRADITIONAL%27", "&sql_mode=%27ANSI_QUOTES,PIPES_AS_CONCAT,STRICT_ALL_TABLES,ALLOW_INVALID_DATES%27"},
}

// DrawOptions returns DSN options for the driver, the connection's character
// set, the time zone and sql_mode. They may need LoadNewYork.
func DrawOptions(random *rand.Rand) (options string) {
	for _, choices := range settings {
		options += choices[random.IntN(len(choices))]
	}
	return options
}

// NewYork is the DSN option for a session whose clocks change twice a year. It needs LoadNewYork.
const NewYork = "&time_zone=%27America%2FNew_York%27"

// LoadNewYork teaches d's server the zone America/New_York, unless it knows it. A new server knows no zones.
func (d *Database) LoadNewYork(tb testing.TB) {
	tb.Helper()
	const name = "America/New_York"
	check := func(err error) {
		if err != nil {
			tb.Fatalf("load %s: %v", name, err)
		}
	}
	zone, err := time.LoadLocation(name)
	check(err)
	conn, err := d.Direct.Conn(tb.Context())
	check(err)
	defer conn.Close()
	exec := func(statement string, args ...any) sql.Result {
		result, err := conn.ExecContext(tb.Context(), statement, args...)
		check(err)
		return result
	}
	exec("DO GET_LOCK('gormshard time zones', 60)") // other packages' tests share the server
	defer exec("DO RELEASE_LOCK('gormshard time zones')")
	known := false
	check(conn.QueryRowContext(tb.Context(), "SELECT COUNT(*) FROM mysql.time_zone_name WHERE Name = ?", name).Scan(&known))
	if known {
		return
	}
	id, err := exec("INSERT INTO mysql.time_zone (Use_leap_seconds) VALUES ('N')").LastInsertId()
	check(err)
	exec("INSERT INTO mysql.time_zone_transition_type VALUES (?, 0, -18000, 0, 'EST'), (?, 1, -14400, 1, 'EDT')", id, id)
	for _, at := time.Unix(0, 0).In(zone).ZoneBounds(); at.Year() < 2038; _, at = at.ZoneBounds() {
		exec("INSERT INTO mysql.time_zone_transition VALUES (?, ?, ?)", id, at.Unix(), at.IsDST())
	}
	exec("INSERT INTO mysql.time_zone_name VALUES (?, ?)", name, id)
}
