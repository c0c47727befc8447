package split_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

func TestTheDSNCannotChangeAValue(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		run(t, d.Direct, "CREATE TABLE items (id BIGINT PRIMARY KEY, flag TINYINT(1), at DATETIME(3), name VARCHAR(9))",
			"INSERT INTO items VALUES (1, 5, '2024-03-10 02:30:00.5', '😀'), (2, -1, '0001-01-01', 'é')")
		options := "&tinyInt1IsBool=true&timeTruncate=1s&loc=America%2FNew_York&charset=utf8&columnsWithAlias=true&clientFoundRows=true&compress=true&autocommit=0"
		splitItems(t, open(t, &testdb.Database{DSN: d.DSN + options}, nil), split.Options{Shards: 2})
		wantSameRows(t, d, "id")
		wantValue(t, d.Direct, "SELECT GROUP_CONCAT(flag ORDER BY id) FROM "+bothShards, "5,-1")
	})
}

func TestACompressedTransactionIsReadInUTC(t *testing.T) {
	program := testdb.Build(t, "cmd/shardctl")
	t.Setenv("TZ", "Asia/Tokyo")
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		writer := session(t, d)
		run(t, writer, "CREATE TABLE items (k INT, at TIMESTAMP(3) NOT NULL DEFAULT '2001-01-01', v TEXT, PRIMARY KEY (k, at))", "CREATE TABLE other (doc JSON)",
			"INSERT INTO items VALUES (1, '2024-01-01 01:02:03.5', ''), (2, '2024-06-01', '')")
		if d.Kind == devserver.MySQL {
			run(t, writer, "SET binlog_transaction_compression = ON")
		}
		admin := open(t, d, nil)
		// The comparison after a postponed split would mend what the binlog has missed, and say so.
		output := shell{t, program, d.DSN}.whilePostponed(func(string) {
			run(t, writer, "BEGIN", "UPDATE items SET v = REPEAT('x', 5000)", "INSERT INTO other VALUES ('[1]')",
				"INSERT INTO items VALUES (3, '2024-02-02', REPEAT('y', 5000))", "DELETE FROM items WHERE k = 2", "COMMIT")
			must(t, admin.CutOver(t.Context(), "items"))
		}, "split", "items", "--shards=2", "--key=k", "--yes", "--postpone")
		if strings.Contains(output, "differ") {
			t.Errorf("shardctl said:\n%s", output)
		}
		wantSameRows(t, d, "k")
	})
}

// account returns d as seen by a new account with the documented privileges.
func account(t testing.TB, d *testdb.Database, limits string, also ...*testdb.Database) (limited []*testdb.Database) {
	t.Helper()
	user := d.Name + "@'%'"
	accounts := user + ", " + d.Name + "@localhost"
	run(t, d.Direct, "CREATE USER "+accounts+" "+limits, "GRANT REPLICATION CLIENT, REPLICATION SLAVE, PROCESS ON *.* TO "+accounts)
	t.Cleanup(func() { run(t, d.Direct, "DROP USER "+accounts) })
	for _, database := range append([]*testdb.Database{d}, also...) {
		run(t, d.Direct, "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, TRIGGER, SHOW VIEW ON "+database.Name+".* TO "+accounts)
		login, err := mysql.ParseDSN(database.DSN)
		must(t, err)
		login.User, login.Passwd = d.Name, ""
		limited = append(limited, &testdb.Database{DSN: login.FormatDSN()})
	}
	return limited
}

