package keys_test

import (
	"fmt"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/repo"
	"github.com/gormshard/gormshard/shard"
)

// A Note is keyed like an Order, and a Badge by the bytes of the same text.
type (
	Note struct {
		ID       int64
		TenantID string `gorm:"size:36"`
		Email    string `gorm:"size:36;uniqueIndex"`
	}
	Badge struct {
		ID       int64
		TenantID string `gorm:"type:varchar(36) COLLATE utf8mb4_bin"`
	}
)

// twins returns a sharded and a plain database with the same rows, apart from their IDs.
func twins(t *testing.T, d *testdb.Database, options string) (sharded, plain *gorm.DB) {
	sharded = migrated(t, d.DSN+options, byTenant(&Order{}), byTenant(&Note{}), byTenant(&Badge{}))
	plain = connect(t, testdb.New(t, d.Kind).DSN+options)
	check(t, plain.AutoMigrate(&Order{}, &Note{}, &Badge{}))
	for _, db := range []*gorm.DB{sharded, plain} {
		for i, tenant := range tenants {
			check(t, db.Create([]Order{{0, tenant, 1, i}, {0, strings.ToUpper(tenant), 2, 100 + i}}).Error)
			check(t, db.Create(&Note{0, strings.ToLower(tenant), fmt.Sprint(i, "@x")}).Error)
			check(t, db.Create(&Badge{0, tenant}).Error)
		}
	}
	return sharded, plain
}

func TestStatementsActAsOnOneTable(t *testing.T) {
	const totals = "SELECT total FROM orders WHERE "
	type statement struct {
		sql  string
		args []any
	}
	s := func(sql string, args ...any) statement { return statement{sql, args} }
	reads := []statement{
		s(totals+"tenant_id IN ? ORDER BY 1", []string{"ACME", "café", "a B"}),
		s(totals+"tenant_id IN ? ORDER BY 1", []string{"ACME", "CAFE", "a B"}),
		s(totals + "tenant_id = 7 ORDER BY 1"),
		s(totals + "tenant_id = BINARY 'Acme' ORDER BY 1"),
		s(totals + "BINARY tenant_id = 'ACME' ORDER BY 1"),
		s(totals + "tenant_id = 'ACME' COLLATE utf8mb4_bin ORDER BY 1"),
		s(totals + "tenant_id = 'north-wjnd_2' COLLATE utf8mb4_roman_ci ORDER BY 1"),
		s(totals + "tenant_id COLLATE utf8mb4_roman_ci = 'north-wjnd_2' ORDER BY 1"),
		s(totals + "tenant_id BETWEEN 'a' AND 'D' ORDER BY 1"),
		s(totals + "tenant_id LIKE '6ba7%' ORDER BY 1"),
		s("SELECT SUM(total) FROM orders GROUP BY tenant_id ORDER BY 1"),
		s("SELECT COUNT(DISTINCT tenant_id) FROM orders"),
		s("SELECT CONCAT(total, email) FROM orders JOIN notes USING (tenant_id) ORDER BY total"),
		s("SELECT CONCAT(total, email) FROM orders o JOIN notes n ON n.tenant_id = o.tenant_id WHERE o.tenant_id = ? ORDER BY total", "aCME"),
		s("SELECT total FROM orders o JOIN badges b ON b.tenant_id = o.tenant_id ORDER BY 1"),
		s("SELECT total FROM orders o JOIN badges b ON b.tenant_id = o.tenant_id WHERE b.tenant_id = 'Acme' ORDER BY 1"),
		s("SELECT tenant_id FROM notes WHERE email = '3@X'"),
	}
	for _, key := range append([]string{"café", "Straße", "strase", "ａｃｍｅ", "ac\x01me", "acme\x00", "acme\u200b", "acme\t", " acme"}, tenants...) {
		for _, spelled := range []any{key, strings.ToLower(key), strings.ToUpper(key) + "  ", []byte(key)} {
			reads = append(reads, s(totals+"tenant_id = ? ORDER BY 1", spelled))
		}
	}
	writes := []statement{
		s("UPDATE orders SET total = total + 1000 WHERE tenant_id = ?", "CAFÉ"),
		s("UPDATE orders SET tenant_id = ? WHERE tenant_id = ?", "aCMe", "acme"),
		s("UPDATE orders SET tenant_id = ? WHERE total = 5", "Strasse"),
		s("UPDATE orders SET tenant_id = ? WHERE tenant_id = ? AND number = 1", "Cafe", "café"),
		s("UPDATE notes SET tenant_id = ?, email = 'new@x' WHERE tenant_id = ?", "ACME", "Acme"),
		s("INSERT INTO orders (tenant_id, number, total) VALUES (?, 1, 0)", "A B"),
		s("INSERT IGNORE INTO orders (tenant_id, number, total) VALUES ('A B', 1, 0), ('A B', 3, 0)"),
		s("INSERT INTO orders (tenant_id, number, total) VALUES (?, 1, 7) ON DUPLICATE KEY UPDATE total = 77, tenant_id = VALUES(tenant_id)", "NORTH-wind_2"),
		s("REPLACE INTO orders (tenant_id, number, total) VALUES (?, 2, 88)", strings.ToLower(tenants[0])),
		s("INSERT INTO orders (tenant_id, number, total) SELECT UPPER(tenant_id), 9, 9 FROM notes"),
		s("DELETE FROM orders WHERE tenant_id = ? ORDER BY number LIMIT 1", "ÁCME"),
		s("DELETE FROM notes WHERE tenant_id = ?", "çafe"),
	}
	answer := func(db *gorm.DB, s statement) string {
		var values []string
		err := db.Raw(s.sql, s.args...).Scan(&values).Error
		return fmt.Sprintf("%q %v", values, err)
	}
	for name, options := range map[string]string{"prepared": "", "interpolated": "&interpolateParams=true"} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				sharded, plain := twins(t, d, options)
				for _, s := range reads {
					equal(t, fmt.Sprintf("%s %q", s.sql, s.args), answer(sharded, s), answer(plain, s))
				}
				for _, write := range writes {
					got, want := sharded.Exec(write.sql, write.args...), plain.Exec(write.sql, write.args...)
					equal(t, write.sql, fmt.Sprint(got.RowsAffected, got.Error), fmt.Sprint(want.RowsAffected, want.Error))
					for _, all := range []statement{
						s("SELECT CONCAT_WS('/', tenant_id, number, total) FROM orders ORDER BY total, number, tenant_id"),
						s("SELECT CONCAT_WS('/', tenant_id, email) FROM notes ORDER BY email"),
					} {
						equal(t, "after "+write.sql, answer(sharded, all), answer(plain, all))
					}
				}
				var want int64
				check(t, plain.Model(&Order{}).Count(&want).Error)
				equal(t, "stored rows", placedRows(t, d.Direct, "orders_", shards), want)
			})
		})
	}
}

