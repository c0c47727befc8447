package keys_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard/split"
)

func plainOrders(t *testing.T, d *testdb.Database, keyType string) {
	run(t, d.Direct, "CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, tenant_id "+keyType+" NOT NULL, number BIGINT, total BIGINT)")
	for _, tenant := range tenants {
		_, err := d.Direct.Exec("INSERT INTO orders (tenant_id) VALUES (?), (UPPER(?))", tenant, tenant)
		check(t, err)
	}
}

// during returns a Progress that does something once, when a split reports a step.
func during(step string, do func()) func(split.Progress) {
	var once sync.Once
	return func(p split.Progress) {
		if p.Step == step {
			once.Do(do)
		}
	}
}

func TestSplitAndReshardFollowTheRealColumn(t *testing.T) {
	for _, keyType := range []string{"CHAR(36)", "VARCHAR(36) CHARACTER SET latin1", "LONGTEXT"} {
		t.Run(keyType, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				plainOrders(t, d, keyType)
				db, a, rows := start(t, d.DSN, byTenant(&Order{})), admin(t, d), 2*len(tenants)
				for _, step := range []struct {
					shards int
					prefix string
				}{{shards, "orders_"}, {8, "orders_g2_"}} {
					plan, err := a.Split(t.Context(), "orders", split.Options{Shards: step.shards, Key: "tenant_id", Hash: true, Progress: during("compare", func() {
						equal(t, "the job's format", list(t, d.Direct, "SELECT format FROM gormshard_splits"), "[2]")
						equal(t, "a create", db.Create(&Order{TenantID: "LATE"}).Error, nil)
						equal(t, "a change of case", db.Exec("UPDATE orders SET tenant_id = 'Late' WHERE tenant_id = 'late'").Error, nil)
					})})
					check(t, err)
					rows++
					equal(t, "hashed", plan.To.Hash, true)
					equal(t, "the rule", storedRule(t, d.Direct, "orders"), "2 fold")
					equal(t, "stored rows", placedRows(t, d.Direct, step.prefix, step.shards), rows)
					var found []Order
					check(t, db.Find(&found, "tenant_id = ?", "aCME").Error)
					equal(t, "rows of a tenant", len(found), 2)
					verdict, err := a.Verify(t.Context(), "orders", split.Options{})
					check(t, err)
					equal(t, "the verdict", fmt.Sprint(verdict.Rows, verdict.Problems), fmt.Sprint(rows, " []"))
				}
				for _, key := range []string{"cAFE", "café"} {
					located, err := a.Locate(t.Context(), "orders", key)
					check(t, err)
					if len(located) != 1 || located[0].Rows != 2 {
						t.Errorf("locate %s: got %v", key, located)
					}
				}
				status, err := a.Status(t.Context(), "orders")
				check(t, err)
				equal(t, "the status", fmt.Sprint(status.Tables[0].Layout.Shards, status.Tables[0].Layout.Hash), "8 true")
			})
		})
	}
}

func TestASplitNamesRowsWithoutASurePlace(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		plainOrders(t, d, "VARCHAR(36)")
		a, options := admin(t, d), split.Options{Shards: shards, Key: "tenant_id"}
		run(t, d.Direct, "INSERT INTO orders (id, tenant_id) VALUES (101, 'café'), (102, 'a\\0b'), (103, '\u212a'), (104, 'a\\n'), (105, '~ ')")
		_, err := a.Split(t.Context(), "orders", options)
		wantError(t, err, split.ErrCheckFailed, "printable ASCII", ": 101, 102, 103, 104;", "utf8mb4_bin")
		equal(t, "shards", list(t, d.Direct, `SHOW TABLES LIKE 'orders\_%'`), "[]")
		advised := strings.Split(err.Error(), `"`)[1]
		equal(t, "the advised query", list(t, d.Direct, strings.Replace(advised, "*", "id", 1)), "[101 102 103 104]")
		run(t, d.Direct, "DELETE FROM orders WHERE id > 100")

		for i, step := range []string{"compare", "intent"} {
			id := 200 + i
			options.Progress = during(step, func() { run(t, d.Direct, fmt.Sprintf("INSERT INTO orders (id, tenant_id) VALUES (%d, 'müller')", id)) })
			_, err = a.Split(t.Context(), "orders", options)
			wantError(t, err, nil, fmt.Sprint("row ", id), "printable ASCII")
			equal(t, "the row", list(t, d.Direct, "SELECT tenant_id FROM orders WHERE id = ?", id), "[müller]")
			run(t, d.Direct, fmt.Sprint("UPDATE orders SET tenant_id = 'Mueller' WHERE id = ", id))
		}
		options.Progress = nil
		_, err = a.Split(t.Context(), "orders", options)
		check(t, err)
		equal(t, "stored rows", placedRows(t, d.Direct, "orders_", shards), 2*len(tenants)+2)
	})
}