func TestAnAccountWithFewConnectionsSuffices(t *testing.T) {
	for _, c := range []struct{ limit, servers int }{{10, 1}, {10, 2}, {4, 1}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				seed(t, d, 3000, "UNIQUE KEY (email)")
				second := testdb.New(t, d.Kind)
				limited := account(t, d, fmt.Sprint("WITH MAX_USER_CONNECTIONS ", c.limit), second)
				servers, on := map[string]string{}, []string{"main"}
				if c.servers == 2 {
					servers["second"], on = limited[1].DSN, append(on, "second")
				}
				admin := open(t, limited[0], servers)
				for round, shards := range []int{16, 8} {
					source := []string{"items", "items_00"}[round]
					write := func(p split.Progress) {
						if p.Step == "copy" || p.Step == "intent" {
							run(t, d.Direct, "UPDATE "+source+" SET version = version + 1")
						}
					}
					splitItems(t, admin, split.Options{Shards: shards, On: on, Workers: 16, Progress: write})
				}
				verdict, err := admin.Verify(t.Context(), "items", split.Options{Workers: 16})
				if must(t, err); verdict.Rows != 3000 || len(verdict.Problems) > 0 {
					t.Errorf("verify found %+v", verdict)
				}
				wantValue(t, d.Direct, "SELECT version FROM items_g2_0 WHERE id = 16", valueOf(t, d.Direct, "SELECT version FROM items_00_retired WHERE id = 16"))
			})
		})
	}
}

func TestTooFewConnectionsAreRefused(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 3)
		_, err := open(t, account(t, d, "WITH MAX_USER_CONNECTIONS 3")[0], nil).Split(t.Context(), "items", split.Options{Shards: 2})
		wantRefusal(t, d, err, "raise its MAX_USER_CONNECTIONS")
	})
}

// globally sets a global variable until the test ends.
func globally(t testing.TB, d *testdb.Database, name, value string) {
	t.Helper()
	run(t, d.Direct, "SET GLOBAL "+name+" = "+value)
	t.Cleanup(func() { run(t, d.Direct, "SET GLOBAL "+name+" = DEFAULT") })
}

// TestGlobalSettings shares one server of each kind among the tests that change it.
func TestGlobalSettings(t *testing.T) {
	t.Parallel()
	eachKind(t, func(t *testing.T, kind devserver.Kind) {
		server := testdb.Own(t, kind)
		tests := map[string]func(*testing.T, *testdb.Database, *testdb.Database){
			"timestamps": implicitTimestampDefaults, "chained transactions": chainedTransactions, "statement binlog": statementBinlog,
			"packets": smallerPackets,
		}
		if kind == devserver.MySQL {
			tests["tablespace"], tests["hidden primary key"] = tablespace, hiddenPrimaryKey
		} else {
			tests["old storage formats"] = oldStorageFormats
		}
		for name, test := range tests {
			t.Run(name, func(t *testing.T) { test(t, testdb.NewOn(t, server), testdb.NewOn(t, server)) })
		}
	})
}

func implicitTimestampDefaults(t *testing.T, d, _ *testdb.Database) {
	run(t, session(t, d), "SET explicit_defaults_for_timestamp = ON",
		"CREATE TABLE items (id BIGINT PRIMARY KEY, at TIMESTAMP NOT NULL UNIQUE, later TIMESTAMP NOT NULL, v INT)",
		"INSERT INTO items VALUES (1, '2020-01-01', '2020-01-02', 0), (2, '2021-01-01', '2021-01-02', 0)")
	globally(t, d, "explicit_defaults_for_timestamp", "OFF")
	splitItems(t, open(t, d, nil), split.Options{Shards: 2})
	run(t, d.Direct, "UPDATE items_retired SET v = 1", "UPDATE items_0 SET v = 1", "UPDATE items_1 SET v = 1")
	wantSameRows(t, d, "id")
	wantValue(t, d.Direct, "SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = DATABASE() AND data_type = 'timestamp' "+
		"AND table_name RLIKE '^(items|gormshard_unique)' AND (column_default IS NOT NULL OR extra <> '')", "0")
}

func chainedTransactions(t *testing.T, d, second *testdb.Database) {
	seed(t, d, 50, "UNIQUE KEY (email)")
	for name, value := range map[string]string{"completion_type": "CHAIN", "autocommit": "0", "sql_select_limit": "1"} {
		globally(t, d, name, value)
	}
	admin := open(t, d, map[string]string{"second": second.DSN})
	for _, shards := range []int{2, 4} {
		splitItems(t, admin, split.Options{Shards: shards, On: []string{"main", "second"}, CutOverTimeout: time.Second})
	}
	verdict, err := admin.Verify(t.Context(), "items", split.Options{})
	if must(t, err); verdict.Rows != 50 || len(verdict.Problems) > 0 {
		t.Errorf("verify found %+v", verdict)
	}
}

