package names_test

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// Such a session has GORM's own Migrator, which knows only what its SQL tells it.
func TestASessionWithoutThePluginsMigratorMigrates(t *testing.T) {
	type laterUser struct {
		User
		Nick string `gorm:"size:20;index"`
	}
	for _, older := range []bool{false, true} {
		t.Run(fmt.Sprint("older than Use: ", older), func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, d *testdb.Database) {
				db := open(t, d)
				session := db.WithContext(t.Context())
				plugin := shard.New(shard.Config{Logger: slog.New(slog.DiscardHandler), Tables: []shard.Table{
					{Model: &User{}, Shards: 2}, {Model: &Order{}, Shards: 2, Key: "user_id"},
				}})
				check(t, db.Use(plugin))
				defer plugin.Close()
				if !older {
					session = db.Session(&gorm.Session{NewDB: true})
				}
				check(t, session.AutoMigrate(&User{}, &Order{}))
				check(t, session.AutoMigrate(&User{}, &Order{}))
				check(t, session.Table("users").Migrator().AddColumn(&laterUser{}, "Nick"))
				wantRows(t, d.Direct, "SELECT table_name FROM information_schema.columns WHERE table_schema = DATABASE() AND column_name = 'nick' ORDER BY 1",
					"users users_0 users_1")
				wantRows(t, d.Direct, "SELECT table_name, referenced_table_name FROM information_schema.referential_constraints "+
					"WHERE constraint_schema = DATABASE() ORDER BY 1", "orders_0|users_0 orders_1|users_1")

				m := session.Migrator()
				tables, err := m.GetTables()
				check(t, err)
				columns, err := m.ColumnTypes(&User{})
				check(t, err)
				indexes, err := m.GetIndexes(&User{})
				check(t, err)
				described, err := m.TableType(&User{})
				check(t, err)
				slices.Sort(tables)
				if got := fmt.Sprintln(tables, len(columns), len(indexes), described.Name(), described.Type()); got != "[orders users] 5 3 users BASE TABLE\n" {
					t.Errorf("the Migrator finds %s", got)
				}
			})
		})
	}
}
