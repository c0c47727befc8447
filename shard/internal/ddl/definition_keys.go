package ddl

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

const (
	quotedNames = `\(((?:` + quotedName + `(?:, ?)?)+)\)`
	keyAction   = `(RESTRICT|CASCADE|SET NULL|NO ACTION|SET DEFAULT)`
)

var (
	oneName = regexp.MustCompile(quotedName)
	// foreignKeyLine includes the comma before the line, which is never the first.
	foreignKeyLine = regexp.MustCompile(",\n  CONSTRAINT (" + quotedName + ") FOREIGN KEY " + quotedNames +
		" REFERENCES (?:(" + quotedName + `)\.)?(` + quotedName + ") " + quotedNames + "(?: ON DELETE " + keyAction + ")?(?: ON UPDATE " + keyAction + ")?")
)

func unquoted(name string) string {
	return strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(name, "`"), "`"), "``", "`")
}

func unquotedList(names string) []string {
	return lists.Map(oneName.FindAllString(names, -1), unquoted)
}

// A StoredKey is a foreign key as a definition has it. Its Parent is a physical table, and its Child is not set.
type StoredKey struct {
	Key      ForeignKey
	Database string // of the parent, if it is another
}

// ForeignKeys returns those of the definition.
func (d TableDefinition) ForeignKeys() []StoredKey {
	return lists.Map(foreignKeyLine.FindAllStringSubmatch(string(d), -1), func(part []string) StoredKey {
		return StoredKey{Database: unquoted(part[3]), Key: ForeignKey{
			Name: unquoted(part[1]), Columns: unquotedList(part[2]), Parent: unquoted(part[4]), References: unquotedList(part[5]),
			OnDelete: part[6], OnUpdate: part[7],
		}}
	})
}

// Clause returns the key as CREATE TABLE and ALTER TABLE .. ADD take it.
func (s StoredKey) Clause() string {
	key, parent := s.Key, sqltext.Quote(s.Key.Parent)
	if s.Database != "" {
		parent = sqltext.Quote(s.Database) + "." + parent
	}
	list := func(names []string) string { return "(" + strings.Join(lists.Map(names, sqltext.Quote), ", ") + ")" }
	clause := "CONSTRAINT " + sqltext.Quote(key.Name) + " FOREIGN KEY " + list(key.Columns) + " REFERENCES " + parent + " " + list(key.References)
	if key.OnDelete != "" {
		clause += " ON DELETE " + key.OnDelete
	}
	if key.OnUpdate != "" {
		clause += " ON UPDATE " + key.OnUpdate
	}
	return clause
}

// Like reports whether two keys have one name, parent and effect. Servers print an action that only refuses in several ways.
func (s StoredKey) Like(other StoredKey) bool {
	effect := strings.NewReplacer(" ON DELETE RESTRICT", "", " ON DELETE NO ACTION", "", " ON UPDATE RESTRICT", "", " ON UPDATE NO ACTION", "").Replace
	return strings.EqualFold(effect(s.Clause()), effect(other.Clause()))
}

// WithoutForeignKeys leaves their indexes.
func (d TableDefinition) WithoutForeignKeys() TableDefinition {
	return TableDefinition(foreignKeyLine.ReplaceAllString(string(d), ""))
}

// With adds an index or a constraint.
func (d TableDefinition) With(clause string) TableDefinition {
	return TableDefinition(strings.Replace(string(d), "\n)", ",\n  "+clause+"\n)", 1))
}

// Problem says why a server could not enforce the key between tables with these layouts, or is empty.
// A plain table has none. Migrations go by the same rule.
func (key ForeignKey) Problem(child, parent *layout.Layout) string {
	onePlainTable := &layout.Layout{Shards: 1, On: []string{layout.MainServer}}
	child, parent = cmp.Or(child, onePlainTable), cmp.Or(parent, onePlainTable)
	var withLookups []lookup.Index
	for _, x := range key.ChildIndexes {
		for _, u := range child.Uniques {
			if u.Index == x.Name {
				withLookups = append(withLookups, x)
			}
		}
	}
	return cmp.Or(key.placementProblem(child, parent), key.cascadeProblem(withLookups, parent))
}

// Unretired undoes what a rename to the retired name does to the names that the server has made up for a table's constraints.
func (d TableDefinition) Unretired(table string) TableDefinition {
	return d.renamed(Renames{Constraint: func(name string) string {
		if rest, ok := strings.CutPrefix(name, layout.Retired(table)); ok && (strings.HasPrefix(rest, "_ibfk_") || strings.HasPrefix(rest, "_chk_")) {
			return table + rest
		}
		return name
	}})
}

// CanNumber reports whether a column of a logical definition could be AUTO_INCREMENT. It could not if it has a
// default, or if a CHECK or a generated column uses it. Nor should it be if it takes its values from another table.
func (d TableDefinition) CanNumber(column string) bool {
	quoted := sqltext.Quote(column)
	for line := range strings.Lines(string(d)) {
		text, _ := sqltext.Scan(line, sqltext.Mode{}) // it has the tokens even so
		all := sqltext.Span{To: text.Len()}
		own := strings.HasPrefix(line, "  "+quoted+" ")
		if own && text.FindWord(all, "DEFAULT") < text.Len() {
			return false
		}
		uses, _, _ := strings.Cut(line, " REFERENCES ")
		if !own && (strings.HasPrefix(line, "  `") || strings.HasPrefix(line, "  CONSTRAINT ")) {
			for i := 1; i < text.Len() && text.Start(i) < len(uses); i++ {
				if text.Kind(i) == sqltext.Quoted && !text.Is(i-1, "CONSTRAINT") && strings.EqualFold(text.Value(i), column) {
					return false
				}
			}
		}
	}
	return true
}

// Numbering makes a column of a logical definition AUTO_INCREMENT, and gives it the index that this needs if it has none.
func (d TableDefinition) Numbering(column string) TableDefinition {
	quoted := regexp.QuoteMeta(sqltext.Quote(column))
	if !regexp.MustCompile("(?m)^  (?:PRIMARY KEY|(?:UNIQUE )?KEY " + quotedName + `) \(` + quoted + "[ ,)]").MatchString(string(d)) {
		d = d.With("KEY " + sqltext.Quote("gormshard_numbered") + " (" + sqltext.Quote(column) + ")")
	}
	return TableDefinition(regexp.MustCompile("(?m)^  "+quoted+" [^'\n]*? NOT NULL").ReplaceAllString(string(d), "$0 AUTO_INCREMENT"))
}

var numberedCheck = regexp.MustCompile("(?m)^  CONSTRAINT `CONSTRAINT_\\d+` CHECK ")

// WithUnnamedChecks leaves the CHECKs that MariaDB has numbered for the server to name, as MySQL needs each name once in a database.
func (d TableDefinition) WithUnnamedChecks() TableDefinition {
	return TableDefinition(numberedCheck.ReplaceAllString(string(d), "  CHECK "))
}