func statementBinlog(t *testing.T, d, second *testdb.Database) {
	seed(t, d, 2000, "UNIQUE KEY (email)")
	run(t, d.Direct, "SET GLOBAL binlog_format = STATEMENT")
	t.Cleanup(func() { run(t, d.Direct, "SET GLOBAL binlog_format = ROW") })
	admin, options := open(t, d, map[string]string{"second": second.DSN}), split.Options{Shards: 2, On: []string{"main", "second"}}
	_, err := admin.Split(t.Context(), "items", options)
	wantRefusal(t, d, err, "use --offline")
	run(t, d.Direct, advisedSQL(t, err.Error()))
	_, err = admin.Split(t.Context(), "items", split.Options{Shards: 2, DryRun: true})
	must(t, err)

	run(t, d.Direct, "SET GLOBAL binlog_format = STATEMENT")
	options.Offline = true
	splitItems(t, admin, options)
	wantValue(t, second.Direct, "SELECT COUNT(*) FROM items_1", "1000")

	db := application(t, d, map[string]*sql.DB{"second": second.Open(t)}, shard.Table{Model: &Account{}, Shards: 2, On: options.On})
	must(t, db.AutoMigrate(&Account{}))
	must(t, db.Create([]Account{{Email: "a"}, {Email: "b"}}).Error)
	wantError(t, db.Create(&Account{Email: "a"}).Error, "1062")
	wantValue(t, second.Direct, "SELECT COUNT(*) FROM accounts_1", "1")
}

func smallerPackets(t *testing.T, d, _ *testdb.Database) {
	source := testdb.New(t, d.Kind)
	run(t, source.Direct, "CREATE TABLE items (id BIGINT PRIMARY KEY, body LONGBLOB)", "INSERT INTO items VALUES (1, REPEAT('x', 3 << 20))")
	globally(t, d, "max_allowed_packet", "2097152")
	options := split.Options{Shards: 1, On: []string{"second"}}
	_, err := open(t, source, map[string]string{"second": d.DSN}).Split(t.Context(), "items", options)
	wantRefusal(t, source, err, "body of items has a value that server second would not take")
	run(t, d.Direct, advisedSQL(t, err.Error()))
	splitItems(t, open(t, source, map[string]string{"second": d.DSN}), options)
	wantValue(t, d.Open(t), "SELECT LENGTH(body) FROM items_0", fmt.Sprint(3<<20))
}

func tablespace(t *testing.T, d, _ *testdb.Database) {
	run(t, d.Direct, "CREATE TABLESPACE `it's`", "CREATE TABLE items ("+itemColumns+") TABLESPACE `it's` COMMENT ' AUTO_INCREMENT=5'",
		"INSERT INTO items VALUES (1, 0, 'a', 0, 0), (2, 0, 'b', 0, 0), (100, 0, 'c', 0, 0)", "DELETE FROM items WHERE id = 100")

	// Another server has no such tablespace.
	elsewhere := testdb.New(t, d.Kind)
	admin := open(t, d, map[string]string{"second": elsewhere.DSN})
	_, err := admin.Split(t.Context(), "items", split.Options{Shards: 2, On: []string{"main", "second"}})
	wantRefusal(t, d, err, "create items_1 on second", "the split is undone")

	insert := at("copy", func() {
		run(t, d.Direct, "INSERT INTO items VALUES (NULL, 0, 'd', 0, 0)", "DELETE FROM items WHERE email = 'd'")
	})
	splitItems(t, admin, split.Options{Shards: 2, Progress: insert})
	fresh := Item{Email: "fresh"}
	must(t, application(t, d, nil, shard.Table{Model: &Item{}, Shards: 2}).Create(&fresh).Error)
	if fresh.ID <= 101 {
		t.Errorf("the ID %d may have been issued before", fresh.ID)
	}
}

// Reading has no ID.
type Reading struct {
	Sensor int64
	Value  int64
}

