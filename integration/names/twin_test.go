package names_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

const longName = "a_name_that_is_too_long_to_take_the_suffix_of_any_shard_as_it_is"

var questions = []string{
	"SHOW TABLES", "show full tables", "SHOW TABLES LIKE 'users'", "SHOW TABLES LIKE 'USERS'", "SHOW TABLES LIKE 'user%';", "SHOW TABLES LIKE '%'",
	"SHOW FULL TABLES FROM `$db` WHERE Table_type = 'BASE TABLE'", "SHOW TABLES IN $db WHERE `Tables_in_$db` IN ('orders', 'none')",
	"/* a check */ SHOW /*!50002 FULL*/ TABLES WHERE Table_type = 'VIEW'",
	"DESCRIBE users", "DESC `$db`.orders", "DESCRIBE users email", "EXPLAIN users 'a%'", "SHOW FULL COLUMNS FROM users",
	"SHOW COLUMNS FROM users LIKE 'EMAIL'", "SHOW FIELDS IN orders FROM $db WHERE Extra = 'auto_increment'", "SHOW COLUMNS FROM users LIKE 'none'",
	"SHOW INDEX FROM users", "SHOW KEYS FROM orders WHERE Key_name = 'fk_users_orders'", "SHOW INDEXES IN users IN $db WHERE Non_unique = 0",
	"SHOW CREATE TABLE users", "SHOW CREATE TABLE `$db`.`users`", "SHOW CREATE TABLE users_archives",

	"SELECT table_name, table_type, engine, table_collation, table_comment FROM information_schema.tables WHERE table_schema = DATABASE() ORDER BY 1",
	"SELECT EXISTS ( SELECT 1 FROM information_schema.tables WHERE (database() IS NULL OR table_schema = database()) AND table_name = 'users' )",
	"SELECT * FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_SCHEMA = '$db' ORDER BY TABLE_NAME, ORDINAL_POSITION",
	"SELECT Column_Name, column_default FROM `information_schema`.`Columns` c WHERE c.table_schema = DATABASE() AND c.table_name = 'users' ORDER BY ordinal_position LIMIT 3",
	"SELECT COUNT(*) FROM information_schema . columns AS `c` WHERE table_schema = SCHEMA() AND `table_name` = 'users' AND column_name = 'EMAIL' AND is_nullable = 'yes'",
	"SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'USERS'",
	"SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'users_archives' OR table_schema = DATABASE() AND table_name = 'users'",
	"SELECT information_schema.columns.column_name FROM information_schema.columns WHERE columns.table_schema = DATABASE() AND columns.table_name = 'orders' ORDER BY 1",
	"SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = @db AND table_name = @name AND column_name = @col",
	"SELECT * FROM information_schema.statistics WHERE table_schema = DATABASE() ORDER BY table_name, index_name, seq_in_index",
	"SELECT * FROM information_schema.table_constraints WHERE table_schema = DATABASE() AND constraint_name <> '" + longName + "' ORDER BY table_name, constraint_name",
	"SELECT table_name FROM information_schema.table_constraints WHERE constraint_schema = DATABASE() AND constraint_name = '" + longName + "'",
	"SELECT * FROM information_schema.key_column_usage WHERE table_schema = DATABASE() ORDER BY table_name, constraint_name",
	"SELECT * FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE() AND referenced_table_name = 'users'",
	"SELECT * FROM information_schema.check_constraints WHERE constraint_schema = DATABASE() AND constraint_name <> '" + longName + "'",
	"SELECT table_name, partition_name FROM information_schema.partitions WHERE table_schema = DATABASE() ORDER BY 1",
	"SELECT table_name FROM information_schema.views WHERE table_schema = DATABASE()",
	"SELECT k.table_name, k.column_name, r.delete_rule FROM information_schema.key_column_usage k JOIN information_schema.referential_constraints r " +
		"USING (constraint_schema, constraint_name) WHERE k.table_schema = DATABASE() AND r.constraint_schema = DATABASE()",
	"SELECT t.table_name, COUNT(*) FROM information_schema.tables t, information_schema.columns c " +
		"WHERE t.table_schema = DATABASE() AND c.table_schema = DATABASE() AND c.table_name = t.table_name GROUP BY t.table_name ORDER BY 1",
	"WITH own AS (SELECT table_name AS name FROM information_schema.tables WHERE table_schema = DATABASE()) " +
		"SELECT name FROM own WHERE name NOT IN (SELECT table_name FROM information_schema.columns WHERE table_schema = DATABASE() AND column_name = 'email') ORDER BY 1",
	"SELECT (SELECT COUNT(*) FROM users) AS stored_rows, COUNT(*) AS n FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'users'",
	"SELECT 'FROM information_schema.tables' AS text",
}

