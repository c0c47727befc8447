package sqlddl_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestAlterationsAreThoseOfOneTable(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		s.both(t, createUsers, seedUsers, createOrders)
		for _, statement := range []string{
			"ALTER TABLE users ADD COLUMN orders INT NOT NULL DEFAULT 7 COMMENT 'TABLE users; AUTO_INCREMENT' AFTER id, ADD INDEX users (orders)",
			"alter table `users` change orders points bigint, drop key users",
			"CREATE INDEX by_score ON users (score DESC)",
			"ALTER TABLE users RENAME INDEX by_score TO scores",
			"DROP INDEX scores ON users",
			"ALTER TABLE users MODIFY score DECIMAL(5,1), ADD twice DECIMAL(7,1) AS (score * 2) STORED",
			"ALTER TABLE users ADD CONSTRAINT positive CHECK (score > 0), ADD CHECK (points < 100)",
			"ALTER TABLE users DROP CONSTRAINT positive",
			"ALTER TABLE users ADD CONSTRAINT own UNIQUE (id, points)",
			"ALTER TABLE users DROP CONSTRAINT own",
			"ALTER TABLE users CONVERT TO CHARACTER SET latin1",
			"ALTER TABLE users ENGINE=InnoDB",
		} {
			s.both(t, statement)
			s.same(t, "users")
		}
		s.fails(t, "ALTER TABLE users ADD points INT", "ALTER TABLE users DROP gone", "DROP INDEX gone ON users", "ALTER TABLE users FROBNICATE",
			"ALTER TABLE users DROP CONSTRAINT positive", "ALTER TABLE users MODIFY id INT", createUsers)
		s.same(t, "users", "orders")
	})
}

func TestEveryWayOfSendingDDL(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		exec(t, s.plain, createUsers, "ALTER TABLE users ADD a INT, ADD b INT, ADD c INT, ADD d INT")
		check(t, s.gorm.Exec(createUsers).Error)
		equal(t, "the rows of a query", len(list(t, s.db, "ALTER TABLE users ADD a INT")), 0)
		prepared, err := s.db.PrepareContext(t.Context(), "ALTER TABLE users ADD b INT;")
		check(t, err)
		defer prepared.Close()
		_, err = prepared.ExecContext(t.Context())
		check(t, err)
		_, err = prepared.ExecContext(t.Context())
		equal(t, "the second time", number(err), 1060)
		exec(t, s.db, "ALTER TABLE "+s.main.Name+".users ADD c INT", "USE "+s.twin.Name, "ALTER TABLE `"+s.main.Name+"`.`users` ADD d INT", "USE "+s.main.Name)
		s.same(t, "users")

		for _, statement := range []string{"ANALYZE TABLE users", "OPTIMIZE TABLE users", "CHECK TABLE users, missing"} {
			equal(t, statement, strings.ReplaceAll(fmt.Sprint(list(t, s.db, statement)), s.main.Name, s.twin.Name), fmt.Sprint(list(t, s.plain, statement)))
		}
	})
}

