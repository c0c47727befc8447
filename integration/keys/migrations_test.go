package keys_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"gorm.io/datatypes"
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

func wantNoTables(t *testing.T, db *sql.DB, pattern string) {
	t.Helper()
	equal(t, "tables", list(t, db, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name RLIKE ?", pattern), "[]")
}

func TestANewTableGetsTheRuleOfItsRealColumn(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		db := start(t, d.DSN, byTenant(&Order{}))
		create := func(options string) error { return db.Set("gorm:table_options", options).AutoMigrate(&Order{}) }

		wantError(t, create("COLLATE utf8mb4_roman_ci"), shard.ErrUnsupported, "orders", "utf8mb4_roman_ci", "utf8mb4_unicode_ci")
		wantNoTables(t, d.Direct, "orders|trial|layouts")

		check(t, create("COLLATE utf8mb4_bin"))
		equal(t, "the entry", list(t, d.Direct, "SELECT CONCAT(format, state, layout) FROM gormshard_catalog"), `[1ready{"key":"tenant_id","text_key":true,`+
			`"rule":"crc32","slots":1024,"shards":4,"generation":1,"on":["main"],"id":"id","plain_ids":false,"floor":0}]`)
		wantNoTables(t, d.Direct, "trial|layouts")
		check(t, db.Create(&Order{TenantID: "café"}).Error)

		// A process that has missed the drop would place rows by their bytes, so the shards get new names, though only once.
		for range 2 {
			check(t, db.Migrator().DropTable(&Order{}))
			check(t, create("COLLATE utf8mb4_unicode_ci"))
			check(t, db.AutoMigrate(&Order{}))
			check(t, db.Create(&Order{TenantID: "ACME"}).Error)
			equal(t, "the rule", storedRule(t, d.Direct, "orders"), "2 fold")
			equal(t, "stored rows", placedRows(t, d.Direct, "orders_g2_", shards), 1)
		}
		tables, err := db.Migrator().GetTables()
		check(t, err)
		equal(t, "whether GetTables shows the bookkeeping", strings.Contains(fmt.Sprint(tables), "layouts"), false)
		check(t, db.Migrator().DropTable(&Order{}))
		equal(t, "entries", list(t, d.Direct, "SELECT name FROM gormshard_catalog UNION SELECT name FROM gormshard_layouts"), "[]")
	})
}

func TestTheMainDatabasesCollationChoosesTheRuleOnEveryServer(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		second := testdb.New(t, d.Kind)
		run(t, d.Direct, "ALTER DATABASE COLLATE utf8mb4_bin")
		orders := byTenant(&Order{})
		orders.On = []string{"main", "second"}
		db, err := tryStart(t, d.DSN, shard.Config{Servers: map[string]*sql.DB{"second": second.Direct}, Tables: []shard.Table{orders}})
		check(t, err)
		check(t, db.AutoMigrate(&Order{}))
		equal(t, "the rule", storedRule(t, d.Direct, "orders"), "1 crc32")
		equal(t, "the collation on the second server", list(t, second.Direct,
			"SELECT DISTINCT collation_name FROM information_schema.columns WHERE table_schema = DATABASE() AND column_name = 'tenant_id'"), "[utf8mb4_bin]")
		wantNoTables(t, second.Direct, "trial")
	})
}

func TestSQLMigrationsFollowTheRealColumn(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		second := testdb.New(t, d.Kind)
		run(t, d.Direct, "ALTER DATABASE COLLATE utf8mb4_bin")
		notes := byTenant(&Note{})
		notes.On = []string{"main", "second"}
		db, err := tryStart(t, d.DSN, shard.Config{
			Servers: map[string]*sql.DB{"second": second.Direct}, Tables: []shard.Table{byTenant(&Order{}), byTenant(&Badge{}), notes},
		})
		check(t, err)
		create := func(table, options string) error {
			return db.Exec("CREATE TABLE " + table + " (id BIGINT AUTO_INCREMENT PRIMARY KEY, tenant_id CHAR(36) NOT NULL) " + options).Error
		}
		wantError(t, create("orders", "COLLATE utf8mb4_lithuanian_ci"), shard.ErrUnsupported, "utf8mb4_lithuanian_ci")
		check(t, create("orders", "COLLATE utf8mb4_general_ci"))
		check(t, create("badges", ""))
		equal(t, "the rules", storedRule(t, d.Direct, "orders")+", "+storedRule(t, d.Direct, "badges"), "2 fold, 1 crc32")
		check(t, create("notes", "")) // on servers whose defaults differ
		check(t, db.Exec("INSERT INTO notes (tenant_id) VALUES ('Acme')").Error)

		check(t, db.Exec("INSERT INTO orders (tenant_id) VALUES ('STRASSE')").Error)
		const convert = " CONVERT TO CHARACTER SET utf8mb4 COLLATE "
		wantError(t, db.Exec("ALTER TABLE orders"+convert+"utf8mb4_roman_ci").Error, shard.ErrUnsupported, "utf8mb4_roman_ci")
		wantError(t, db.Exec("ALTER TABLE badges"+convert+"utf8mb4_unicode_ci").Error, shard.ErrUnsupported, "byte by byte", "unsplit")
		check(t, db.Exec("ALTER TABLE orders"+convert+"utf8mb4_unicode_ci").Error)
		check(t, db.Select("id").First(&Order{}, "tenant_id = 'Straße'").Error)
		equal(t, "stored rows", placedRows(t, d.Direct, "orders_", shards), 1)
	})
}

