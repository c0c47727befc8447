package compatibility_test

import (
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"testing"

	driver "github.com/go-sql-driver/mysql"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

type User struct {
	ID    int64
	Email string `gorm:"size:60;uniqueIndex"`
}

type Order struct{ ID, UserID int64 }

var check = require.NoError

func open(t *testing.T, dsn string, servers map[string]*sql.DB, on ...string) *gorm.DB {
	db, err := gorm.Open(mysql.Open(dsn), &gorm.Config{Logger: logger.Discard, TranslateError: true})
	check(t, err)
	plugin := shard.New(shard.Config{Servers: servers, Logger: slog.New(slog.DiscardHandler), Tables: []shard.Table{
		{Model: &User{}, Shards: 2, On: on}, {Model: &Order{}, Shards: 2, On: on, Key: "user_id"},
	}})
	check(t, db.Use(plugin))
	t.Cleanup(func() { check(t, plugin.Close()) })
	return db
}

func TestFormat1Opens(t *testing.T) {
	script, err := os.ReadFile("testdata/format1.sql")
	check(t, err)
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		loader, err := sql.Open("mysql", d.DSN+"&multiStatements=true")
		check(t, err)
		_, err = loader.Exec(string(script))
		check(t, errors.Join(err, loader.Close()))

		db := open(t, d.DSN, nil)
		var byEmail User
		var older, newer Order
		user, order := User{Email: "new@x"}, Order{UserID: 7}
		check(t, errors.Join(db.First(&byEmail, "email = 'odd@x'").Error, db.First(&older, 44).Error, db.First(&newer, 3079).Error,
			db.Create(&user).Error, db.Create(&order).Error))
		if got, want := fmt.Sprint(byEmail, older, newer, user, order), "{7 odd@x} {44 7} {3079 7} {2001 new@x} {10247 7}"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if err := db.Create(&User{ID: 9, Email: "even@x"}).Error; !errors.Is(err, gorm.ErrDuplicatedKey) {
			t.Errorf("a stored email: %v", err)
		}
		var stored int
		check(t, d.Direct.QueryRow("SELECT COUNT(*) FROM users_1, orders_g2_1 AS o WHERE users_1.id = 2001 AND o.id = 10247").Scan(&stored))
		if stored != 1 {
			t.Error("the new rows are not where format 1 puts them")
		}
	})
}

// The account has what docs/compatibility.md lists, and no more.
func TestListedPrivilegesSuffice(t *testing.T) {
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			server := testdb.Own(t, kind)
			main, other := testdb.NewOn(t, server), testdb.NewOn(t, server)
			grants := []string{"CREATE USER app@'127.0.0.1' IDENTIFIED BY 'secret'"}
			var dsns []string
			for _, d := range []*testdb.Database{main, other} {
				grants = append(grants, "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, INDEX, REFERENCES, CREATE TEMPORARY TABLES ON "+d.Name+".* TO app@'127.0.0.1'")
				config, err := driver.ParseDSN(d.DSN)
				check(t, err)
				config.User, config.Passwd = "app", "secret"
				dsns = append(dsns, config.FormatDSN())
			}
			if kind == devserver.MySQL {
				grants = append(grants, "GRANT XA_RECOVER_ADMIN ON *.* TO app@'127.0.0.1'")
			}
			for _, grant := range grants {
				_, err := main.Direct.Exec(grant)
				check(t, err)
			}
			second, err := sql.Open("mysql", dsns[1])
			check(t, err)
			t.Cleanup(func() { _ = second.Close() })
			servers := map[string]*sql.DB{"b": second}
			check(t, open(t, dsns[0], servers, "main", "b").AutoMigrate(&User{}, &Order{}))

			db := open(t, dsns[0], servers, "main", "b") // a second start checks the enrolled servers
			check(t, db.Create([]User{{Email: "a@x"}, {Email: "b@x"}}).Error)
			var count int64
			if check(t, db.Model(&User{}).Count(&count).Error); count != 2 {
				t.Errorf("counted %d users", count)
			}
			check(t, db.Migrator().DropTable(&User{}, &Order{}))
		})
	}
}
