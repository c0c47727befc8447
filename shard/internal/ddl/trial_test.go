package ddl

import (
	"slices"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/fault"
)

func (f *fake) modify(column, definition string) Change {
	return Change{Apply: func(t Target) error { return f.exec(t, "ALTER TABLE users MODIFY COLUMN "+column+" "+definition) }}
}

func TestTheKeyKeepsAKindOfTypeThatRoutes(t *testing.T) {
	f := newFake(t)
	wantError(t, f.alter(f.modify("id", "varchar(20)")), fault.ErrUnsupported, "cannot make id a varchar(20)")
	f.want(t)
	check(t, f.alter(f.modify("id", "int AUTO_INCREMENT")))
	f.want(t, "ALTER TABLE users_0 MODIFY COLUMN id int", "ALTER TABLE users_1 MODIFY COLUMN id int")
}

func TestATypeThatMakesValuesEqualReachesNoShard(t *testing.T) {
	f := withLookup(t)
	f.tables[trialTable] = usersTable("varchar(4)", byEmail)
	f.failAt("ALTER TABLE "+trialTable+" MODIFY COLUMN email varchar(4) NOT NULL", errDuplicate)
	err := f.alter(f.modify("email", "varchar(4)"))
	if got := fault.Server(err); got == nil || got.Message != "Duplicate entry 'a' for key 'users.by_email'" {
		t.Errorf("got the error %v", err)
	}
	const drop = "DROP TABLE IF EXISTS " + trialTable
	f.want(t, drop, "CREATE TABLE "+trialTable+" LIKE users_0", "ALTER TABLE "+trialTable+" MODIFY COLUMN email  varchar(4)", drop,
		drop, "CREATE TABLE "+trialTable+" LIKE lookup", "fill "+trialTable, drop)
}

func TestNewValuesUnderTheSameTypeAreFilledAgain(t *testing.T) {
	for _, strict := range []bool{false, true} { // only outside strict mode does NOT NULL replace the NULLs
		f := withLookup(t)
		f.tables[trialTable] = usersTable("varchar(40)", byEmail)
		f.tables[trialTable].Columns[1].NotNull = true
		f.strict = strict
		check(t, f.alter(f.modify("email", "varchar(40) NOT NULL")))
		stopped := slices.Index(f.steps, "await refresh")
		modified := slices.Index(f.steps, "ALTER TABLE users_0 MODIFY COLUMN email varchar(40) NOT NULL")
		refilled := stopped >= 0 && stopped < modified && slices.Contains(f.steps[modified:], "fill lookup")
		if refilled == strict {
			t.Errorf("strict %t: got the steps %q", strict, f.steps)
		}
	}
}

func TestKeepsValues(t *testing.T) {
	const old = "varchar(40) COLLATE utf8mb4_bin"
	for next, want := range map[string]bool{
		old:                                true,
		"varchar(100) COLLATE utf8mb4_bin": true,
		"varchar(9) COLLATE utf8mb4_bin":   false,
		"varchar(40) COLLATE latin1_bin":   false,
		"char(40) COLLATE utf8mb4_bin":     false,
	} {
		if got := keepsValues(old, next); got != want {
			t.Errorf("%s: got %t", next, got)
		}
	}
}