func TestAKeyNeedsNoTag(t *testing.T) {
	type Post struct {
		ID       int64
		TenantID string
	}
	type Tenant struct{ ID datatypes.UUID }
	type File struct {
		ID       int64
		TenantID datatypes.UUID
		Name     string `gorm:"size:20;uniqueIndex"`
	}
	each(t, func(t *testing.T, d *testdb.Database) {
		run(t, d.Direct, "CREATE TABLE tenants (id CHAR(36) PRIMARY KEY)", "INSERT INTO tenants VALUES ('"+tenants[0]+"')")
		_, err := admin(t, d).Split(t.Context(), "tenants", split.Options{Shards: shards})
		check(t, err)
		db := start(t, d.DSN, byTenant(&Post{}), byTenant(&File{}), shard.Table{Model: &Tenant{}, Shards: shards, Rule: shard.Hash})
		check(t, db.AutoMigrate(&Post{}, &File{}))
		var tenant Tenant
		check(t, db.First(&tenant).Error)
		check(t, db.First(&Tenant{}, "id = ?", tenant.ID).Error) // bound in lower case, and stored in upper
		check(t, db.Create(&Post{TenantID: tenants[0]}).Error)
		check(t, db.Create(&File{TenantID: tenant.ID, Name: "a"}).Error)
		check(t, db.First(&Post{}, "tenant_id = ?", tenant.ID).Error)
		check(t, db.Model(&File{}).Where("tenant_id = ?", tenants[0]).Update("name", "b").Error)
		check(t, db.First(&File{}, "name = 'b'").Error)
		equal(t, "shards read", touched(t, db, "SELECT * FROM files WHERE tenant_id = ?", tenant.ID), 1)
		equal(t, "stored rows", placedRows(t, d.Direct, "posts_", shards)+placedRows(t, d.Direct, "files_", shards), 2)
	})
}

func TestTheKeyMayChangeOnlyIfItsRowsStayInPlace(t *testing.T) {
	type (
		Plain struct {
			TenantID string `gorm:"size:40"`
		}
		Latin1 struct {
			TenantID string `gorm:"type:varchar(40) CHARACTER SET latin1"`
		}
		Exact struct {
			TenantID string `gorm:"type:varchar(40) COLLATE utf8mb4_bin"`
		}
		Roman struct {
			TenantID string `gorm:"type:varchar(40) COLLATE utf8mb4_roman_ci"`
		}
		Padded struct {
			TenantID string `gorm:"type:binary(40)"`
		}
		Wide struct {
			TenantID string `gorm:"type:varchar(40) COLLATE utf16_bin"`
		}
	)
	each(t, func(t *testing.T, d *testdb.Database) {
		db := migrated(t, d.DSN, byTenant(&Order{}), byTenant(&Badge{}))
		check(t, db.Create(&Order{TenantID: "Acme"}).Error)
		alter := func(table string, model any) error { return db.Table(table).Migrator().AlterColumn(model, "TenantID") }
		const keyTypes = "SELECT DISTINCT column_type FROM information_schema.columns WHERE table_schema = DATABASE() AND column_name = 'tenant_id'"
		for _, model := range []any{&Roman{}, &Padded{}, &Wide{}} {
			wantError(t, alter("orders", model), shard.ErrUnsupported, "orders", "tenant_id")
		}
		wantError(t, alter("badges", &Plain{}), shard.ErrUnsupported, "badges", "byte by byte")
		equal(t, "the keys' types", list(t, d.Direct, keyTypes), "[varchar(36)]")
		for _, model := range []any{&Latin1{}, &Exact{}, &Plain{}} {
			check(t, alter("orders", model))
			check(t, db.First(&Order{}, "tenant_id = 'Acme'").Error)
		}
		check(t, db.First(&Order{}, "tenant_id = 'ACME'").Error)

		run(t, d.Direct, fmt.Sprintf("ALTER TABLE orders_%d MODIFY tenant_id VARCHAR(40) COLLATE utf8mb4_roman_ci", shards-1))
		db, err := tryStart(t, d.DSN, shard.Config{Tables: []shard.Table{byTenant(&Order{})}})
		if err == nil {
			err = db.First(&Order{}, "tenant_id = 'Acme'").Error
		}
		wantError(t, err, nil, "orders", "utf8mb4_roman_ci")
	})
}

