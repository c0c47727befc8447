package ddl

import (
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

var emailIndex = lookup.Index{Name: "by_email", Parts: []schema.Part{{Column: "email", Type: "varchar(40)"}}}

// absent returns a database without the table users, and the description of that table.
func absent(t *testing.T) (*fake, Table) {
	f := newFake(t)
	f.entry = catalog.Entry{}
	clear(f.tables)
	return f, Table{
		Name: "users",
		Change: Change{Effects: Effects{
			HasPrimaryKey: true, Indexes: []lookup.Index{emailIndex},
			ForeignKeys: []ForeignKey{{Name: "fk", Child: "users", Parent: "countries"}},
		}},
		Create: func(t Target) error {
			shard := t.Physical("users")
			return f.do("create "+shard, func() { f.tables[shard] = usersTable("varchar(40)", byEmail) })
		},
		AddForeignKey: func(t Target, name string) error { return f.do("add "+name+" to "+t.Physical("users"), nil) },
	}
}

func TestANewTableIsOpenedLast(t *testing.T) {
	f, users := absent(t)
	countries := Table{Name: "countries", Change: Change{Apply: func(Target) error { return f.do("create countries", nil) }}}
	check(t, f.ensure(users, countries))
	f.want(t, "store creating", "create users_0", "create users_1", "build lookup", "store creating, by_email ready",
		"create countries", "add fk to users_0", "add fk to users_1", "store ready, by_email ready")
}

func TestAnInterruptedCreationIsFinishedByRunningItAgain(t *testing.T) {
	whole, users := absent(t)
	check(t, whole.ensure(users))
	for n := range whole.steps {
		f, users := absent(t)
		f.cutAfter(n)
		wantError(t, f.ensure(users), errCut, "")
		if f.entry.State == catalog.Ready {
			t.Errorf("cut after %d steps, the table is open", n)
		}
		f.fail = nil
		check(t, f.ensure(users))
		if last := f.steps[len(f.steps)-1]; last != "store ready, by_email ready" || len(f.tables) != 3 {
			t.Errorf("cut after %d steps, the second attempt took the steps %q", n, f.steps)
		}
	}
}

func TestEveryTableIsCheckedBeforeAnyIsChanged(t *testing.T) {
	f, users := absent(t)
	countries := Table{Name: "countries", Change: Change{Apply: func(Target) error { return f.do("create countries", nil) }}}
	users.Change.Effects.HasPrimaryKey = false
	wantError(t, f.ensure(countries, users), fault.ErrUnsupported, "the table has no primary key")
	f.want(t)
}

func TestAnInterruptedDropIsFinishedOnlyByADrop(t *testing.T) {
	f := withLookup(t)
	f.failAt("DROP TABLE IF EXISTS users_1", errCut)
	wantError(t, f.drop(), errCut, "")
	f.want(t, "store dropping, by_email ready", "DROP TABLE IF EXISTS users_0")
	f.fail = nil
	if err := f.ensure(Table{Name: "users"}); err == nil || !strings.Contains(err.Error(), "partly dropped") {
		t.Errorf("got the error %v", err)
	}
	check(t, f.drop())
	f.want(t, "store dropping, by_email ready", "DROP TABLE IF EXISTS users_0", "DROP TABLE IF EXISTS users_1", "DROP TABLE IF EXISTS lookup", "forget")
}

func TestShardsGetTheNamesOfADroppedTableOnlyIfItsWritersWouldBeRight(t *testing.T) {
	unique := func(index string) layout.Unique {
		return layout.Unique{Index: index, Table: layout.LookupPrefix + index, Columns: []string{"email"}}
	}
	for name, c := range map[string]struct {
		dropped func(*layout.Layout)
		want    int
	}{
		"the same":          {func(*layout.Layout) {}, 3},
		"with more lookups": {func(l *layout.Layout) { l.Uniques = append(l.Uniques, unique("by_name")) }, 3},
		"without a lookup":  {func(l *layout.Layout) { l.Uniques = nil }, 4},
		"with more shards":  {func(l *layout.Layout) { l.Shards = 4 }, 4},
	} {
		f, users := absent(t)
		last := *f.configured.Wanted
		last.Generation, last.Uniques = 3, []layout.Unique{unique("by_email")}
		c.dropped(&last)
		f.last = &last
		check(t, f.ensure(users))
		if got := f.entry.Layout.Generation; got != c.want {
			t.Errorf("%s: got generation %d, want %d", name, got, c.want)
		}
	}
}
