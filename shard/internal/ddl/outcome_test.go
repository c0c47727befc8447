package ddl

import (
	"testing"

	"github.com/gormshard/gormshard/shard/internal/schema"
)

func TestATypeThatOnlyMakesRoomNeedsNoTrialOfTheRows(t *testing.T) {
	for _, c := range []struct {
		old, next string
		want      bool
	}{
		{"varchar(40)", "varchar(40)", true}, {"varchar(40)", "varchar(100)", true}, {"varchar(40)", "varchar(9)", false}, {"varchar(40)", "char(40)", false},
		{"int", "bigint", true}, {"int unsigned", "bigint", true}, {"int", "bigint unsigned", false}, {"int unsigned", "int", false}, {"bigint", "int", false},
		{"decimal(6,2)", "decimal(9,2)", true}, {"decimal(6,2)", "decimal(9,1)", false}, {"decimal(6,2)", "decimal(6,2) unsigned", false},
		{"enum('a')", "enum('a','b')", true}, {"enum('a')", "enum('ab')", false}, {"enum('a','b')", "enum('b','a')", false}, {"datetime(3)", "datetime", false},
	} {
		old, next := schema.NewColumn("c", c.old, "", ""), schema.NewColumn("c", c.next, "", "")
		if got := holdsAll(&next, &old); got != c.want {
			t.Errorf("%s to %s: got %t", c.old, c.next, got)
		}
	}
	exact, folded := schema.NewColumn("c", "varchar(9)", "utf8mb4_bin", ""), schema.NewColumn("c", "varchar(9)", "utf8mb4_general_ci", "")
	if holdsAll(&folded, &exact) {
		t.Error("another collation can make two values equal")
	}
}
