package keyspace

import (
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A ForeignKey is one that a statement declares. Each shard's server checks it among its own rows.
type ForeignKey struct {
	Parent              string
	Columns, References []string
	UpdateCascades      bool
}

// ForeignKeys returns those that a CREATE TABLE or an ALTER TABLE adds.
func ForeignKeys(text *sqltext.Text) (keys []ForeignKey) {
	names := func(open int) []string {
		return lists.Map(text.List(text.Inside(open)), func(s sqltext.Span) string { return text.Value(s.From) })
	}
	for i := range text.Len() {
		if !text.Is(i, "FOREIGN") || text.Is(i-1, "DROP") {
			continue
		}
		own := text.FindWord(sqltext.Span{From: i, To: text.Len()}, "(")
		other := text.FindWord(sqltext.Span{From: text.After(min(own, text.Len()-1)), To: text.Len()}, "(")
		if other >= text.Len() {
			continue // the server reports the fault
		}
		key := ForeignKey{Parent: text.Value(other - 1), Columns: names(own), References: names(other)}
		for at := text.After(other); at < text.Len() && !text.Is(at, ",", ")"); at++ {
			key.UpdateCascades = key.UpdateCascades || text.Is(at, "UPDATE") && text.Is(at+1, "CASCADE")
		}
		keys = append(keys, key)
	}
	return keys
}

// A Side is one of the two tables of a foreign key. Config is nil if it is not configured.
type Side struct {
	Table  *schema.Table
	Config *catalog.Configured
}

// layout returns nil for a table that is pinned.
func (s Side) layout() *layout.Layout {
	if s.Config == nil || len(s.Table.Columns) > 0 && s.Table.Column(s.Config.Wanted.Key) == nil {
		return nil
	}
	return s.Config.Wanted
}

// Check refuses a foreign key whose rows Vitess may put in different shards.
// follows is false if the parent has IDs that do not follow its key, although its layout says that new ones do.
func (key ForeignKey) Check(child, parent Side, follows bool) error {
	own, other := child.layout(), parent.layout()
	holds := own == nil && other == nil
	for i := 0; own != nil && other != nil && i < min(len(key.Columns), len(key.References)); i++ {
		byKey := strings.EqualFold(key.References[i], other.Key) && own.Hashed() == other.Hashed()
		byID := strings.EqualFold(key.References[i], other.ID) && other.IDsFollowKey() && follows && !own.Hashed()
		holds = holds || strings.EqualFold(key.Columns[i], own.Key) && (byKey || byID)
	}
	described := child.Table.Name + " (" + strings.Join(key.Columns, ", ") + ") to " + key.Parent
	if !holds {
		return fault.New(fault.ErrUnsupported, "the foreign key from %s cannot hold on Vitess, which may put the two rows in different shards; "+
			`leave it out, as the tag gorm:"constraint:-" does, or shard both tables by those columns`, described)
	}
	p, err := placementOf(child.Table, child.Config)
	if err == nil && key.UpdateCascades && slices.ContainsFunc(p.lookups, func(w wantedLookup) bool {
		return slices.ContainsFunc(w.columns(), func(name string) bool {
			return slices.ContainsFunc(key.Columns, func(column string) bool { return strings.EqualFold(name, column) })
		})
	}) {
		return fault.New(fault.ErrUnsupported, "the foreign key from %s has ON UPDATE CASCADE, which would change a unique value behind Vitess's lookup; leave that out", described)
	}
	return err
}
