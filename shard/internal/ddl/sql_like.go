package ddl

import (
	"cmp"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// withDefinitionOf turns CREATE TABLE .. LIKE into a statement that has the definition, which any server can run.
func withDefinitionOf(r *Runner, d *sqltext.DDL) (*sqltext.DDL, error) {
	source, text := d.Like[0].Name, d.Text
	l, err := usableLayout(r, source)
	if err != nil {
		return nil, err
	}
	from, err := r.Target(l, 0)
	if err != nil {
		return nil, err
	}
	var definition TableDefinition
	err = withScratch(r, cmp.Or(l, &layout.Layout{Table: source}), func() error {
		if _, err := from.query("CREATE TABLE " + trialTable + " LIKE " + sqltext.Quote(from.Physical(source))); err != nil {
			return err
		}
		described, errDescribed := r.db.describe(from.server, trialTable)
		shown, errShown := readDefinition(from.query, trialTable)
		if err := cmp.Or(errDescribed, errShown); err != nil {
			return err
		}
		definition, err = shown.Exact(r.ctx, from.Conn, described)
		return err
	})
	if err != nil {
		return nil, err
	}
	definition = definition.renamed(Renames{Constraint: func(name string) string {
		return strings.Trim(from.logicalText("'"+strings.Replace(name, trialTable, d.Tables[0].Name, 1)+"'"), "'")
	}})
	if l != nil && l.ID != "" && definition.CanNumber(l.ID) {
		definition = definition.Numbering(l.ID)
	}
	_, body, _ := strings.Cut(string(definition), " (\n")
	return readDDL(text.SQL[:text.End(d.Tables[0].At)]+" (\n"+body, text.Mode), nil
}
