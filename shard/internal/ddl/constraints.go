package ddl

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// The name of a CHECK or a FOREIGN KEY belongs to the whole database, so each shard has its own for it. That is the
// logical name with the shard's suffix, or one that the server has made from the shard's name, such as orders_3_ibfk_1.

var (
	storedCheckLine = regexp.MustCompile("(?m)^  CONSTRAINT (" + quotedName + ") CHECK (.*?),?$")
	plainIndexLine  = regexp.MustCompile("(?m)^  KEY (" + quotedName + ") (.*?),?$")
	engineOption    = regexp.MustCompile(`(?m)^\).*? ENGINE=(\w+)`)
	anySuffix       = regexp.MustCompile(`^(_g\d+)?_\d+$`)
)

// A storedItem is one line of a definition: a name, and what follows it.
type storedItem struct{ name, body string }

func (d TableDefinition) items(line *regexp.Regexp) []storedItem {
	return lists.Map(line.FindAllStringSubmatch(string(d), -1), func(part []string) storedItem { return storedItem{unquoted(part[1]), part[2]} })
}

func (d TableDefinition) checks() []storedItem { return d.items(storedCheckLine) }

func (d TableDefinition) plainIndexes() []storedItem { return d.items(plainIndexLine) }

// constraints returns the names of the CHECKs and the foreign keys.
func (d TableDefinition) constraints() []string {
	return append(lists.Map(d.checks(), func(c storedItem) string { return c.name }), lists.Map(d.ForeignKeys(), func(s StoredKey) string { return s.Key.Name })...)
}

func (d TableDefinition) hasIndex(name string) bool {
	return regexp.MustCompile(`(?im)^  (\w+ )?KEY ` + regexp.QuoteMeta(sqltext.Quote(name)) + ` \(`).MatchString(string(d))
}

func (d TableDefinition) engine() string {
	if found := engineOption.FindStringSubmatch(string(d)); found != nil {
		return found[1]
	}
	return ""
}

// definition returns the shard's. Without an answer it is empty, and the server then refuses a name that it lacks.
func (t Target) definition() TableDefinition {
	d, _ := readDefinition(t.query, t.Layout.Name(t.Shard))
	return d
}

// storedConstraint returns the shard's name for a constraint, or the logical one if it has none such.
func (t Target) storedConstraint(name string) string {
	l, stored := t.Layout, t.definition().constraints()
	for _, means := range []func(string) bool{
		func(s string) bool { return strings.EqualFold(s, l.Constraint(name, t.Shard)) },
		func(s string) bool { return strings.EqualFold(withLogicalTable(s, l, t.Shard), name) },
		func(s string) bool { // a split has carried over the suffix of an earlier layout
			rest, ok := strings.CutPrefix(strings.TrimSuffix(strings.ToLower(s), l.Suffix(t.Shard)), strings.ToLower(name))
			return ok && anySuffix.MatchString(rest) && (strings.HasPrefix(rest, "_g") || generatedName(l.Table).MatchString(name))
		},
	} {
		if at := slices.IndexFunc(stored, means); at >= 0 {
			return stored[at]
		}
	}
	return name
}

// generatedName matches the start of the names that MySQL makes up for the constraints of a table.
func generatedName(table string) *regexp.Regexp {
	return regexp.MustCompile(`^` + regexp.QuoteMeta(table) + `_(ibfk|chk)_(\d+)`)
}

// storedIndex returns the shard's name for an index that the server has named after a foreign key.
func (t Target) storedIndex(name string) string {
	if stored := t.Layout.Constraint(name, t.Shard); t.Layout.Logical(stored) == name && t.definition().hasIndex(stored) {
		return stored
	}
	return name
}

// nameIndexes gives an index that the server has made for a foreign key the name that it would have in one table.
// It leaves one whose suffix every reader of definitions can tell, since a renamed index no longer gives way to a better one.
func (t Target) nameIndexes() error {
	l, d := t.Layout, t.definition()
	for _, stored := range d.ForeignKeys() {
		name := stored.Key.Name
		logical := strings.TrimSuffix(name, l.Suffix(t.Shard))
		if generatedName(l.Table).MatchString(logical) {
			logical = stored.Key.Columns[0]
		}
		if l.Logical(name) != name || !d.hasIndex(name) || d.hasIndex(logical) {
			continue
		}
		if _, err := t.query("ALTER TABLE " + sqltext.Quote(l.Name(t.Shard)) + " RENAME INDEX " + sqltext.Quote(name) + " TO " + sqltext.Quote(logical)); err != nil {
			return err
		}
	}
	return nil
}

// spellOut returns a statement that means the same for the logical table, without the forms that a shard would take otherwise.
//
// SERIAL hides an AUTO_INCREMENT. And the server numbers an unnamed constraint after those that
// it has named in that shard, so it would use again a number that a split has carried over.
func (t Target) spellOut(d *sqltext.DDL) *sqltext.DDL {
	l, text := t.Layout, d.Text
	highest, carried := map[string]int{}, map[string]bool{}
	if d.Action == sqltext.Alter && (len(d.Parents) > 0 || d.Has("CHECK")) {
		for _, name := range t.definition().constraints() {
			logical := withLogicalTable(name, l, t.Shard)
			if found := generatedName(l.Table).FindStringSubmatch(logical); found != nil {
				number, _ := strconv.Atoi(found[2])
				highest[found[1]], carried[found[1]] = max(highest[found[1]], number), carried[found[1]] || logical == name
			}
		}
	}
	var spelled strings.Builder
	copied := 0
	replace := func(from, to int, with string) {
		spelled.WriteString(text.SQL[copied:text.Start(from)] + with)
		copied = text.End(to)
	}
	for i := d.Body.From; i < d.Body.To; i++ {
		kind := map[bool]string{true: "chk", false: "ibfk"}[text.Is(i, "CHECK")]
		switch {
		case text.Is(i, "SERIAL") && text.Is(i+1, "DEFAULT") && text.Is(i+2, "VALUE"):
			replace(i, i+2, "NOT NULL AUTO_INCREMENT UNIQUE")
		case text.Is(i, "SERIAL") && text.IsName(i-1) && strings.EqualFold(text.Value(i-1), l.ID):
			replace(i, i, "BIGINT UNSIGNED NOT NULL AUTO_INCREMENT UNIQUE")
		case text.Is(i-1, "ADD") && text.Is(i, "CHECK", "FOREIGN") && carried[kind] && (!text.Mode.MariaDB || text.Is(i+2, "(") && kind == "ibfk"):
			highest[kind]++
			replace(i, i, "CONSTRAINT "+sqltext.Quote(l.Table+"_"+kind+"_"+strconv.Itoa(highest[kind]))+" "+text.Token(i))
		}
	}
	return readDDL(spelled.String()+text.SQL[copied:], text.Mode)
}

// readDDL returns nil for a text that is no DDL.
func readDDL(statement string, mode sqltext.Mode) *sqltext.DDL {
	text, _ := sqltext.Scan(statement, mode) // the server reports a fault
	return text.DDL()
}
