package ddl

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A TableDefinition is the text of SHOW CREATE TABLE, which has a line for each column, index and
// constraint. A logical definition is what Logical leaves of one: the part that all shards have in common.
type TableDefinition string

const quotedName = "`(?:[^`]|``)+`"

var (
	// referredShard finds the suffix by which each shard's foreign key refers to a shard of its own.
	referredShard = regexp.MustCompile("( REFERENCES `[^`]+?)_(g\\d+_)?\\d+`")
	indexLine     = regexp.MustCompile("(?m)^  KEY (" + quotedName + ")")
	rowNumberLine = regexp.MustCompile("(?m)^(  `my_row_id` [^'\n]*?)( /\\*!\\d+ INVISIBLE \\*/)")
	oldSpelling   = regexp.MustCompile("(?m)^(  " + quotedName + ` (?:[a-z]*int|year))\(\d+\)| /\* mariadb-5\.3 \*/| /\*!\d+ (?:DEFAULT )?ENCRYPTION='N' \*/`)
	// MySQL prints a column's character set or not, by how the table was made. The collation implies it.
	columnCharset = regexp.MustCompile(` CHARACTER SET \w+ COLLATE`)
	// counterOption finds the option wherever it is among the table's, such as after a TABLESPACE, but not in a name or a string.
	counterOption = regexp.MustCompile("(?m)^\\)(?:[^'`\n]|" + quotedName + ")*? AUTO_INCREMENT=(\\d+)")
)

// Counter returns the next AUTO_INCREMENT value, or 0 if the definition shows none.
func (d TableDefinition) Counter() (next uint64) {
	if found := counterOption.FindStringSubmatch(string(d)); found != nil {
		next, _ = strconv.ParseUint(found[1], 10, 64) // it is digits, from a 64-bit counter
	}
	return next
}

// Logical takes out what is particular to one shard of l, or to a plain table if l is nil: the table's
// name, AUTO_INCREMENT, and the shard's part in the names of indexes and constraints.
func (d TableDefinition) Logical(l *layout.Layout, shard int) TableDefinition {
	renames := Renames{NoAutoIncrement: true, NoCounter: true}
	if l != nil {
		// A name either holds the shard's table or ends in its suffix. The table is tried
		// first, because the last number of a name such as t_1_chk_1 is no suffix.
		orElse := func(unsuffixed func(string) string) func(string) string {
			return func(name string) string {
				if logical := withLogicalTable(name, l, shard); logical != name {
					return logical
				}
				return unsuffixed(name)
			}
		}
		unsuffixed := func(name string) string {
			// MariaDB calls a CHECK without a name CONSTRAINT_1 in every shard, and that number is no suffix.
			if logical := strings.TrimSuffix(name, l.Suffix(shard)); logical != "CONSTRAINT" {
				return logical
			}
			return name
		}
		keys := d.ForeignKeys()
		renames.Constraint = func(name string) string {
			// A name that was cut to fit its suffix may survive whole in the index that was made for the key.
			for _, found := range indexLine.FindAllStringSubmatch(string(d), -1) {
				if index := unquoted(found[1]); len([]rune(name)) == layout.MaxNameLength && l.Constraint(index, shard) == name {
					return index
				}
			}
			return orElse(unsuffixed)(name)
		}
		renames.Index = orElse(func(name string) string {
			// The server names an index that it makes for a foreign key after the key.
			if slices.ContainsFunc(keys, func(stored StoredKey) bool { return stored.Key.Name == name }) {
				return unsuffixed(name)
			}
			return l.Logical(name)
		})
	}
	_, body, _ := strings.Cut(string(d), " (\n")
	return TableDefinition(body).renamed(renames)
}

func (d TableDefinition) renamed(renames Renames) TableDefinition {
	text, _ := sqltext.Scan(string(d), sqltext.Mode{}) // it has the tokens even so
	return TableDefinition(renames.Apply(text))
}

// withLogicalTable undoes the names that the server and GORM make from a physical table's, such as idx_orders_3_sku.
func withLogicalTable(name string, l *layout.Layout, shard int) string {
	return strings.Replace("_"+name, "_"+l.Name(shard)+"_", "_"+l.Table+"_", 1)[1:]
}

// NumberingRows gives AUTO_INCREMENT back to a logical definition's row number. See schema.Column.IsRowNumber.
func (d TableDefinition) NumberingRows() TableDefinition {
	return TableDefinition(rowNumberLine.ReplaceAllString(string(d), "$1 AUTO_INCREMENT$2"))
}

// OfShard gives the constraints of a logical definition the names that they have in a shard of l. The
// definition is from a shard of earlier, or from a plain table if that is nil.
func (d TableDefinition) OfShard(earlier, l *layout.Layout, shard int) TableDefinition {
	return d.renamed(Renames{Constraint: func(name string) string { return l.Refit(name, earlier, shard) }})
}

// Current takes out what a server prints only for a table that an older version made, and so never for a copy.
func (d TableDefinition) Current() TableDefinition {
	return TableDefinition(oldSpelling.ReplaceAllString(string(d), "$1"))
}

// lines returns the columns in their order, then the rest in an order of our own.
func (d TableDefinition) lines() []string {
	lines := strings.Split(columnCharset.ReplaceAllString(referredShard.ReplaceAllString(string(d), "$1`"), " COLLATE"), "\n")
	columns := 0
	for i, line := range lines {
		lines[i] = strings.Trim(line, " ,")
		if strings.HasPrefix(line, "  `") {
			columns = i + 1
		}
	}
	slices.Sort(lines[columns:])
	return lines
}

// Difference says how one logical definition differs from another, or is empty.
func (d TableDefinition) Difference(usual TableDefinition) string {
	ours, theirs := d.lines(), usual.lines()
	if slices.Equal(ours, theirs) {
		return ""
	}
	var found []string
	for _, line := range ours {
		if !slices.Contains(theirs, line) {
			found = append(found, "has "+line)
		}
	}
	for _, line := range theirs {
		if !slices.Contains(ours, line) {
			found = append(found, "lacks "+line)
		}
	}
	if len(found) == 0 {
		return "has its columns in another order"
	}
	return strings.Join(found, "; ")
}

// Fingerprint returns a hash that changes when one of the logical definitions does. An unfinished split stores it.
func Fingerprint(definitions ...TableDefinition) string {
	sum := sha256.New()
	for _, d := range definitions {
		fmt.Fprintln(sum, d.lines())
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}

// Drift says, for each definition, how it differs from the most common one.
func Drift(definitions []TableDefinition) []string {
	var usual TableDefinition
	counts, most := map[string]int{}, 0
	for _, d := range definitions {
		kind := Fingerprint(d)
		counts[kind]++
		if counts[kind] > most {
			usual, most = d, counts[kind]
		}
	}
	return lists.Map(definitions, func(d TableDefinition) string { return d.Difference(usual) })
}

// CreateAs makes a table from a logical definition, with the constraints named as they are, unless it exists.
func (d TableDefinition) CreateAs(table string) string {
	return "CREATE TABLE IF NOT EXISTS " + sqltext.Quote(table) + " (\n" + string(d)
}
