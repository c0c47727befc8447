package service_test

import (
	"database/sql"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"gorm.io/driver/mysql"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/shardwire"
)

func TestProvidersLeaveNothingRunning(t *testing.T) {
	type Note struct{ ID, Size int64 }
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		check(d.Direct.Ping())
		defer goleak.VerifyNone(t, goleak.IgnoreCurrent())

		_, _, err := shardwire.NewDB(mysql.Open(d.DSN), nil, shard.New(shard.Config{Tables: []shard.Table{{Model: &Note{}}}}))
		if err == nil || !strings.Contains(err.Error(), "Shards") {
			t.Errorf("with no shards: got %v", err)
		}

		pool, err := sql.Open("mysql", d.DSN)
		check(err)
		ids, closeIDs, err := shardwire.NewCounter(pool)
		check(err)
		defer closeIDs()
		plugin := shard.New(shard.Config{IDs: ids, Tables: []shard.Table{{Model: &Note{}, Shards: 2}}})
		db, closeDB, err := shardwire.NewDB(mysql.New(mysql.Config{Conn: pool}), nil, plugin)
		check(err)
		defer closeDB()
		check(db.AutoMigrate(&Note{}))
		check(db.Create(&Note{}).Error)
		check(d.Direct.QueryRow("SELECT id FROM notes_1").Scan(new(int64)))
	})
}
