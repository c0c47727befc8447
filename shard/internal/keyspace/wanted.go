package keyspace

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// ours starts the name of each lookup that this package makes. It leaves all others as they are.
const ours = "gormshard_"

// A placement is how the rows of one table should be placed and kept unique.
type placement struct {
	table   *schema.Table
	primary vschema.Vindex
	lookups []wantedLookup
}

// A wantedLookup keeps an index unique over all shards, or finds the row of an ID.
type wantedLookup struct {
	index  lookup.Index
	table  string
	kind   string // the type of its vindex
	routes bool
}

// Wanted returns the VSchema for a table and its lookups. config is nil for one that is not sharded.
// Its Wanted layout should be the stored one if the table has been sharded before, so that the IDs go on alike.
func Wanted(t *schema.Table, config *catalog.Configured) (vschema.VSchema, error) {
	p, err := placementOf(t, config)
	if err != nil {
		return nil, err
	}
	wanted := vschema.VSchema{t.Name: {p.primary}}
	for _, w := range p.lookups {
		wanted[t.Name] = append(wanted[t.Name], w.vindex(t.Name, w.routes))
		wanted[w.table] = []vschema.Vindex{w.primary()}
	}
	return wanted, nil
}

func placementOf(t *schema.Table, config *catalog.Configured) (p placement, err error) {
	p.table = t
	if config == nil || t.Column(config.Wanted.Key) == nil {
		p.primary = vschema.Pin(slices.Concat(t.Primary, []string{t.Columns[0].Name})[0])
		return p, nil
	}
	l, err := withRule(config.Wanted, t)
	if err != nil {
		return p, err
	}
	p.primary = keyVindex(l, t.Column(l.Key))
	if id := t.Column(l.ID); id != nil && !l.KeyedByID() {
		x := lookup.Index{Name: schema.PrimaryKey, Parts: []schema.Part{{Column: id.Name, Type: id.Type}}}
		w := wantedLookup{index: x, table: lookupName("ids"+strconv.Itoa(l.Slots), t.Name, x), kind: "consistent_lookup_unique", routes: true}
		if l.IDsFollowKey() { // the entry is in the row's own shard, so it can be in the row's own transaction
			w.kind = "lookup_unique"
		}
		p.lookups = append(p.lookups, w)
	}
	l.Shards = 2 // however many the configuration has, Vitess may have more
	for _, x := range lookup.IndexesOf(t) {
		if config.UniquePerShard || !x.NeedsLookup(l) || slices.ContainsFunc(p.lookups, func(w wantedLookup) bool { return w.index.Like(x) }) {
			continue
		}
		if err := checkIndex(t, l, x); err != nil {
			return p, err
		}
		// Vitess routes by the first column alone, and matches the entries that it finds with the values by their text.
		first := t.Column(x.Parts[0].Column)
		routes := len(x.Parts) == 1 && (first.Bits > 0 || first.Is("char", "varchar", "varbinary"))
		w := wantedLookup{x, lookupName("unique", t.Name, x), "consistent_lookup_unique", routes}
		if len(x.Parts) > 1 { // or vtgate would take the first column for unique. The lookup's own primary key keeps the whole unique
			w.kind = "consistent_lookup"
		}
		p.lookups = append(p.lookups, w)
	}
	return p, nil
}

// withRule returns a copy of a layout with the rule that the real key column needs. It refuses one that cannot place rows.
func withRule(wanted *layout.Layout, t *schema.Table) (_ *layout.Layout, err error) {
	l := *wanted
	if key := t.Column(l.Key); l.TextKey && key != nil {
		l.Rule, err = key.TextRule()
	}
	if err == nil {
		err = t.CheckPlacement(&l)
	}
	if err != nil {
		return nil, fault.New(fault.ErrUnsupported, "table %s: %v", l.Table, err)
	}
	return &l, nil
}

// keyVindex is named after its type, as Vitess joins two tables within each shard only if they share one vindex.
func keyVindex(l *layout.Layout, key *schema.Column) vschema.Vindex {
	kind := "unicode_loose_xxhash"
	switch {
	case !l.Hashed():
		kind = "reverse_bits" // which groups keys as their remainders by a power of two do
	case !l.TextKey:
		kind = "hash"
	case key.Collation == "":
		kind = "xxhash"
	}
	return vschema.Vindex{Name: kind, Type: kind, Columns: []string{key.Name}}
}

