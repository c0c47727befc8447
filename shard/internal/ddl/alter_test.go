package ddl

import (
	"database/sql"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

var fillingSteps = []string{
	"store ready, by_email listed", "await refresh",
	"ALTER TABLE users_0 ENABLE KEYS", "ALTER TABLE users_1 ENABLE KEYS",
	"fill lookup", "store ready, by_email ready",
}

func TestALookupIsWrittenBeforeItIsFilledAndFilledBeforeItIsRead(t *testing.T) {
	withLookup(t).want(t, append([]string{"add index to users_0", "add index to users_1", "build lookup"}, fillingSteps...)...)
}

func TestReadsOfALookupStopBeforeItsWrites(t *testing.T) {
	f := withLookup(t)
	check(t, f.alter(f.dropIndex()))
	f.want(t, "DROP INDEX by_email ON users_0", "DROP INDEX by_email ON users_1",
		"store ready, by_email listed", "await refresh", "store ready", "DROP TABLE IF EXISTS lookup")
}

func TestALostLookupIsNotReadWhileItIsBuiltAgain(t *testing.T) {
	f := withLookup(t)
	delete(f.tables, f.entry.Layout.Uniques[0].Table)
	check(t, f.alter(Change{Apply: func(Target) error { return nil }}))
	f.want(t, append([]string{"store ready, by_email listed", "await refresh", "build lookup"}, fillingSteps...)...)
}

func TestAnInterruptedChangeIsFinishedByRunningItAgain(t *testing.T) {
	for n := range withLookup(t).steps {
		f := newFake(t)
		f.cutAfter(n)
		wantError(t, f.alter(f.addIndex()), errCut, "")
		if uniques := f.entry.Layout.Uniques; len(uniques) > 0 && uniques[0].Ready {
			t.Errorf("cut after %d steps, the lookup is ready", n)
		}
		f.fail = nil
		check(t, f.alter(f.addIndex()))
		if !slices.Equal(f.steps[len(f.steps)-len(fillingSteps):], fillingSteps) || len(f.tables["users_1"].Indexes) != 2 {
			t.Errorf("cut after %d steps, the second attempt took the steps %q", n, f.steps)
		}
	}
}

func TestAFailureSaysWhichShardsAreMigrated(t *testing.T) {
	f := newFake(t)
	f.failAt("add index to users_1", errCut)
	wantError(t, f.alter(f.addIndex()), errCut, "the shards before users_1 are migrated")
	f.failAt("build", errCut)
	wantError(t, f.alter(f.addIndex()), errCut, "create the lookup of by_email")
	f.want(t, "add index to users_1")
}

func TestAChangeThatEveryShardHasGetsTheFirstShardsAnswer(t *testing.T) {
	f := withLookup(t)
	exists := errors.New("duplicate key name")
	f.failAt("add index to users_0", exists)
	wantError(t, f.alter(f.addIndex()), exists, "")
	f.want(t)
}

func TestAShardThatCannotBeAskedIsNotTakenForDone(t *testing.T) {
	f := newFake(t)
	c := f.addIndex()
	c.Done = func(Target) (bool, error) { return true, errCut }
	wantError(t, f.alter(c), errCut, "")
	f.want(t)
}

func TestDuplicatesInDifferentShardsUndoTheIndex(t *testing.T) {
	f := newFake(t)
	f.failAt("fill", errDuplicate)
	wantError(t, f.alter(f.addIndex()), errDuplicate, "rows in different shards break the unique index by_email")
	f.steps = f.steps[len(f.steps)-4:]
	f.want(t, "store ready", "DROP TABLE IF EXISTS lookup", "DROP INDEX by_email ON users_0", "DROP INDEX by_email ON users_1")
}

func TestDuplicatesInOneShardUndoTheIndexOnTheOthers(t *testing.T) {
	f := newFake(t)
	f.failAt("add index to users_1", errDuplicate)
	wantError(t, f.alter(f.addIndex()), errDuplicate, "")
	f.want(t, "add index to users_0", "DROP INDEX by_email ON users_0")
}

func TestAnOlderIndexSurvivesAnotherChangesDuplicate(t *testing.T) {
	f := withLookup(t)
	wantError(t, f.alter(Change{Apply: func(Target) error { return errDuplicate }}), errDuplicate, "")
	f.want(t)
}

func TestUniquePerShardNeedsNoLookup(t *testing.T) {
	f := newFake(t)
	f.configured.UniquePerShard = true
	check(t, f.alter(f.addIndex()))
	f.want(t, "add index to users_0", "add index to users_1")
}

func TestOnlyChangesOnTheMainServerGoThroughTheCallersTransaction(t *testing.T) {
	caller, main, second := &sql.Tx{}, &sql.Conn{}, &sql.Conn{}
	db := &connections{caller: caller, main: main, conns: map[string]*sql.Conn{layout.MainServer: main, "second": second}}
	onMain, errMain := db.conn(layout.MainServer)
	onSecond, errSecond := db.conn("second")
	own, errOwn := db.own(layout.MainServer)
	check(t, errors.Join(errMain, errSecond, errOwn))
	if onMain != Conn(caller) || onSecond != Conn(second) || own != main {
		t.Error("a statement would go over the wrong connection")
	}
}

func TestADryRunShowsOneShard(t *testing.T) {
	f := newFake(t)
	f.dryRun = true
	check(t, f.alter(f.addIndex()))
	f.want(t, "add index to users_0")
}

func TestRefusalsComeBeforeAnyShardIsTouched(t *testing.T) {
	f := newFake(t)
	c := f.addIndex()
	c.Effects.Dropped = "ID"
	wantError(t, f.alter(c), fault.ErrUnsupported, "cannot drop ID")
	f.want(t)

	f.entry.State = catalog.Moving
	if err := f.alter(f.addIndex()); err == nil || !strings.Contains(err.Error(), "cut-over of its split has not ended") {
		t.Errorf("a table in the middle of a cut-over got %v", err)
	}
	f.want(t)
}