func TestARowInALateShardLeavesEveryShardAsItWas(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		s.both(t, createUsers, seedUsers, "INSERT INTO users VALUES (8, NULL, 999.26), (7, 'C@x', 5)",
			"CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT)", "INSERT INTO orders VALUES (771, 3), (779, 11)")
		s.fails(t,
			"ALTER TABLE users MODIFY email VARCHAR(5)",
			"ALTER TABLE users MODIFY score DECIMAL(3,1)", // which would round the first shard's
			"ALTER TABLE users CHANGE email address VARCHAR(60) NOT NULL",
			"ALTER TABLE users ADD a INT, ADD CHECK (score < 100)",
			"ALTER TABLE users MODIFY score DECIMAL(6,1), ADD UNIQUE (score)",
			"ALTER TABLE users DROP score, ADD UNIQUE (email)", // its two rows are on two servers
			"ALTER TABLE users ADD tiny TINYINT AS (score) STORED",
			"ALTER TABLE users PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN (8))",
			"CREATE UNIQUE INDEX by_email ON users (email)",
			"ALTER TABLE orders ADD a INT, ADD CONSTRAINT owner FOREIGN KEY (user_id) REFERENCES users (id)")
		s.same(t, "users", "orders")
		equal(t, "lookups", s.tables(t, "gormshard\\_unique%"), "")

		type Narrow struct {
			Score string `gorm:"type:decimal(3,1)"`
		}
		equal(t, "through the Migrator", number(s.gorm.Table("users").Migrator().AlterColumn(&Narrow{}, "Score")), 1264)
		s.both(t, "SET foreign_key_checks = 0", "ALTER TABLE orders ADD CONSTRAINT owner FOREIGN KEY (user_id) REFERENCES users (id)")
		s.both(t, "SET foreign_key_checks = 1", "INSERT INTO orders VALUES (773, 5), (1541, 5)", "ALTER TABLE orders DROP FOREIGN KEY owner, DROP KEY owner",
			"DELETE FROM orders WHERE user_id = 11", "ALTER TABLE orders ADD FOREIGN KEY (user_id) REFERENCES users (id)")
		s.fails(t, "CREATE UNIQUE INDEX one ON orders (user_id)") // the foreign key would come to need it
		s.same(t, "users", "orders")
	})
}

func TestWhatWouldBreakPlacementIsRefused(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		s.both(t, createUsers, seedUsers, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT NOT NULL, other BIGINT)",
			"CREATE TABLE notes (id BIGINT PRIMARY KEY, tenant VARCHAR(9) COLLATE utf8mb4_bin, size FLOAT)", "CREATE TABLE plain (id BIGINT PRIMARY KEY)")
		for statement, words := range map[string]string{
			"ALTER TABLE orders DROP user_id, ADD user_id BIGINT NOT NULL AFTER id":               "cannot drop user_id",
			"ALTER TABLE orders CHANGE user_id other BIGINT, CHANGE other user_id BIGINT":         "cannot rename user_id",
			"ALTER TABLE orders RENAME COLUMN id TO n":                                            "cannot rename id",
			"ALTER TABLE orders MODIFY user_id VARCHAR(20)":                                       "cannot make user_id",
			"ALTER TABLE orders MODIFY user_id BIGINT AS (other) STORED":                          "computed",
			"ALTER TABLE notes CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci":       "cannot make tenant",
			"ALTER TABLE notes MODIFY tenant VARCHAR(20)":                                         "cannot make tenant",
			"ALTER TABLE orders DROP PRIMARY KEY":                                                 "primary key must keep id",
			"ALTER TABLE orders ENGINE=MyISAM":                                                    "InnoDB",
			"ALTER TABLE orders ADD n INT AUTO_INCREMENT UNIQUE":                                  "n cannot be AUTO_INCREMENT",
			"ALTER TABLE orders ADD a INT, RENAME TO sales":                                       "rename orders",
			"RENAME TABLE plain TO old, orders TO plain":                                          "rename orders",
			"ALTER TABLE orders ADD CONSTRAINT far FOREIGN KEY (other) REFERENCES users (id)":     "foreign key far to users cannot hold",
			"ALTER TABLE orders ADD FOREIGN KEY (other) REFERENCES plain (id)":                    "different servers",
			"ALTER TABLE plain ADD FOREIGN KEY (id) REFERENCES users (id)":                        "all the shards of users",
			"ALTER TABLE notes ADD UNIQUE (size)":                                                 "cannot hold over all shards",
			"ALTER TABLE orders EXCHANGE PARTITION p WITH TABLE plain":                            "INSERT .. SELECT",
			"CREATE TRIGGER stamp BEFORE INSERT ON users FOR EACH ROW SET NEW.email = 'anything'": "users",
		} {
			s.refuses(t, statement, words)
		}
		s.both(t, "ALTER TABLE orders MODIFY user_id INT NOT NULL, DROP PRIMARY KEY, ADD PRIMARY KEY (user_id, id)", "SET sql_mode = ''")
		s.refuses(t, "ALTER TABLE orders MODIFY user_id TINYINT", "strict")
		s.same(t, "users", "orders", "notes")
	})
}