func (Reading) TableName() string { return "items" }

func hiddenPrimaryKey(t *testing.T, d, fresh *testdb.Database) {
	globally(t, d, "sql_generate_invisible_primary_key", "ON")
	model := shard.Table{Model: &Reading{}, Shards: 2, Key: "sensor"}
	run(t, d.Open(t), "CREATE TABLE items (sensor BIGINT, value BIGINT)", "INSERT INTO items VALUES (1, 1), (1, 1), (2, 5), (4, 7)")
	globally(t, d, "show_gipk_in_create_table_and_information_schema", "OFF")
	admin := open(t, d, nil)
	_, err := admin.Split(t.Context(), "items", split.Options{Shards: 2})
	wantError(t, err, "my_row_id", "--key")
	splitItems(t, admin, split.Options{Shards: 2, Key: "sensor", Progress: at("intent", func() { run(t, d.Direct, "DELETE FROM items WHERE sensor = 4") })})
	run(t, d.Direct, "SET GLOBAL show_gipk_in_create_table_and_information_schema = ON")

	db := application(t, d, nil, model)
	must(t, db.AutoMigrate(&Reading{}))
	must(t, db.Create([]Reading{{1, 1}, {2, 5}, {3, 9}}).Error)
	wantSound(t, admin, "items")
	_, err = admin.Split(t.Context(), "items", split.Options{Shards: 3})
	wantError(t, err, "choose a multiple of 2")
	splitItems(t, admin, split.Options{Shards: 4})
	var all []Reading
	if must(t, db.Order("sensor").Find(&all).Error); fmt.Sprint(all) != "[{1 1} {1 1} {1 1} {2 5} {2 5} {3 9}]" {
		t.Errorf("the rows are %v", all)
	}

	db = application(t, fresh, nil, model)
	must(t, db.AutoMigrate(&Reading{}))
	must(t, db.Create([]Reading{{1, 1}, {2, 5}}).Error)
	wantSound(t, open(t, fresh, nil), "items")
}

func oldStorageFormats(t *testing.T, d, _ *testdb.Database) {
	admin := open(t, d, nil)
	create := func(column string) {
		run(t, d.Direct, "DROP TABLE IF EXISTS items", "SET GLOBAL mysql56_temporal_format = OFF",
			"CREATE TABLE items (id BIGINT PRIMARY KEY, whole DATETIME, c "+column+")", "SET GLOBAL mysql56_temporal_format = ON",
			"INSERT INTO items VALUES (1, '2024-01-02', '2024-01-02 03:04:05.678'), (2, NULL, NULL)")
	}
	for _, column := range []string{"VARCHAR(100) COMPRESSED", "TEXT COMPRESSED", "TIME(2)", "DATETIME(3)"} {
		create(column)
		_, err := admin.Split(t.Context(), "items", split.Options{Shards: 2})
		wantRefusal(t, d, err, "c of items", "cannot be read from the binlog")
		if column == "DATETIME(3)" {
			run(t, d.Direct, advisedSQL(t, err.Error()))
			_, err = admin.Split(t.Context(), "items", split.Options{Shards: 2, DryRun: true})
			must(t, err)
		}
	}
	create("DATETIME(3), z TEXT COMPRESSED INVISIBLE")
	run(t, d.Direct, "CREATE TABLE other (id BIGINT PRIMARY KEY, z TEXT COMPRESSED)")
	splitItems(t, admin, split.Options{Shards: 2, Offline: true})
	wantSameRows(t, d, "id")

	// Such a column in another table is no obstacle.
	run(t, d.Direct, "CREATE TABLE notes (id BIGINT PRIMARY KEY)")
	_, err := admin.Split(t.Context(), "notes", split.Options{Shards: 2, Progress: at("intent", func() {
		run(t, d.Direct, "INSERT INTO other VALUES (1, REPEAT('x', 500))", "INSERT INTO notes VALUES (1)")
	})})
	must(t, err)
	wantValue(t, d.Direct, "SELECT COUNT(*) FROM notes_1", "1")
}
