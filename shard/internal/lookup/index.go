package lookup

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// An Index is a unique index, of a stored table or of one that is about to be made.
type Index struct {
	Name  string
	Hash  bool // it is MariaDB's index on long values, which the server cannot search by
	Parts []Part
}

// A Part is one column of an Index.
type Part struct {
	Column          string // empty for an expression
	Prefix          int    // how much of the value is indexed, or 0 for all of it
	Type, Collation string
	// Members has those of an ENUM or a SET as literals, if Type shows them wrongly.
	Members []string
}

// IndexesOf returns the unique indexes of a physical table. It leaves out a primary key
// that is a row number, since each shard counts that by itself.
func IndexesOf(t *schema.Table) (indexes []Index) {
	for _, stored := range t.Indexes {
		if stored.Name == schema.PrimaryKey && t.NumbersRows() {
			continue
		}
		x := Index{Name: stored.Name, Hash: stored.Method == "HASH"}
		for _, p := range stored.Parts {
			part := Part{Column: p.Column, Prefix: p.Prefix}
			if c := t.Column(p.Column); c != nil {
				part.Type, part.Collation = c.Type, c.Collation
			}
			x.Parts = append(x.Parts, part)
		}
		indexes = append(indexes, x)
	}
	return indexes
}

// HasIndex reports whether one of the indexes has that name.
func HasIndex(indexes []Index, name string) bool {
	return slices.ContainsFunc(indexes, func(x Index) bool { return x.Name == name })
}

// NeedsLookup reports whether the index would hold only within each shard of l. One that
// has the whole key or ID holds by itself, because rows that clash are in the same shard.
func (x Index) NeedsLookup(l *layout.Layout) bool {
	return l.Shards > 1 && !slices.ContainsFunc(x.Parts, func(p Part) bool { return p.Prefix == 0 && l.Places(p.Column) })
}

// inexact matches the types whose values, once read, do not surely equal themselves.
var inexact = regexp.MustCompile(`(?i)^\s*(float|double|real|bit)\b`)

// Obstacle says why no lookup can serve the index, or is empty.
func (x Index) Obstacle(tableHasPrimaryKey bool) string {
	switch {
	case x.Name == schema.PrimaryKey:
		return "it is the primary key and has no integer ID"
	case !tableHasPrimaryKey:
		return "the table has no primary key"
	}
	for _, p := range x.Parts {
		if p.Column == "" {
			return "it has an expression (index a generated column instead)"
		}
		if inexact.MatchString(p.Type) {
			return p.Column + " is a " + p.Type
		}
	}
	return ""
}

// Check refuses an index that has an Obstacle.
func (x Index) Check(l *layout.Layout, tableHasPrimaryKey bool) error {
	if obstacle := x.Obstacle(tableHasPrimaryKey); obstacle != "" {
		return fault.New(fault.ErrUnsupported, "table %s: the unique index %s cannot hold over all shards, as %s; "+
			"add %s to it, or accept uniqueness per shard (Table.UniquePerShard)", l.Table, x.Name, obstacle, l.Key)
	}
	return nil
}

// Like reports whether two indexes find the same values equal and can hold the same values. Their names do not matter.
func (x Index) Like(other Index) bool {
	return slices.EqualFunc(x.Parts, other.Parts, func(a, b Part) bool {
		return strings.EqualFold(a.Column, b.Column) && a.Prefix == b.Prefix && a.domain() == b.domain()
	})
}

var (
	displayWidth = regexp.MustCompile(`^((?:tiny|small|medium|big)?int|year)\(\d+\)`)
	storageNote  = regexp.MustCompile(` ?/\*[^*]*\*/$`)
	oneSpelling  = strings.NewReplacer("utf8_", "utf8mb3_", "binary", "")
)

// domain describes the values of a column, without what different servers spell differently.
func (p Part) domain() string {
	return storageNote.ReplaceAllString(displayWidth.ReplaceAllString(p.Type, "$1"), "") + " " + oneSpelling.Replace(p.Collation)
}