func TestAKeyWithASurePlaceNeedsOneShard(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		db, _ := twins(t, d, "")
		const byKey, joined = "SELECT * FROM orders WHERE tenant_id = ?", "SELECT * FROM orders o JOIN %s x ON x.tenant_id = o.tenant_id WHERE o.tenant_id = 'ACME'"
		equal(t, "a key in another case", touched(t, db, byKey, "aCmE "), 1)
		equal(t, "a key with an accent", touched(t, db, byKey, "café"), shards)
		equal(t, "a join of like keys", touched(t, db, fmt.Sprintf(joined, "notes")), 2)
		equal(t, "a join to a key of bytes", touched(t, db, fmt.Sprintf(joined, "badges")), 1+shards)

		var order Order
		check(t, db.First(&order, "tenant_id = ?", "ACME").Error)
		equal(t, "an ID", touched(t, db, "SELECT * FROM orders WHERE id = ?", order.ID), 1)
		order.TenantID = "acmE"
		check(t, db.Save(&order).Error)
		orders, err := repo.New[Order, int64](db)
		check(t, err)
		found, err := orders.Get(t.Context(), order.ID)
		check(t, err)
		equal(t, "the saved key", found.TenantID, "acmE")

		strict, err := tryStart(t, d.DSN, shard.Config{Strict: true, Tables: []shard.Table{byTenant(&Order{})}})
		check(t, err)
		check(t, strict.First(&Order{}, "tenant_id = ?", "CAFE").Error)
		wantError(t, strict.First(&Order{}, "tenant_id = ?", "café").Error, shard.ErrNoKey)
		check(t, strict.Clauses(shard.AllShards{}).First(&Order{}, "tenant_id = ?", "café").Error)
	})
}

func TestAKeyWithoutASurePlaceIsNotWritten(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		db := migrated(t, d.DSN, byTenant(&Order{}))
		stored := Order{TenantID: "cafe"}
		check(t, db.Create(&stored).Error)
		for _, key := range []string{"café", "ｃafe", "cafe\x00", "cafe\n", "\xff"} {
			for _, err := range []error{
				db.Create([]Order{{TenantID: "acme"}, {TenantID: key}}).Error,
				db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&Order{TenantID: key}).Error,
				db.Model(&Order{ID: stored.ID}).Update("tenant_id", key).Error,
				db.Exec("UPDATE orders SET tenant_id = ? WHERE tenant_id = 'cafe'", key).Error,
			} {
				wantError(t, err, shard.ErrNoKey, "orders", "tenant_id", "printable ASCII")
			}
		}
		wantError(t, db.Exec("INSERT INTO orders (tenant_id) SELECT CONCAT(tenant_id, 'é') FROM orders").Error, shard.ErrNoKey, "printable ASCII")
		wantError(t, db.Exec("INSERT INTO orders (tenant_id) VALUES (1e2)").Error, shard.ErrNoKey, "a string")
		wantError(t, db.Create(&Order{TenantID: strings.Repeat("a", 37)}).Error, shard.ErrNoKey)
		wantError(t, db.Model(&stored).Update("tenant_id", "acme").Error, shard.ErrKeyChange)
		equal(t, "stored rows", placedRows(t, d.Direct, "orders_", shards), 1)
	})
}
