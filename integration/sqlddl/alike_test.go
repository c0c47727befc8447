package sqlddl_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"
)

// A Stamped is a user with the time of its creation.
type Stamped struct {
	ID    int64
	Email string    `gorm:"size:60"`
	Seen  time.Time `gorm:"type:datetime(6);default:CURRENT_TIMESTAMP(6)"`
}

func (Stamped) TableName() string { return "users" }

// distinct counts the values that a column of users has over all shards.
func (s *site) distinct(t *testing.T, column string) int {
	t.Helper()
	values := map[string]bool{}
	for i := range shards {
		for _, value := range list(t, s.holder(i), "SELECT "+column+" FROM "+s.physical(t, "users", i)) {
			values[value] = true
		}
	}
	return len(values)
}

func TestShardsGetTheMainDatabasesCollation(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		s.both(t, "ALTER DATABASE CHARACTER SET latin1 COLLATE latin1_bin", createOrdersAlone)
		check(t, s.gorm.AutoMigrate(&Stamped{}, &Note{}))
		exec(t, s.db, "INSERT INTO users (id, email) VALUES (3, 'A'), (4, 'A'), (5, 'a')")
		equal(t, "the collations", s.distinct(t, "COLLATION(email)"), 1)
		equal(t, "the users named a", fmt.Sprint(list(t, s.db, "SELECT id FROM users WHERE email = 'a'")), "[5]")
		equal(t, "the key's collation", strings.Contains(definition(t, s.holder(1), "notes_1", true), "latin1_bin"), true)

		s.refuses(t, "ALTER TABLE orders CONVERT TO CHARACTER SET DEFAULT", "in place of DEFAULT")
		if s.mariaDB() {
			s.refuses(t, "ALTER TABLE orders DEFAULT CHARSET = DEFAULT", "in place of DEFAULT")
			s.refuses(t, "CREATE OR REPLACE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT) COLLATE DEFAULT", "in place of DEFAULT")
		}
		s.same(t, "orders")
		exec(t, s.second.Direct, "ALTER DATABASE CHARACTER SET latin1 COLLATE latin1_bin")
		s.both(t, "ALTER TABLE orders CONVERT TO CHARACTER SET DEFAULT")
		s.same(t, "orders")
	})
}

const createOrdersAlone = "CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, user_id BIGINT NOT NULL, note CHAR(9))"

func TestOldRowsAllGetOneTime(t *testing.T) {
	onOneAndTwo(t, "", func(t *testing.T, s *site) {
		exec(t, s.db, createUsers, seedUsers, "ALTER TABLE users ADD born DATETIME(6) NOT NULL DEFAULT NOW(6)")
		equal(t, "the times by SQL", s.distinct(t, "born"), 1)
		check(t, s.gorm.Connection(func(conn *gorm.DB) error { return conn.Migrator().AddColumn(&Stamped{}, "Seen") }))
		equal(t, "the times by the Migrator", s.distinct(t, "seen"), 1)
		exec(t, s.db, "INSERT INTO users (id) VALUES (6)", "INSERT INTO users (id) VALUES (7)", "INSERT INTO users (id) VALUES (8)")
		equal(t, "the times with later rows", s.distinct(t, "seen"), 4)

		exec(t, s.db, "SET timestamp = 1000000000", "ALTER TABLE users ADD fixed TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP", "INSERT INTO users (id) VALUES (9)")
		equal(t, "the times by a stopped clock", fmt.Sprint(list(t, s.db, "SELECT DISTINCT UNIX_TIMESTAMP(fixed) FROM users")), "[1000000000]")
	})
}

func TestTheFirstTableOfADatabaseIsRefusedWithOneError(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		_, err := s.db.ExecContext(t.Context(), "CREATE TABLE users (id BIGINT PRIMARY KEY, boss BIGINT, FOREIGN KEY (boss) REFERENCES users (id))")
		if err == nil || !strings.Contains(err.Error(), "cannot hold") || number(err) > 0 {
			t.Errorf("got %v", err)
		}
		equal(t, "tables", s.tables(t, "users%"), "")
	})
}

func TestAKeyOrADateThatIsNoneFindsNoRows(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		key := map[bool]string{true: "UUID", false: "CHAR(36)"}[s.mariaDB()]
		s.both(t, "CREATE TABLE notes (id BIGINT PRIMARY KEY, tenant "+key+" NOT NULL, day DATE)")
		exec(t, s.db, "INSERT INTO notes (tenant) VALUES ('123e4567-e89b-42d3-a456-426614174000')")
		equal(t, "by the key", fmt.Sprint(list(t, s.db, "SELECT COUNT(*) FROM notes WHERE tenant = 'junk'")), "[0]")
		s.alike(t, "SELECT COUNT(*) FROM notes WHERE day = 'junk'")
	})
}
