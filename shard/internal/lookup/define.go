package lookup

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Lookup returns the catalog's record of the lookup for an index that has no Obstacle.
func (x Index) Lookup(l *layout.Layout) layout.Unique {
	// Catalogs store the table's name, so the text that it is made from must never change.
	u := layout.Unique{Index: x.Name, Table: l.LookupName(x.Name + x.tableBody(Part.printedType))}
	for _, p := range x.Parts {
		u.Columns = append(u.Columns, p.Column)
	}
	return u
}

// CreateLookup is the statement that makes the table of the index's lookup.
func (x Index) CreateLookup(table string) string {
	return "CREATE TABLE IF NOT EXISTS " + sqltext.Quote(table) + x.tableBody(Part.ExactType)
}

// AlterLookup is the statement that gives that table the true Members of each column.
func (x Index) AlterLookup(table string) string {
	return "ALTER TABLE " + sqltext.Quote(table) + " MODIFY " + strings.Join(x.columns(Part.ExactType), ", MODIFY ")
}

func (x Index) columns(typeOf func(Part) string) (definitions []string) {
	for _, p := range x.Parts {
		definitions = append(definitions, sqltext.Quote(p.Column)+" "+typeOf(p)+" NOT NULL")
	}
	return definitions
}

func (x Index) tableBody(typeOf func(Part) string) string {
	key := make([]string, len(x.Parts))
	for i, p := range x.Parts {
		key[i] = sqltext.Quote(p.Column)
		if p.Prefix > 0 {
			key[i] += fmt.Sprintf("(%d)", p.Prefix)
		}
	}
	keys := "PRIMARY KEY (" + strings.Join(key, ",") + ")"
	if x.Hash {
		keys = "UNIQUE KEY (" + strings.Join(key, ",") + ") USING HASH, KEY (" + key[0] + ")"
	}
	return " (" + strings.Join(x.columns(typeOf), ", ") + ", " + SlotColumn + " SMALLINT NOT NULL, " + keys + ") ENGINE=InnoDB"
}

func (p Part) printedType() string {
	if p.Collation != "" {
		return p.Type + " COLLATE " + p.Collation
	}
	return p.Type
}

// ExactType returns the column's type and collation as SQL, with its true Members.
func (p Part) ExactType() string {
	kind, _, _ := strings.Cut(p.Type, "(")
	if kind != "enum" && kind != "set" {
		return p.printedType()
	}
	if p.Members != nil {
		p.Type = kind + "(" + strings.Join(p.Members, ",") + ")"
	}
	return p.Type + " COLLATE " + cmp.Or(p.Collation, "binary") // which MySQL does not show
}
