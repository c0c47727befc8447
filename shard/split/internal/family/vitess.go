package family

import (
	"maps"

	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/keyspace"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// OnVitess returns a member of a hand-over as package keyspace takes it, with its types as MySQL will print them.
// The names of its lookups depend on those.
func (t *Table) OnVitess() keyspace.Side {
	logical := *t.Schema
	logical.Name = t.Name
	logical.Columns = make([]schema.Column, len(t.Schema.Columns))
	for i, c := range t.Schema.Columns {
		c.Type = schema.WithoutWidth(c.Type)
		logical.Columns[i] = c
	}
	logical.Indexes = make([]schema.Index, len(t.Schema.Indexes))
	for i, x := range t.Schema.Indexes {
		x.Parts = append([]schema.Part(nil), x.Parts...)
		for at := range x.Parts {
			x.Parts[at].Type = schema.WithoutWidth(x.Parts[at].Type)
		}
		logical.Indexes[i] = x
	}
	return keyspace.Side{Table: &logical, Config: t.Member.Configured()}
}

// VSchema returns what a keyspace needs for the members of a hand-over, and for its own record of that.
func (f *Family) VSchema() (vschema.VSchema, error) {
	whole := vschema.VSchema{keyspace.ArrivalTable: {vschema.Pin("name")}}
	for _, t := range f.Members {
		side := t.OnVitess()
		own, err := keyspace.Wanted(side.Table, side.Config)
		if err != nil {
			return nil, err
		}
		maps.Copy(whole, own)
	}
	return whole, nil
}

// VitessProblem refuses a link between members of a hand-over that Vitess could not keep.
func (l *Link) VitessProblem() error {
	key := keyspace.ForeignKey{Parent: l.Parent.Name, Columns: l.Key.Columns, References: l.Key.References, UpdateCascades: l.Key.OnUpdate == "CASCADE"}
	return key.Check(l.Child.OnVitess(), l.Parent.OnVitess(), true)
}
