package service_test

import (
	"database/sql"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"gorm.io/driver/mysql"

	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/shardwire"
)

func TestProvidersLeaveNothingRunning(t *testing.T) {
	type Note struct{ ID, Size int64 }
	eachDatabase(t, 2, func(t *testing.T, d database) {
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		direct, table := d.shardOf("notes", 1)
		check(direct.Ping())
		defer goleak.VerifyNone(t, goleak.IgnoreCurrent())

		_, _, err := shardwire.NewDB(mysql.Open(d.dsn), nil, shard.New(shard.Config{Tables: []shard.Table{{Model: &Note{}}}}))
		if err == nil || !strings.Contains(err.Error(), "Shards") {
			t.Errorf("with no shards: got %v", err)
		}

		pool, err := sql.Open("mysql", d.dsn)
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
		check(direct.QueryRow("SELECT id FROM " + table).Scan(new(int64)))
	})
}
