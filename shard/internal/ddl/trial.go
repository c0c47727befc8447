package ddl

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// trialTable is scratch space. The migration lock keeps two migrations from sharing it.
const trialTable = layout.LookupPrefix + "trial"

// A trial tries a MODIFY COLUMN on scratch tables before any shard gets it. Another
// type or collation can make two values equal. One table would then refuse the change
// and stay as it was, while shards would each accept it, and rounding cannot be undone.
type trial struct {
	target             Target // the first shard to get it
	column, definition string
}

// runOnce runs the trial the first time that a migration modifies a column which has a lookup.
func (t trial) runOnce() error {
	r, l := t.target.runner, t.target.Layout
	key := [2]string{l.Table, t.column}
	covering := slices.DeleteFunc(slices.Clone(l.Uniques), func(u layout.Unique) bool { return !slices.ContainsFunc(u.Columns, t.isColumn) })
	if r.entries[l.Table].State != catalog.Ready || r.tried[key] || len(covering) == 0 {
		return nil
	}
	r.tried[key] = true
	before, err := t.describe(l.Name(t.target.Shard))
	if err != nil {
		return err
	}
	after, err := t.describeModified()
	if err != nil || after == nil {
		return err
	}
	for _, u := range covering {
		old, next := before.lookupTypes[u.Index], after.lookupTypes[u.Index]
		if old != "" && next != "" && u.Ready && !keepsValues(old, next) {
			if err := t.convert(u, next); err != nil {
				return err
			}
		}
	}
	// Where rows get new values under the same type, the lookup keeps its name and must be filled again.
	replacesNulls := !before.column.NotNull && after.column.NotNull && !r.config.Strict
	if before.column.Expression == after.column.Expression && !replacesNulls {
		return nil
	}
	for _, u := range covering {
		if err := (lifecycle{r, l.Table}).stopReads(u.Table); err != nil {
			return err
		}
	}
	return nil
}

func (t trial) isColumn(name string) bool { return strings.EqualFold(name, t.column) }

// A columnState is the modified column as one physical table has it.
type columnState struct {
	column      *schema.Column
	lookupTypes map[string]string // its type in the lookup that each index would need
}

func (t trial) describe(table string) (*columnState, error) {
	needed, errNeeded := t.target.needed(table)
	described, errDescribed := t.target.runner.db.describe(t.target.server, table)
	state := &columnState{cmp.Or(described.Column(t.column), &schema.Column{}), map[string]string{}}
	for _, d := range needed {
		if at := slices.IndexFunc(d.Unique.Columns, t.isColumn); at >= 0 {
			state.lookupTypes[d.Unique.Index] = lookup.ExactType(d.serves.Parts[at])
		}
	}
	return state, cmp.Or(errNeeded, errDescribed)
}

// describeModified modifies an empty copy of the shard. It returns nil if the server refuses that, as it will for the shard.
func (t trial) describeModified() (state *columnState, err error) {
	err = withCopy(t.target, t.target.Layout.Name(t.target.Shard), func() error {
		err := t.modify(t.target, t.definition)
		if fault.Server(err) != nil {
			return nil
		}
		if err == nil {
			state, err = t.describe(trialTable)
		}
		return err
	})
	return state, err
}

// The server's errors for a type that a primary key cannot have, though MariaDB allows it in a unique index.
const keyTooLong, blobInKey = 1071, 1170

// convert has the server convert every value of an index in one table. That is filled
// from the rows, since the lookup itself may have entries whose rows are gone.
func (t trial) convert(u layout.Unique, columnType string) error {
	r, l := t.target.runner, t.target.Layout
	return withCopy(r.onMain(), u.Table, func() error {
		u.Table = trialTable
		if err := r.db.fill(l, u); err != nil {
			return err
		}
		err := t.modify(r.onMain(), columnType+" NOT NULL")
		if fault.Is(err, keyTooLong, blobInKey) {
			return nil
		}
		if fault.Is(err, fault.DuplicateKey) {
			return lookup.Duplicate(fault.Server(err), l.Table, u.Index, r.config.Mode.MariaDB)
		}
		return err
	})
}

// withCopy runs body while the trial table is an empty copy of another.
func withCopy(on Target, table string, body func() error) error {
	drop := "DROP TABLE IF EXISTS " + trialTable
	if err := on.exec(drop); err != nil {
		return err
	}
	if err := on.exec("CREATE TABLE " + trialTable + " LIKE " + sqltext.Quote(table)); err != nil {
		return err
	}
	err := body()
	if errDrop := on.exec(drop); errDrop != nil {
		return errors.Join(err, errDrop)
	}
	return err
}

func (t trial) modify(on Target, definition string) error {
	return on.exec("ALTER TABLE " + trialTable + " MODIFY COLUMN " + sqltext.Quote(t.column) + " " + definition)
}

var varyingType = regexp.MustCompile(`^(var\w+)\((\d+)\)(.*)$`)

// keepsValues is true if the type stays, or only makes room for longer strings.
func keepsValues(old, next string) bool {
	a, b := varyingType.FindStringSubmatch(old), varyingType.FindStringSubmatch(next)
	if a == nil || b == nil {
		return old == next
	}
	from, _ := strconv.Atoi(a[2])
	to, _ := strconv.Atoi(b[2])
	return a[1] == b[1] && a[3] == b[3] && from <= to
}
