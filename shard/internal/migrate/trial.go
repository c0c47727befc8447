package migrate

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// trialTable is scratch space. The migration lock keeps two runs from sharing it.
const trialTable = layout.LookupPrefix + "trial"

// A trial tries a MODIFY COLUMN on scratch tables before any shard gets it. Another
// type or collation can make two values equal. One table would then refuse the change
// and stay as it was, while shards would each accept it, and rounding cannot be undone.
type trial struct {
	*run
	modification
	layout *layout.Layout
	shard  int
}

// tryFirst runs a trial the first time that a run modifies a column which has a lookup.
func (r *run) tryFirst(l *layout.Layout, shard int, m modification) error {
	t := trial{run: r, modification: m, layout: l, shard: shard}
	key := [2]string{l.Table, m.column}
	if r.entries[l.Table].State != catalog.Ready || slices.Contains(r.tried, key) || !slices.ContainsFunc(l.Uniques, t.covers) {
		return nil
	}
	r.tried = append(r.tried, key)
	before, err := t.describe(l.Name(shard))
	if err != nil {
		return err
	}
	after, err := t.describeModified()
	if err != nil || after == nil {
		return err
	}
	for _, u := range l.Uniques {
		old, next := before.typeIn(u, m.column), after.typeIn(u, m.column)
		if old != "" && next != "" && u.Ready && !keepsValues(old, next) {
			if err := t.convert(u, next); err != nil {
				return err
			}
		}
	}
	// Where rows get new values under the same type, the lookup keeps its name and must be filled again.
	if before.expression == after.expression && (before.nullable == after.nullable || after.nullable || r.router.Env().Strict) {
		return nil
	}
	for _, u := range l.Uniques {
		if t.covers(u) {
			if err := r.stopReads(l.Table, u.Table); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t trial) covers(u layout.Unique) bool {
	return slices.ContainsFunc(u.Columns, func(name string) bool { return strings.EqualFold(name, t.column) })
}

// A described is the column in one physical table, with the lookups which that table needs.
type described struct {
	lookups    []ddl.Definition
	nullable   bool
	expression string // of a generated column
}

// typeIn returns the type that a column has in the lookup of u's index, or nothing.
func (d *described) typeIn(u layout.Unique, column string) string {
	for _, definition := range d.lookups {
		if definition.Index == u.Index {
			return definition.TypeOf(column)
		}
	}
	return ""
}

func (t trial) describe(table string) (*described, error) {
	conn, err := t.conn(t.layout.Server(t.shard))
	if err != nil {
		return nil, err
	}
	d := &described{}
	if !t.router.Configured(t.layout.Table).UniquePerShard {
		if d.lookups, err = ddl.Needed(t.ctx, conn, table, t.layout); err != nil {
			return nil, err
		}
	}
	return d, conn.QueryRowContext(t.ctx, "SELECT COALESCE(MAX(is_nullable = 'YES'), 0), COALESCE(MAX(generation_expression), '') FROM information_schema.columns "+
		"WHERE table_schema = DATABASE() AND table_name = ? AND column_name = ?", table, t.column).Scan(&d.nullable, &d.expression)
}

// describeModified modifies an empty copy of the shard. It returns nil if the server refuses that, as it will for the shard.
func (t trial) describeModified() (d *described, err error) {
	server := t.layout.Server(t.shard)
	err = t.withCopy(server, t.layout.Name(t.shard), func() error {
		err := t.modify(server, t.definition)
		if fault.Server(err) != nil {
			return nil
		}
		if err == nil {
			d, err = t.describe(trialTable)
		}
		return err
	})
	return d, err
}

// The server's errors for a type that a primary key cannot have, though MariaDB allows it in a unique index.
const keyTooLong, blobInKey = 1071, 1170

// convert has the server convert every value of an index in one table. That is filled
// from the rows, since the lookup itself may have entries whose rows are gone.
func (t trial) convert(u layout.Unique, columnType string) error {
	return t.withCopy(layout.MainServer, u.Table, func() error {
		u.Table = trialTable
		if err := ddl.Fill(t.ctx, t.router.Cluster, t.layout, u); err != nil {
			return err
		}
		err := t.modify(layout.MainServer, columnType+" NOT NULL")
		if fault.Is(err, keyTooLong, blobInKey) {
			return nil
		}
		if fault.Is(err, fault.DuplicateKey) {
			return lookup.Duplicate(fault.Server(err), t.layout.Table, u.Index, t.router.Env().Mode.MariaDB)
		}
		return err
	})
}

// withCopy runs body while the trial table is an empty copy of another.
func (t trial) withCopy(server, table string, body func() error) error {
	drop := "DROP TABLE IF EXISTS " + trialTable
	if err := t.exec(server, drop); err != nil {
		return err
	}
	if err := t.exec(server, "CREATE TABLE "+trialTable+" LIKE "+sqltext.Quote(table)); err != nil {
		return err
	}
	err := body()
	if errDrop := t.exec(server, drop); errDrop != nil {
		return errors.Join(err, errDrop)
	}
	return err
}

func (t trial) modify(server, definition string) error {
	return t.exec(server, "ALTER TABLE "+trialTable+" MODIFY COLUMN "+sqltext.Quote(t.column)+" "+definition)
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