func checkIndex(t *schema.Table, l *layout.Layout, x lookup.Index) error {
	if err := x.Check(l, len(t.Primary) > 0); err != nil {
		return err
	}
	for _, part := range x.Parts {
		if c := t.Column(part.Column); part.Prefix > 0 || c.Computed || c.IsLong() {
			return fault.New(fault.ErrUnsupported, "table %s: Vitess cannot keep the unique index %s over all shards, as %s is indexed by a prefix or set by the server; "+
				"add %s to it, or accept uniqueness per shard (Table.UniquePerShard)", t.Name, x.Name, c.Name, l.Key)
		}
	}
	return nil
}

var unquotable = regexp.MustCompile(`[^a-z0-9_]`)

// lookupName needs no quotes, as Vitess puts it into SQL as it is. Other columns, types or collations give another name.
func lookupName(kind, table string, x lookup.Index) string {
	sum := crc32.ChecksumIEEE(fmt.Append(nil, table, lists.Map(x.Parts, func(p schema.Part) string { return strings.ToLower(p.Column) + lookup.ExactType(p) })))
	return layout.Staged(kind, fmt.Sprintf("%s_%08x", unquotable.ReplaceAllString(strings.ToLower(table), "_"), sum))
}

var slotsInName = regexp.MustCompile(`^` + ours + `ids(\d{1,4})_`)

// slotsOf returns the number of slots that the name of a table's lookup of IDs records, or 0.
func slotsOf(vindexes []vschema.Vindex) (slots int) {
	for _, v := range vindexes {
		if found := slotsInName.FindStringSubmatch(v.Name); found != nil {
			slots, _ = strconv.Atoi(found[1])
		}
	}
	return min(slots, layout.MaxSlots)
}

func (w wantedLookup) columns() []string {
	return lists.Map(w.index.Parts, func(p schema.Part) string { return p.Column })
}

// from returns the lookup's own names for its columns. Vitess does not quote them.
func (w wantedLookup) from() []string {
	names := make([]string, len(w.index.Parts))
	for i := range names {
		names[i] = "c" + strconv.Itoa(i+1)
	}
	return names
}

// vindex returns the owner's. Unless it routes, Vitess writes its entries and does not find rows through it.
func (w wantedLookup) vindex(owner string, routes bool) vschema.Vindex {
	v := vschema.Vindex{Name: w.table, Type: w.kind, Columns: w.columns(), Owner: owner, Params: map[string]string{
		"table": w.table, "from": strings.Join(w.from(), ","), "to": "keyspace_id",
	}}
	if w.index.Name != schema.PrimaryKey { // a row without an ID must be refused, or each shard would number it
		v.Params["ignore_nulls"] = "true"
	}
	if isApart(v) { // a lock that one of the further transactions takes would block the other
		v.Params["read_lock"] = "none"
	}
	if !routes {
		v.Name, v.Params["write_only"] = v.Name+"_unread", "true"
	}
	return v
}

func isApart(v vschema.Vindex) bool { return strings.HasPrefix(v.Type, "consistent_") }

// primary returns the vindex that places the lookup's own entries. Values that its column finds equal must share a shard.
// No vindex does that for a collation which ignores case, or for a date, so those entries are all in the first shard.
func (w wantedLookup) primary() vschema.Vindex {
	part := w.index.Parts[0]
	kind := ""
	switch c := schema.NewColumn(part.Column, part.Type, part.Collation, ""); {
	case w.index.Name == schema.PrimaryKey:
		kind = "reverse_bits"
	case c.Bits > 0:
		kind = "hash"
	case c.Is("varbinary"):
		kind = "xxhash"
	case c.Is("char", "varchar") && strings.HasSuffix(c.Collation, "_bin"):
		kind = "unicode_loose_xxhash" // which leaves out trailing spaces
	default:
		return vschema.Pin("c1")
	}
	return vschema.Vindex{Name: kind, Type: kind, Columns: []string{"c1"}}
}

// create returns the statement that makes the lookup's table.
func (w wantedLookup) create(table, comment string) string {
	columns := w.from()
	for i, part := range w.index.Parts {
		columns[i] += " " + lookup.ExactType(part) + " NOT NULL"
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS `%s` (%s, keyspace_id VARBINARY(128) NOT NULL, PRIMARY KEY (%s)) ENGINE=InnoDB COMMENT='%s'",
		table, strings.Join(columns, ", "), strings.Join(w.from(), ", "), comment)
}

// servedBy reports whether a vindex of the table's is a lookup on the same columns that Vitess maintains with the rows.
func (w wantedLookup) servedBy(v vschema.Vindex, owner string) bool {
	return v.Owner == owner && slices.Contains([]string{"consistent_lookup_unique", "consistent_lookup", "lookup_unique", "lookup"}, v.Type) &&
		v.Params["autocommit"] != "true" && v.Params["multi_shard_autocommit"] != "true" && slices.EqualFunc(v.Columns, w.columns(), strings.EqualFold)
}