func TestAForeignKeyHoldsOnlyBetweenLikeKeys(t *testing.T) {
	type (
		Line struct {
			ID       int64
			TenantID string `gorm:"size:36"`
			Number   int
			Order    *Order `gorm:"belongsTo:true;foreignKey:TenantID,Number;references:TenantID,Number;constraint:OnDelete:CASCADE"`
		}
		Stamp struct {
			ID       int64
			TenantID string `gorm:"size:36"`
			Number   int
			Order    *Order `gorm:"belongsTo:true;foreignKey:TenantID,Number;references:TenantID,Number"`
		}
	)
	each(t, func(t *testing.T, d *testdb.Database) {
		db := start(t, d.DSN, byTenant(&Order{}), byTenant(&Line{}), byTenant(&Stamp{}))
		check(t, db.AutoMigrate(&Order{}))
		check(t, db.Session(&gorm.Session{DryRun: true}).Migrator().CreateTable(&Line{}))
		wantNoTables(t, d.Direct, "lines|trial")
		check(t, db.AutoMigrate(&Line{}))
		wantError(t, db.Set("gorm:table_options", "COLLATE utf8mb4_bin").AutoMigrate(&Stamp{}), shard.ErrUnsupported, "stamps", "different shards")
		for _, tenant := range tenants[:5] {
			check(t, db.Create(&Order{TenantID: strings.ToLower(tenant), Number: 1}).Error)
			check(t, db.Create(&Line{TenantID: strings.ToUpper(tenant), Number: 1}).Error)
		}
		wantError(t, db.Create(&Line{TenantID: "Acme", Number: 2}).Error, gorm.ErrForeignKeyViolated)
		check(t, db.Delete(&Order{}, "tenant_id = 'aCMe'").Error)
		equal(t, "stored lines", placedRows(t, d.Direct, "lines_", shards), 4)
	})
}

func TestMariaDBsOwnUUID(t *testing.T) {
	t.Parallel()
	type Visit struct {
		ID       int64
		TenantID string `gorm:"type:uuid"`
		Code     string `gorm:"size:40;uniqueIndex"`
	}
	for _, kind := range testdb.Kinds() {
		if kind != devserver.MariaDB {
			continue
		}
		d := testdb.New(t, kind)
		run(t, d.Direct, "CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, tenant_id UUID, number BIGINT, total BIGINT)")
		insert := func() {
			for _, tenant := range tenants[:3] {
				run(t, d.Direct, "INSERT INTO orders (tenant_id) VALUES ('"+tenant+"')")
			}
		}
		insert()
		_, err := admin(t, d).Split(t.Context(), "orders", split.Options{Shards: shards, Key: "tenant_id", Progress: during("compare", insert)})
		check(t, err)
		db := start(t, d.DSN+"&sql_mode=''", byTenant(&Order{}), byTenant(&Visit{}))
		check(t, db.AutoMigrate(&Visit{}))
		installProcedures(t, d)
		equal(t, "the rules", storedRule(t, d.Direct, "orders")+", "+storedRule(t, d.Direct, "visits"), "2 uuid, 2 uuid")

		for _, tenant := range tenants[:3] {
			bare := strings.ReplaceAll(tenant, "-", "")
			visit := Visit{TenantID: bare, Code: bare}
			check(t, db.Create(&visit).Error)
			check(t, db.Model(&visit).Update("code", tenant).Error)
			id, err := rowID(t, d, "visits", bare)
			check(t, err)
			equal(t, "the procedure's slot", id%1024, visit.ID%1024)
			for spelled, wantShards := range map[string]int{strings.ToLower(tenant): 1, bare: 1, bare[:4] + "-" + bare[4:]: shards} {
				var found []Order
				check(t, db.Find(&found, "tenant_id = ?", spelled).Error)
				equal(t, "rows of "+spelled, len(found), 2)
				equal(t, "shards read", touched(t, db, "SELECT * FROM orders WHERE tenant_id = ?", spelled), wantShards)
			}
		}
		check(t, db.Exec("INSERT INTO orders (tenant_id) SELECT tenant_id FROM visits").Error)
		for _, key := range []string{"acme", "0123456789abcdef", "123e4567-e89b-82d3-8056-426655440000"} { // the server would store zeros, or other digits
			wantError(t, db.Create(&Visit{TenantID: key}).Error, shard.ErrNoKey, "tenant_id")
		}
		equal(t, "stored rows", placedRows(t, d.Direct, "orders_", shards)+placedRows(t, d.Direct, "visits_", shards), 12)
	}
}
