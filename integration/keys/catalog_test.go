package keys_test

import (
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

func TestTheStoredFormOfAKeyThatIgnoresCase(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		migrated(t, d.DSN, byTenant(&Order{}))
		const row = "SELECT CONCAT_WS(' ', name, format, state, layout) FROM "
		equal(t, "the entry", list(t, d.Direct, row+"gormshard_layouts"), `[orders 2 ready {"key":"tenant_id","text_key":true,"rule":"fold",`+
			`"slots":1024,"shards":4,"generation":1,"on":["main"],"id":"id","plain_ids":false,"floor":0}]`)
		equal(t, "the stub", list(t, d.Direct, row+"gormshard_catalog"), `[orders 1 ready {"key":"tenant_id","text_key":true,"rule":"crc32",`+
			`"slots":1024,"shards":4,"generation":1,"on":[" needs a newer gormshard"],"id":"id","plain_ids":false,"floor":0}]`)
	})
}

func TestADamagedEntryStopsOnlyItsTable(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		tables := []shard.Table{byTenant(&Order{}), byTenant(&Badge{})}
		migrated(t, d.DSN, tables...)
		run(t, d.Direct, "CREATE TABLE backup LIKE gormshard_layouts", "INSERT INTO backup SELECT * FROM gormshard_layouts")
		a := admin(t, d)
		for damage, want := range map[string]string{
			"DELETE FROM gormshard_layouts":                                                      "lacks its row",
			"DROP TABLE gormshard_layouts":                                                       "lacks its row",
			"ALTER TABLE gormshard_layouts DROP state":                                           "restore that table's columns",
			"UPDATE gormshard_layouts SET format = 3":                                            "upgrade",
			"UPDATE gormshard_layouts SET state = 'moving', layout = 'null'":                     "damaged",
			"UPDATE gormshard_layouts SET layout = REPLACE(layout, 'fold', 'crc32')":             "damaged",
			`UPDATE gormshard_layouts SET layout = REPLACE(layout, '"shards":4', '"shards":2')`:  "disagree",
			`UPDATE gormshard_layouts SET layout = REPLACE(layout, '"key"', '"later":1, "key"')`: "upgrade",
		} {
			run(t, d.Direct, damage)
			db, err := tryStart(t, d.DSN, shard.Config{Tables: tables})
			if err == nil {
				err = db.Create(&Order{TenantID: "acme"}).Error
			}
			wantError(t, err, nil, "orders", "gormshard_layouts", want)
			_, err = a.Split(t.Context(), "orders", split.Options{Shards: 2})
			wantError(t, err, nil, want)
			_, err = a.Verify(t.Context(), "badges", split.Options{})
			check(t, err)
			check(t, start(t, d.DSN, tables[1]).Create(&Badge{TenantID: "acme"}).Error)
			run(t, d.Direct, "DROP TABLE IF EXISTS gormshard_layouts", "CREATE TABLE gormshard_layouts LIKE backup", "INSERT INTO gormshard_layouts SELECT * FROM backup")
		}
		check(t, start(t, d.DSN, tables...).Create(&Order{TenantID: "acme"}).Error)
		equal(t, "stored rows", placedRows(t, d.Direct, "orders_", shards), 1)
	})
}

func TestAnEntryIsNotStoredWithoutItsStub(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		migrated(t, d.DSN, byTenant(&Badge{}))
		db := start(t, d.DSN, byTenant(&Order{}))
		run(t, d.Direct, "ALTER TABLE gormshard_catalog ADD CONSTRAINT jam CHECK (name <> 'orders' OR state <> 'ready')")
		wantError(t, db.AutoMigrate(&Order{}), nil, "orders")
		const states = "SELECT CONCAT_WS(' ', c.state, l.state) FROM gormshard_catalog c JOIN gormshard_layouts l USING (name)"
		equal(t, "the states", list(t, d.Direct, states), "[creating creating]")
		run(t, d.Direct, "ALTER TABLE gormshard_catalog DROP CONSTRAINT jam")
		check(t, db.AutoMigrate(&Order{}))
		equal(t, "the states", list(t, d.Direct, states), "[ready ready]")
	})
}
