package sqlddl_test

import (
	"fmt"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestCreateTable(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		exec(t, s.second.Direct, "ALTER DATABASE "+s.second.Name+" CHARACTER SET latin1")
		s.fails(t, "CREATE TABLE users (id BIGINT PRIMARY KEY, id INT)", "CREATE TABLE users (id BIGINT PRIMARY KEY")
		s.refuses(t, "CREATE TABLE users (id CHAR(9) PRIMARY KEY)", "must be an integer")
		s.refuses(t, "CREATE TABLE users (id BIGINT PRIMARY KEY) ENGINE=MyISAM", "InnoDB")
		s.refuses(t, "CREATE TABLE users AS SELECT 1 AS id", "INSERT .. SELECT")
		s.refuses(t, "CREATE TABLE users (id BIGINT) AS VALUES "+map[bool]string{false: "ROW"}[s.mariaDB()]+"(1)", "INSERT .. SELECT")
		equal(t, "tables after the failures", s.tables(t, "users%"), "")

		s.both(t, "CREATE TABLE IF NOT EXISTS users (id SERIAL PRIMARY KEY, email VARCHAR(60) UNIQUE, CHECK (email <> '')) AUTO_INCREMENT=500",
			"CREATE TABLE IF NOT EXISTS users (id INT)", "INSERT INTO users (email) VALUES ('a')", "ALTER TABLE users AUTO_INCREMENT = 9000", "INSERT INTO users (email) VALUES ('b')")
		s.fails(t, "INSERT INTO users (email) VALUES ('a')", "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id INT, FOREIGN KEY (user_id) REFERENCES users (id))")
		s.same(t, "users")
		equal(t, "shards after the server's refusal", s.tables(t, "orders%"), "")

		s.both(t, "CREATE TABLE copied LIKE users", "INSERT INTO copied (email) VALUES ('a')", "DROP TABLE users", "CREATE TABLE users (LIKE copied)")
		equal(t, "a plain copy", definition(t, s.main.Direct, "copied", false), definition(t, s.twin.Direct, "copied", false))
		s.same(t, "users")

		s.both(t, "CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY)", "ALTER TABLE orders ADD user_id BIGINT", "INSERT INTO orders (user_id) VALUES (7)")
		equal(t, "a table without its key", s.tables(t, "orders%"), "orders")
		equal(t, "its rows", fmt.Sprint(list(t, s.main.Direct, "SELECT * FROM orders")), "[1 7]")
		s.fails(t, createOrders)

		s.both(t, "CREATE TABLE notes (id BIGINT PRIMARY KEY AUTO_INCREMENT, tenant CHAR(9))", "INSERT INTO notes (tenant) VALUES ('Acme')")
		equal(t, "a key that ignores case", len(list(t, s.db, "SELECT id FROM notes WHERE tenant = 'ACME'")), 1)
	})
}

func TestDropTable(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		remaining := func(after string) {
			t.Helper()
			for _, table := range []string{"users", "orders", "plain"} {
				equal(t, table+" after "+after, s.tables(t, table+"%") != "", len(list(t, s.twin.Direct, "SHOW TABLES LIKE '"+table+"'")) > 0)
			}
		}
		for _, statement := range []string{"DROP TABLE users", "DROP TABLE users, users", "DROP TABLE orders, missing", "DROP TABLE plain, users, orders", "DROP TABLE IF EXISTS missing, orders, users CASCADE"} {
			s.both(t, "CREATE TABLE IF NOT EXISTS plain (id INT)", "CREATE TABLE IF NOT EXISTS"+createUsers[len("CREATE TABLE"):], "CREATE TABLE IF NOT EXISTS"+createOrders[len("CREATE TABLE"):])
			s.alike(t, statement)
			remaining(statement)
		}
		s.fails(t, "DROP TABLE users")

		// A dump creates its tables in the order of their names.
		s.both(t, "SET foreign_key_checks = 0", createOrders, createUsers, "DROP TABLE users", createUsers, "SET foreign_key_checks = 1", seedUsers,
			"INSERT INTO orders (id, user_id) VALUES (772, 4)")
		s.fails(t, "INSERT INTO orders (id, user_id) VALUES (775, 7)")
		s.same(t, "users", "orders")
	})
}

func TestAPlainTableRefersToATableOfOneShard(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db, err := gorm.Open(mysql.New(mysql.Config{Conn: open(t, d.DSN+"&sql_mode='ANSI,STRICT_ALL_TABLES'")}), &gorm.Config{Logger: logger.Discard, PrepareStmt: true})
		check(t, err)
		plugin := shard.New(shard.Config{Tables: []shard.Table{{Model: &User{}, Shards: 1}}})
		check(t, db.Use(plugin))
		defer plugin.Close()
		for _, statement := range []string{
			`CREATE TABLE "users" ("id" BIGINT PRIMARY KEY)`, `ALTER TABLE "users" ADD CONSTRAINT "known" CHECK ("id" < 2)`, `ALTER TABLE "users" DROP CONSTRAINT "known"`,
			`CREATE TABLE tags (user_id BIGINT, FOREIGN KEY (user_id) REFERENCES "users" (id))`, "INSERT INTO users VALUES (7)", "INSERT INTO tags VALUES (7)",
		} {
			check(t, db.Exec(statement).Error)
		}
		equal(t, "a tag without its user", number(db.Exec("INSERT INTO tags VALUES (8)").Error), 1452)
		equal(t, "dropping the parent fails", number(db.Exec("DROP TABLE users").Error) > 0, true)
		equal(t, "the parent's rows", fmt.Sprint(list(t, d.Direct, "SELECT id FROM users_0")), "[7]")
	})
}
