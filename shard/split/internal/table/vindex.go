package table

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

// A Vindex places rows of one Shape in a keyspace, by one of their values. Package vschema defines the terms.
type Vindex struct {
	keyspace *server.Keyspace
	spec     vschema.Vindex
	shape    *Shape
	at       int // where the value is in a row
}

// NewVindex returns the Vindex on the first of a vindex's columns, and a shape that has the value in the form that Vitess takes.
func NewVindex(k *server.Keyspace, spec vschema.Vindex, shape *Shape) (*Vindex, *Shape) {
	v := &Vindex{keyspace: k, spec: spec, shape: shape}
	if !v.pins() {
		v.shape, v.at = shape.Placed(spec.Columns[0])
	}
	return v, v.shape
}

func (v *Vindex) pins() bool { return vschema.Pinned([]vschema.Vindex{v.spec}) }

// ids returns the keyspace ID of each row.
func (v *Vindex) ids(ctx context.Context, rows []Row) ([]string, error) {
	if v.pins() {
		return slices.Repeat([]string{"\x00"}, len(rows)), nil
	}
	values := lists.Map(rows, func(row Row) any { return row[v.at] })
	if at := slices.Index(values, nil); at >= 0 {
		return nil, v.unplaced(rows[at])
	}
	ids, err := v.keyspace.Locate(ctx, v.spec.Name, values)
	switch {
	case !errors.Is(err, server.ErrNoShard):
		return ids, Redact(err)
	case len(rows) == 1:
		return nil, v.unplaced(rows[0])
	}
	for half := range slices.Chunk(rows, (len(rows)+1)/2) { // to name the row
		if _, err := v.ids(ctx, half); err != nil {
			return nil, err
		}
	}
	return nil, err
}

func (v *Vindex) unplaced(row Row) error {
	return fmt.Errorf("Vitess has no shard for the %s of row %s, which may be NULL or negative; change it, and run the command again", //nolint:staticcheck // it is a name
		v.spec.Columns[0], v.shape.Name(row))
}

// Shards returns the index of each row's shard.
func (v *Vindex) Shards(ctx context.Context, rows []Row) ([]int, error) {
	ids, err := v.ids(ctx, rows)
	return lists.Map(ids, v.keyspace.ShardOf), err
}

// A VindexLookup is a Lookup that Vitess will keep. An entry has a row's values and that row's keyspace ID.
//
// Vitess takes some kinds of entry for a duplicate even if their row is gone. So none may outlast its row:
// it is written after the row, and removed before it.
type VindexLookup struct {
	table string
	// owner places the rows, and own their entries.
	owner, own *Vindex
	entry      *Shape
	at         []int // where the entry's values are in a row
}

// NewVindexLookup returns the lookup of a vindex whose table is placed by own, and a shape like NewVindex.
func NewVindexLookup(owner *Vindex, spec, own vschema.Vindex, shape *Shape) (*VindexLookup, *Shape) {
	k := &VindexLookup{table: spec.Params["table"], owner: owner, entry: &Shape{}, at: lists.Map(spec.Columns, shape.Index)}
	own.Columns = spec.Columns
	k.own, shape = NewVindex(owner.keyspace, own, shape)
	for i, name := range strings.Split(spec.Params["from"], ",") {
		k.entry.Columns = append(k.entry.Columns, &Column{Schema: &schema.Column{Name: name}, exact: shape.Columns[k.at[i]].exact})
		k.entry.Primary = append(k.entry.Primary, i)
	}
	k.entry = k.entry.With(&Column{Schema: &schema.Column{Name: spec.Params["to"]}, exact: Expression("").exact})
	return k, shape
}

// Name says which lookup it is, in a message.
func (k *VindexLookup) Name() string { return strings.Join(k.own.spec.Columns, ", ") }

// An entrySet is the entries in one shard, and the row of each.
type entrySet struct {
	part            Part
	entries, owners []Row
}

// entries leaves out the rows with a NULL among the values, as Vitess does.
func (k *VindexLookup) entries(ctx context.Context, rows []Row) ([]entrySet, error) {
	rows = slices.DeleteFunc(slices.Clone(rows), func(row Row) bool { return slices.Contains(row.Pick(k.at), nil) })
	ids, err := k.owner.ids(ctx, rows)
	if err != nil {
		return nil, err
	}
	shards, err := k.own.Shards(ctx, rows)
	if err != nil {
		return nil, err
	}
	sets := lists.Map(k.own.keyspace.Shards, func(s *server.Server) entrySet { return entrySet{part: Part{s, k.table}} })
	for i, row := range rows {
		set := &sets[shards[i]]
		set.entries, set.owners = append(set.entries, append(row.Pick(k.at), []byte(ids[i]))), append(set.owners, row)
	}
	return slices.DeleteFunc(sets, func(set entrySet) bool { return set.entries == nil }), nil
}

func (k *VindexLookup) change(ctx context.Context, rows []Row, write func(*sql.Tx, entrySet) error) error {
	sets, err := k.entries(ctx, rows)
	for i := 0; i < len(sets) && err == nil; i++ {
		err = Transact(ctx, sets[i].part.Server, func(tx *sql.Tx) error { return write(tx, sets[i]) })
	}
	return err
}

// Write points the rows' entries at them.
func (k *VindexLookup) Write(ctx context.Context, rows []Row) error {
	clause := " ON DUPLICATE KEY UPDATE " + list(k.entry.Columns, func(c *Column) string { return c.quoted() + "=VALUES(" + c.quoted() + ")" })
	return k.change(ctx, rows, func(tx *sql.Tx, set entrySet) error { return k.entry.insert(ctx, tx, set.part, set.entries, clause) })
}

// Remove deletes the rows' entries, unless they lead elsewhere by now.
func (k *VindexLookup) Remove(ctx context.Context, rows []Row) error {
	whole := &Shape{Columns: k.entry.Columns, Primary: append(slices.Clone(k.entry.Primary), len(k.at))}
	return k.change(ctx, rows, func(tx *sql.Tx, set entrySet) error { return whole.Delete(ctx, tx, set.part, set.entries) })
}

// Unserved returns the rows whose entry is missing or has another keyspace ID.
func (k *VindexLookup) Unserved(ctx context.Context, rows []Row) (unserved []Row, err error) {
	sets, err := k.entries(ctx, rows)
	for _, set := range sets {
		short, err := uncounted(set.owners, func(from, to int) (stored int, err error) {
			f := AnyOf(k.entry.Columns, set.entries[from:to])
			err = set.part.Server.Rows.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+set.part.Quoted()+" WHERE "+f.SQL, f.Arguments()...).Scan(&stored)
			return stored, set.part.failed(err)
		})
		if err != nil {
			return nil, err
		}
		unserved = append(unserved, short...)
	}
	return unserved, err
}
