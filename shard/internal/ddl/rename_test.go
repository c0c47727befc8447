package ddl

import (
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// backticks lets a raw string spell quoted names with ~.
var backticks = strings.NewReplacer("~", "`").Replace

func suffix(added string) func(string) string {
	return func(name string) string { return name + added }
}

func TestRenames(t *testing.T) {
	toShard := Renames{
		Table: func(name string) string {
			if name == "users" || name == "orders" {
				return name + "_1"
			}
			return name
		},
		Constraint: suffix("_c"), DroppedConstraint: suffix("_d"), NoAutoIncrement: true,
	}
	for _, c := range []struct {
		name      string
		renames   Renames
		sql, want string
	}{
		{"strings and comments", toShard,
			"ALTER TABLE users ADD a int COMMENT 'TABLE users AUTO_INCREMENT' /* TABLE users */",
			"ALTER TABLE ~users_1~ ADD a int COMMENT 'TABLE users AUTO_INCREMENT' /* TABLE users */"},
		{"an index keeps its name", toShard, "CREATE INDEX ~users~ ON ~users~(~users~)", "CREATE INDEX ~users~ ON ~users_1~(~users~)"},
		{"foreign key", toShard,
			"ALTER TABLE ~orders~ ADD CONSTRAINT ~f~~k~ FOREIGN KEY (~u~) REFERENCES ~users~(~id~) ON DELETE CASCADE",
			"ALTER TABLE ~orders_1~ ADD CONSTRAINT ~f~~k_c~ FOREIGN KEY (~u~) REFERENCES ~users_1~(~id~) ON DELETE CASCADE"},
		{"a unique constraint is an index", toShard, "ALTER TABLE t ADD CONSTRAINT ~u~ UNIQUE (a)", "ALTER TABLE t ADD CONSTRAINT ~u~ UNIQUE (a)"},
		{"dropped constraints", toShard,
			"ALTER TABLE t DROP CHECK a, DROP CONSTRAINT b, DROP FOREIGN KEY ~c~",
			"ALTER TABLE t DROP CHECK ~a_d~, DROP CONSTRAINT ~b_d~, DROP FOREIGN KEY ~c_d~"},
		{"the counter stays", toShard,
			"CREATE TABLE t (id int AUTO_INCREMENT, b int) AUTO_INCREMENT=5", "CREATE TABLE t (id int, b int) AUTO_INCREMENT=5"},
		{"a column named like a table", toShard,
			"CREATE TABLE users (at timestamp ON UPDATE CURRENT_TIMESTAMP,~orders~ int)",
			"CREATE TABLE ~users_1~ (at timestamp ON UPDATE CURRENT_TIMESTAMP,~orders~ int)"},
		{"a list of tables", toShard, "DROP TABLE users, t, orders", "DROP TABLE ~users_1~, t, ~orders_1~"},
		{"part of SHOW CREATE TABLE", Renames{Index: suffix("_i"), Constraint: suffix("_c"), NoAutoIncrement: true, NoCounter: true},
			"  ~id~ int AUTO_INCREMENT /*!80023 INVISIBLE */,\n  PRIMARY KEY (~id~),\n  UNIQUE KEY ~k~ (~id~),\n  CONSTRAINT ~c~ CHECK (1)\n) ENGINE=InnoDB AUTO_INCREMENT=9 COMMENT=' AUTO_INCREMENT=9'",
			"  ~id~ int /*!80023 INVISIBLE */,\n  PRIMARY KEY (~id~),\n  UNIQUE KEY ~k_i~ (~id~),\n  CONSTRAINT ~c_c~ CHECK (1)\n) ENGINE=InnoDB COMMENT=' AUTO_INCREMENT=9'"},
	} {
		text, _ := sqltext.Scan(backticks(c.sql), sqltext.Mode{})
		if got := c.renames.Apply(text); got != backticks(c.want) {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, backticks(c.want))
		}
	}
}