func TestConstraintsGoByTheirLogicalNames(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		s.both(t, createUsers, createOrders)
		const key = "FOREIGN KEY (user_id) REFERENCES users (id)"
		for _, statement := range []string{
			"ALTER TABLE orders DROP FOREIGN KEY orders_ibfk_1, DROP INDEX user_id",
			"ALTER TABLE orders ADD CONSTRAINT owner " + key + " ON DELETE CASCADE",
			"ALTER TABLE orders DROP FOREIGN KEY owner", "DROP INDEX owner ON orders",
			"ALTER TABLE orders ADD CONSTRAINT fk_owner " + key,
			"ALTER TABLE orders DROP FOREIGN KEY fk_owner, DROP KEY fk_owner",
			"ALTER TABLE orders ADD FOREIGN KEY named (user_id) REFERENCES users (id), ADD CHECK (total > 0)",
			map[bool]string{
				true:  "ALTER TABLE orders DROP FOREIGN KEY IF EXISTS named, DROP INDEX named, DROP CONSTRAINT CONSTRAINT_1",
				false: "ALTER TABLE orders DROP FOREIGN KEY orders_ibfk_1, ALTER CHECK orders_chk_1 NOT ENFORCED",
			}[s.mariaDB()],
		} {
			s.both(t, statement)
			s.same(t, "orders")
		}

		// A split leaves the name that the plain table had, with a suffix.
		exec(t, s.plain, "ALTER TABLE orders ADD "+key)
		for i := range shards {
			exec(t, s.holder(i), fmt.Sprintf("ALTER TABLE orders_%d ADD CONSTRAINT orders_ibfk_1_%[1]d FOREIGN KEY (user_id) REFERENCES users_%[1]d (id)", i))
		}
		s.both(t, "ALTER TABLE orders ADD "+key+" ON DELETE CASCADE", "ALTER TABLE orders DROP FOREIGN KEY orders_ibfk_1")
		s.same(t, "orders")
		s.both(t, "ALTER TABLE orders DROP FOREIGN KEY orders_ibfk_2")
		for i := range shards {
			exec(t, s.holder(i), fmt.Sprintf("ALTER TABLE orders_%d ADD CONSTRAINT orders_ibfk_1_g2_0%[1]d FOREIGN KEY (user_id) REFERENCES users_%[1]d (id)", i))
		}
		exec(t, s.db, "ALTER TABLE orders DROP FOREIGN KEY orders_ibfk_1")
		s.same(t, "orders")
	})
}

func TestLookupsFollowRenamesAndPartitions(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		s.both(t, "CREATE TABLE users (id BIGINT, day INT, email VARCHAR(60), PRIMARY KEY (id, day), UNIQUE KEY one (email, day)) "+
			"PARTITION BY RANGE (day) (PARTITION p1 VALUES LESS THAN (2), PARTITION p2 VALUES LESS THAN (3))",
			"ALTER TABLE users ADD PARTITION (PARTITION p3 VALUES LESS THAN (4))",
			"INSERT INTO users VALUES (1, 1, 'a'), (2, 2, 'a'), (3, 3, 'a'), (4, 3, 'b')",
			"ALTER TABLE users DROP PARTITION p1", "ALTER TABLE users TRUNCATE PARTITION p2")
		equal(t, "entries", fmt.Sprint(list(t, s.main.Direct, "SELECT email, day FROM "+s.tables(t, "gormshard\\_unique%"))), "[a 3 b 3]")
		equal(t, "the rows of ANALYZE", len(list(t, s.db, "ALTER TABLE users ANALYZE PARTITION p3")), 1)
		s.both(t, "ALTER TABLE users RENAME COLUMN email TO address, RENAME INDEX one TO other", "INSERT INTO users VALUES (6, 2, 'a')")
		s.fails(t, "INSERT INTO users VALUES (5, 3, 'a')")
		s.same(t, "users")
		equal(t, "entries", fmt.Sprint(list(t, s.main.Direct, "SELECT address, day FROM "+s.tables(t, "gormshard\\_unique%"))), "[a 2 a 3 b 3]")
	})
}