func TestAQuestionGetsThePlainTablesAnswer(t *testing.T) {
	for _, layout := range []struct {
		shards int
		on     []string
	}{{1, nil}, {2, nil}, {2, []string{"main", "second"}}, {2, []string{"second"}}} {
		t.Run(fmt.Sprint(layout), func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, d *testdb.Database) {
				s := start(t, d, layout.shards, layout.on...)
				ours, twin := connection(t, s.pool), connection(t, s.twin.Direct)
				for _, conn := range []querier{ours, twin} {
					exec(t, conn, "SET @db = DATABASE(), @name = 'users', @col = 'age'")
				}
				for _, question := range questions {
					if layout.on == nil || !strings.Contains(question, "stored_rows") { // which needs two servers at once
						s.wantSame(t, ours, twin, question)
					}
				}
				s.wantSame(t, ours, twin, "SELECT index_name FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = ? ORDER BY 1 LIMIT ?", "orders", 5)

				for _, conn := range []querier{ours, twin} {
					exec(t, conn, "SET @s = IF((SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = @db AND table_name = @name AND column_name = @col) > 0, 'has', 'lacks')",
						"SELECT COUNT(*) INTO @n FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = 'users' AND index_name = 'by_age_1'",
						"SET NAMES latin1, sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'", "USE information_schema")
				}
				s.wantSame(t, ours, twin, "SELECT @s, @n")
				s.wantSame(t, ours, twin, `SELECT "column_default", column_comment FROM "columns" WHERE table_schema = '$db' AND table_name = 'users' AND column_name = 'name'`)
				s.wantSame(t, ours, twin, "SHOW TABLES FROM $db")
			})
		})
	}
}

func TestShowCreateTableRecreatesTheTable(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := start(t, d, 2)
		for _, shard := range []string{"0", "1"} { // the server names these itself
			exec(t, d.Direct, "ALTER TABLE orders_"+shard+" ADD payer bigint, ADD FOREIGN KEY (payer) REFERENCES users_archives (id), ADD CHECK (payer > 0)")
			if d.Kind == devserver.MySQL {
				exec(t, d.Direct, "ALTER TABLE orders_"+shard+" ALTER CHECK orders_"+shard+"_chk_1 NOT ENFORCED")
			}
		}
		copied := testdb.New(t, d.Kind)
		for _, table := range []string{"users_archives", "users", "orders"} {
			var name, definition string
			check(t, s.db.Raw("SHOW CREATE TABLE "+table).Row().Scan(&name, &definition))
			exec(t, copied.Direct, definition)
			if again := printed(copied.Direct.Query("SHOW CREATE TABLE " + table)); again != "Table|Create Table\n"+table+"|"+definition {
				t.Errorf("%s\nmakes\n%s", definition, again)
			}
		}
		exec(t, copied.Direct, "INSERT INTO users () VALUES ()", "INSERT INTO orders (user_id) VALUES (1)")
		wantRows(t, copied.Direct, "SELECT constraint_name, referenced_table_name FROM information_schema.referential_constraints "+
			"WHERE constraint_schema = DATABASE() ORDER BY 1", "fk_users_orders|users orders_ibfk_1|users_archives")
	})
}

func TestSizesAreThoseOfAllShards(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := start(t, d, 2, "main", "second")
		exec(t, d.Direct, "INSERT INTO users_0 (id) VALUES (2), (4)", "ANALYZE TABLE users_0")
		exec(t, s.second.Direct, "INSERT INTO users_1 (id) VALUES (1), (3), (5)", "ANALYZE TABLE users_1")
		wantRows(t, s.pool, "SELECT table_rows, data_length FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'users'", "5|32768")
		var status []struct {
			Name, Engine string
			Rows         int
		}
		check(t, s.db.Raw("SHOW TABLE STATUS WHERE Name LIKE ? AND Engine = 'InnoDB'", "user%").Scan(&status).Error)
		if got := fmt.Sprint(status); got != "[{users InnoDB 5} {users_archives InnoDB 0}]" {
			t.Errorf("SHOW TABLE STATUS gives %s", got)
		}
		s.wantSame(t, connection(t, s.pool), connection(t, s.twin.Direct), "SHOW TABLE STATUS LIKE 'none'")
	})
}
