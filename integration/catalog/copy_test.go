package catalog_test

import (
	"fmt"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard/split"
)

// copyOf loads a database under another name, as from a dump.
func copyOf(t *testing.T, original *testdb.Database) *testdb.Database {
	d := testdb.New(t, original.Kind)
	for _, table := range list(t, original.Direct, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'") {
		exec(t, d.Direct, fmt.Sprintf("CREATE TABLE %s LIKE %s.%[1]s", table, original.Name), fmt.Sprintf("INSERT INTO %s SELECT * FROM %s.%[1]s", table, original.Name))
	}
	return d
}

func TestCopyCannotUseTheOriginalsServers(t *testing.T) {
	onTwo(t, func(t *testing.T, s site) {
		users := s.table(&User{})
		check(t, s.migrated(t, users).Create([]User{{1, "a"}, {2, "b"}}).Error)
		staging := site{copyOf(t, s.main), s.second}

		db := staging.start(t, users)
		usersRefused(t, db, "server second", s.main.Name, "copy them too")
		wantMessage(t, db.AutoMigrate(&UniqueUser{}), "copy")
		wantMessage(t, db.Migrator().DropTable(&User{}), "copy")
		staging.notesWork(t, db)
		admin, err := split.Open(t.Context(), staging.main.DSN, map[string]string{"second": s.second.DSN})
		if err == nil {
			defer admin.Close()
			_, err = admin.Split(t.Context(), "users", split.Options{Shards: 4, Offline: true})
		}
		wantMessage(t, err, "copy")

		staging.second = copyOf(t, s.second)
		usersRefused(t, site{s.main, staging.second}.start(t, users), "name the original")
		check(t, staging.start(t, users).Create(&User{3, "staged"}).Error)
		check(t, s.start(t, users).Create(&User{3, "real"}).Error)
		equal(t, "the copy's rows", staging.fromShards(t, "SELECT email FROM users_#"), "b a staged")
		equal(t, "the original's rows", s.fromShards(t, "SELECT email FROM users_#"), "b a real")
		usersRefused(t, site{copyOf(t, staging.main), staging.second}.start(t, users), staging.main.Name)
	})
}

func TestMainDatabaseThatHasMovedToAnotherName(t *testing.T) {
	onTwo(t, func(t *testing.T, s site) {
		users := s.table(&User{})
		s.migrated(t, users)
		moved := site{copyOf(t, s.main), s.second}
		db := moved.start(t, users)
		exec(t, s.second.Direct, advised(t, db.Find(&[]User{}).Error))
		check(t, db.Create(&User{1, "a"}).Error)
		equal(t, "rows", moved.fromShards(t, "SELECT email FROM users_#"), "a")
		usersRefused(t, s.start(t, users), moved.main.Name)
	})
}

func TestServerEnrolledWithoutAPairingGetsOne(t *testing.T) {
	onTwo(t, func(t *testing.T, s site) {
		users := s.table(&User{})
		s.migrated(t, users)
		exec(t, s.second.Direct, "DELETE FROM gormshard_server WHERE one <> 1")
		staging := site{copyOf(t, s.main), s.second}
		s.start(t, users)
		usersRefused(t, staging.start(t, users), "copy")
	})
}
