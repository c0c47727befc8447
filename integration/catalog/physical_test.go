package catalog_test

import (
	"errors"
	"testing"

	"github.com/gormshard/gormshard/shard"
)

func TestEntryWithTooFewShards(t *testing.T) {
	test := func(t *testing.T, s site) {
		users := s.table(&User{})
		running := s.migrated(t, users)
		check(t, running.Create([]User{{1, "a"}, {2, "b"}}).Error)
		exec(t, s.main.Direct, "UPDATE gormshard_catalog SET layout = JSON_SET(layout, '$.shards', 1) WHERE name = 'users'")

		started := s.start(t, users)
		usersRefused(t, started, "users_1", "backup")
		s.notesWork(t, started)
		wantMessage(t, started.AutoMigrate(&User{}), "users_1")
		wantMessage(t, errors.New(s.verified(t)), "users_1", "backup")
		eventually(t, "the process notices", func() bool { return running.Find(&[]User{}).Error != nil })

		exec(t, s.main.Direct, "UPDATE gormshard_catalog SET layout = JSON_SET(layout, '$.shards', 2) WHERE name = 'users'")
		var found []User
		eventually(t, "the table is back", func() bool { return started.Find(&found).Error == nil })
		equal(t, "users", len(found), 2)
	}
	t.Run("one server", func(t *testing.T) { onOne(t, test) })
	t.Run("two servers", func(t *testing.T) { onTwo(t, test) })
}

func TestUnlistedShardThatCannotBeRead(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		users := s.table(&User{})
		check(t, s.migrated(t, users).Create([]User{{1, "a"}, {2, "b"}}).Error)
		exec(t, s.main.Direct, "UPDATE gormshard_catalog SET layout = JSON_SET(layout, '$.shards', 1) WHERE name = 'users'")
		exec(t, s.main.Direct, "ALTER TABLE users_1 DISCARD TABLESPACE")
		wantMessage(t, s.start(t, users).AutoMigrate(&User{}), "users_1")
	})
}

func TestTableThatIsOnlyNamedLikeAShard(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		users := s.table(&User{})
		check(t, s.migrated(t, users).Create([]User{{2, "a"}, {4, "b"}}).Error)
		for _, definition := range []string{"LIKE users_0", "SELECT * FROM users_0", "SELECT 2 AS other"} {
			exec(t, s.main.Direct, "CREATE TABLE users_2 "+definition)
			check(t, s.migrated(t, users).Find(&[]User{}).Error)
			equal(t, "problems", s.verified(t), "")
			exec(t, s.main.Direct, "DROP TABLE users_2")
		}
	})
}

// The Migrator has always made such shards on request, so they stay in use.
func TestShardWithoutTransactions(t *testing.T) {
	onTwo(t, func(t *testing.T, s site) {
		users := []shard.Table{s.table(&UniqueUser{})}
		check(t, s.start(t, users...).Set("gorm:table_options", "ENGINE=MyISAM").AutoMigrate(&UniqueUser{}))
		check(t, s.start(t, users...).Create([]User{{1, "a"}, {2, "b"}}).Error)
		for i := range 2 {
			exec(t, s.holder(i), advised(t, errors.New(s.verified(t))))
		}
		equal(t, "problems", s.verified(t), "")
	})
}
