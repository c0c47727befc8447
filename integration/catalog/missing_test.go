package catalog_test

import (
	"testing"

	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

func TestMissingShardIsNotCreatedEmpty(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		users := s.table(&UniqueUser{})
		running := s.migrated(t, users)
		check(t, running.Create([]User{{1, "a"}, {2, "b"}}).Error)
		exec(t, s.main.Direct, "DROP TABLE users_1")

		err := running.Find(&[]User{}).Error
		wantMessage(t, err, "users_1", "missing", "backup")
		wantNumber(t, err, 1146)
		started := s.start(t, users)
		usersRefused(t, started, "users_1", "missing")
		s.notesWork(t, started)
		m := started.Migrator()
		equal(t, "HasTable", m.HasTable(&User{}), false)
		for _, err := range []error{m.AutoMigrate(users.Model), m.CreateTable(users.Model), m.DropColumn(users.Model, "Email")} {
			wantMessage(t, err, "users_1", "missing")
		}
		equal(t, "shards", len(list(t, s.main.Direct, `SHOW TABLES LIKE 'users\_%'`)), 1)

		exec(t, s.main.Direct, advised(t, err))
		check(t, started.AutoMigrate(users.Model))
		check(t, started.Create(&User{3, "a"}).Error)
		wantNumber(t, running.Create(&User{5, "b"}).Error, 1062)
		equal(t, "rows", s.fromShards(t, "SELECT CONCAT(id, email) FROM users_#"), "2b 3a")
	})
}

func TestServerRestoredFromBeforeAReshard(t *testing.T) {
	onTwo(t, func(t *testing.T, s site) {
		users := s.table(&User{})
		check(t, s.migrated(t, users).Create([]User{{1, "a"}, {2, "b"}}).Error)
		admin, err := split.Open(t.Context(), s.main.DSN, map[string]string{"second": s.second.DSN})
		check(t, err)
		defer admin.Close()
		_, err = admin.Split(t.Context(), "users", split.Options{Shards: 4, Offline: true})
		check(t, err)
		exec(t, s.second.Direct, "RENAME TABLE users_g2_1 TO backup_1, users_g2_3 TO backup_3, users_1_retired TO users_1")

		db := s.start(t, users)
		usersRefused(t, db, "users_g2_1", "server second", "1 more")
		wantMessage(t, db.AutoMigrate(&User{}), "users_g2_1")

		exec(t, s.second.Direct, "RENAME TABLE backup_1 TO users_g2_1, backup_3 TO users_g2_3")
		var found []User
		check(t, db.Find(&found).Error)
		equal(t, "users", len(found), 2)
	})
}

func TestTableWithAMissingShardCanBeDropped(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		users := shard.Table{Model: &User{}, Shards: 1}
		s.migrated(t, users)
		exec(t, s.main.Direct, "DROP TABLE users_0")
		db := s.start(t, users)
		usersRefused(t, db, "DropTable")
		check(t, db.Migrator().DropTable(&User{}))
		check(t, db.AutoMigrate(&User{}))
		check(t, db.Create(&User{}).Error)
	})
}
