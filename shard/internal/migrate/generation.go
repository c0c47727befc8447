package migrate

import (
	"fmt"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// newLayout returns the layout of a table that is about to be created. If an earlier
// table had its name, a process may still route by that one's layout. The shards get
// the same names only if such a process would write correctly. Otherwise they are the
// next generation, so that it meets a missing table and reads the catalog again.
func (r *run) newLayout(s subject, wanted *layout.Layout) (*layout.Layout, error) {
	dropped, err := catalog.LoadDropped(r.ctx, r.conns[layout.MainServer], wanted.Table)
	if err != nil || dropped == nil {
		return wanted, err
	}
	l, placement := *wanted, *dropped
	l.Generation, placement.Uniques = dropped.Generation, nil
	newLookup := slices.ContainsFunc(uniqueKeysOf(s), func(key uniqueKey) bool {
		return r.needsLookup(&l, key) && !slices.ContainsFunc(dropped.Uniques, func(u layout.Unique) bool { return u.Index == StoredName(key.name) })
	})
	if newLookup || !reflect.DeepEqual(l, placement) {
		l.Generation++
	}
	if utf8.RuneCountInString(l.Name(0)) > layout.MaxNameLength {
		return nil, fmt.Errorf("shard: table %s: a dropped table had another layout, and the name is too long for the new suffix %s; "+
			"stop every process that ran before the drop, then delete the table's row from %s", l.Table, l.Suffix(0), catalog.DroppedTable)
	}
	return &l, nil
}
