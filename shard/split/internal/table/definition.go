package table

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Definition is the text of SHOW CREATE TABLE, which has a line for each column, index and constraint.
type Definition string

const quotedName = "`(?:[^`]|``)+`"

var (
	constraintLine = regexp.MustCompile("(?m)^  CONSTRAINT " + quotedName)
	indexLine      = regexp.MustCompile("(?m)^  (?:[A-Z]+ )?KEY " + quotedName)
	// Each shard's foreign key refers to a shard of its own.
	referredShard  = regexp.MustCompile("( REFERENCES `[^`]+?)_(g\\d+_)?\\d+`")
	numberedColumn = regexp.MustCompile("(?m)^(  " + quotedName + " [^'\n]*?) AUTO_INCREMENT")
	rowNumberLine  = regexp.MustCompile("(?m)^(  `my_row_id` [^'\n]*?)( /\\*!\\d+ INVISIBLE \\*/)")
	oldSpelling    = regexp.MustCompile("(?m)^(  " + quotedName + ` (?:[a-z]*int|year))\(\d+\)| /\* mariadb-5\.3 \*/| /\*!\d+ (?:DEFAULT )?ENCRYPTION='N' \*/`)
	// MySQL prints a column's character set or not, by how the table was made. The collation implies it.
	columnCharset = regexp.MustCompile(` CHARACTER SET \w+ COLLATE`)
)

// Definition reads the table's definition.
func (p Part) Definition(ctx context.Context) (Definition, error) {
	shown, err := p.Server.Record(ctx, "SHOW CREATE TABLE "+p.Quoted())
	if err == nil && shown["create table"] == "" {
		err = fmt.Errorf("%s is a view, not a table", p)
	}
	return Definition(shown["create table"]), err
}

// Logical takes out what is particular to one shard of l, or to a plain table if l is nil.
func (d Definition) Logical(l *layout.Layout, shard int) Definition {
	_, body, _ := strings.Cut(string(d), " (\n")
	d = Definition(numberedColumn.ReplaceAllString(nextAutoIncrement.ReplaceAllString(body, "$1"), "$1"))
	if l == nil {
		return d
	}
	// A name holds the shard's table or ends in its suffix. In the first kind, as in t_1_chk_1, a last number is its own.
	orElse := func(unsuffixed func(string) string) func(string) string {
		return func(name string) string {
			if logical := LogicalName(name, l, shard); logical != name {
				return logical
			}
			return unsuffixed(name)
		}
	}
	d = d.rename(indexLine, orElse(l.Logical))
	return d.rename(constraintLine, orElse(func(name string) string { return strings.TrimSuffix(name, l.Suffix(shard)) }))
}

// LogicalName undoes the names that the server and GORM make from a physical table's, such as idx_orders_3_sku.
func LogicalName(name string, l *layout.Layout, shard int) string {
	return strings.Replace("_"+name, "_"+l.Name(shard)+"_", "_"+l.Table+"_", 1)[1:]
}

// Create returns the statement that makes a shard from a Logical definition.
func (d Definition) Create(l *layout.Layout, shard int) string {
	return "CREATE TABLE IF NOT EXISTS " + sqltext.Quote(l.Name(shard)) + " (\n" + string(d.OfShard(l, shard))
}

// NumberingRows gives a Logical definition's RowNumber its AUTO_INCREMENT back.
func (d Definition) NumberingRows() Definition {
	return Definition(rowNumberLine.ReplaceAllString(string(d), "$1 AUTO_INCREMENT$2"))
}

// OfShard gives the constraints of a Logical definition the names that they have in a shard.
func (d Definition) OfShard(l *layout.Layout, shard int) Definition {
	return d.rename(constraintLine, func(name string) string { return l.Constraint(name, shard) })
}

// Current takes out what a server prints only for a table that an older version made, and so never for a copy.
func (d Definition) Current() Definition {
	return Definition(oldSpelling.ReplaceAllString(string(d), "$1"))
}

func (d Definition) rename(lines *regexp.Regexp, rename func(string) string) Definition {
	return Definition(lines.ReplaceAllStringFunc(string(d), func(line string) string {
		start, quoted, _ := strings.Cut(line, "`")
		return start + sqltext.Quote(rename(strings.ReplaceAll(quoted[:len(quoted)-1], "``", "`")))
	}))
}

// lines returns the columns in their order, then the rest in an order of our own.
func (d Definition) lines() []string {
	lines := strings.Split(columnCharset.ReplaceAllString(referredShard.ReplaceAllString(string(d), "$1`"), " COLLATE"), "\n")
	columns := 0
	for i, line := range lines {
		if lines[i] = strings.Trim(line, " ,"); strings.HasPrefix(line, "  `") {
			columns = i + 1
		}
	}
	slices.Sort(lines[columns:])
	return lines
}

// Difference says how one Logical definition differs from another, or is empty.
func (d Definition) Difference(usual Definition) string {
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

// Definitions returns the Logical definition of each shard.
func Definitions(ctx context.Context, parts []Part, l *layout.Layout) ([]Definition, error) {
	definitions := make([]Definition, len(parts))
	for shard, p := range parts {
		d, err := p.Definition(ctx)
		if err != nil {
			return nil, err
		}
		definitions[shard] = d.Logical(l, shard)
	}
	return definitions, nil
}

// Fingerprint changes when a definition does.
func Fingerprint(definitions ...Definition) string {
	sum := sha256.New()
	for _, d := range definitions {
		fmt.Fprintln(sum, d.lines())
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}

// Drift says, for each definition, how it differs from the most common one.
func Drift(definitions []Definition) []string {
	var usual Definition
	counts, most := map[string]int{}, 0
	for _, d := range definitions {
		kind := Fingerprint(d)
		if counts[kind]++; counts[kind] > most {
			usual, most = d, counts[kind]
		}
	}
	drift := make([]string, len(definitions))
	for i, d := range definitions {
		drift[i] = d.Difference(usual)
	}
	return drift
}