func TestAFamilyChangesItsRuleThroughUnsplit(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		plainOrders(t, d, "CHAR(36)")
		run(t, d.Direct, "ALTER TABLE orders ADD UNIQUE (tenant_id, id)",
			"CREATE TABLE badges (id BIGINT AUTO_INCREMENT PRIMARY KEY, tenant_id CHAR(36) NOT NULL, order_id BIGINT, "+
				"CONSTRAINT of_order FOREIGN KEY (tenant_id, order_id) REFERENCES orders (tenant_id, id) ON DELETE CASCADE)",
			"INSERT INTO badges (tenant_id, order_id) SELECT LOWER(tenant_id), id FROM orders")
		db, a, family := start(t, d.DSN, byTenant(&Order{}), byTenant(&Badge{})), admin(t, d), []string{"orders", "badges"}
		_, err := a.SplitFamily(t.Context(), family, split.Options{Shards: shards})
		check(t, err)
		check(t, db.Delete(&Order{}, "tenant_id = 'Strasse'").Error)
		left := 2*len(tenants) - 2
		equal(t, "badges after the cascade", placedRows(t, d.Direct, "badges_", shards), left)

		for _, table := range family {
			_, err = a.Cleanup(t.Context(), table, nil)
			check(t, err)
		}
		_, err = a.Unsplit(t.Context(), family, split.Options{})
		check(t, err)
		equal(t, "entries", list(t, d.Direct, "SELECT name FROM gormshard_catalog UNION SELECT name FROM gormshard_layouts"), "[]")
		check(t, db.First(&Order{}).Error) // by which the program learns of the plain table
		check(t, db.Create(&Order{TenantID: "café"}).Error)
		for _, table := range family {
			_, err = a.Cleanup(t.Context(), table, nil)
			check(t, err)
		}
		run(t, d.Direct, "DROP TABLE badges", "ALTER TABLE orders MODIFY tenant_id CHAR(36) COLLATE utf8mb4_bin NOT NULL")
		_, err = a.Split(t.Context(), "orders", split.Options{Shards: shards})
		check(t, err)
		equal(t, "the rule", storedRule(t, d.Direct, "orders"), "1 crc32")
		var found []Order
		check(t, db.Find(&found, "tenant_id IN ?", append([]string{"café"}, tenants[:2]...)).Error)
		equal(t, "rows found by their bytes", len(found), 4)
	})
}

func TestAdoptTakesKeysThatWerePlacedInLowerCase(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		for i := range shards {
			run(t, d.Direct, fmt.Sprintf("CREATE TABLE orders_%d (id BIGINT PRIMARY KEY, tenant_id CHAR(36), number BIGINT, total BIGINT)", i))
		}
		home := func(key string) string { return "orders_" + list(t, d.Direct, "SELECT CRC32(?) % ?", key, shards)[0] }
		run(t, d.Direct, "INSERT INTO "+home("strasse")+" (id, tenant_id) VALUES (1, 'strasse')", "INSERT INTO "+home("STRASSE")+" (id, tenant_id) VALUES (2, 'STRASSE')")
		start(t, d.DSN, byTenant(&Order{})) // which records the key
		a, options := admin(t, d), split.Options{Shards: shards}
		_, err := a.Adopt(t.Context(), "orders", split.Options{Shards: shards, Key: "number"})
		wantError(t, err, split.ErrCheckFailed, "contradicts the program")
		_, err = a.Adopt(t.Context(), "orders", options)
		wantError(t, err, split.ErrCheckFailed, "misplaced row", "_bin collation")
		run(t, d.Direct, "DELETE FROM "+home("STRASSE")+" WHERE id = 2")
		_, err = a.Adopt(t.Context(), "orders", options)
		check(t, err)
		equal(t, "the rule", storedRule(t, d.Direct, "orders"), "2 fold")
		check(t, start(t, d.DSN, byTenant(&Order{})).First(&Order{}, "tenant_id = 'STRASSE'").Error)
	})
}

// rowID calls the procedure by which other languages get an ID.
func rowID(t *testing.T, d *testdb.Database, table, key string) (id int64, err error) {
	conn, err := d.Direct.Conn(t.Context())
	check(t, err)
	defer conn.Close()
	if _, err = conn.ExecContext(t.Context(), "CALL get_row_id(?, ?, @id)", table, key); err == nil {
		err = conn.QueryRowContext(t.Context(), "SELECT @id").Scan(&id)
	}
	return id, err
}

func installProcedures(t *testing.T, d *testdb.Database) {
	counter, err := mysqlid.NewCounter(d.Direct, nil)
	check(t, err)
	t.Cleanup(func() { check(t, counter.Close()) })
	check(t, counter.InstallProcedure(t.Context()))
}

func TestEveryWayToAnIDGivesTheSameSlot(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		db, a := migrated(t, d.DSN, byTenant(&Order{})), admin(t, d)
		installProcedures(t, d)
		for _, tenant := range tenants[:len(tenants)-1] {
			order := Order{TenantID: tenant}
			check(t, db.Create(&order).Error)
			fromCommand, err := a.NextIDs(t.Context(), "counter", "orders", strings.ToLower(tenant), 1)
			check(t, err)
			fromProcedure, err := rowID(t, d, "orders", strings.ToUpper(tenant)+" ")
			check(t, err)
			slot := list(t, d.Direct, "SELECT CRC32(LOWER(?)) % 1024", tenant)[0]
			for _, id := range []int64{order.ID, fromCommand[0], fromProcedure} {
				equal(t, "the slot of "+tenant, strconv.FormatInt(id%1024, 10), slot)
			}
		}
		for _, key := range []string{"café", "a\x00b", "a\n", "\u212a"} {
			_, err := a.NextIDs(t.Context(), "counter", "orders", key, 1)
			wantError(t, err, nil, "printable ASCII")
			_, err = rowID(t, d, "orders", key)
			wantError(t, err, nil, "printable ASCII")
		}
		run(t, d.Direct, "DELETE FROM gormshard_layouts")
		_, err := rowID(t, d, "orders", "acme")
		wantError(t, err, nil, "gormshard_layouts")
	})
}
