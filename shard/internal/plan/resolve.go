package plan

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A resolver finds the tables and the columns that a statement's names mean.
type resolver struct {
	plan      *Plan
	errs      *firstError
	tables    Tables
	resolved  map[*ast.ColumnNameExpr]*column
	qualifies map[int]*source // by the token of a qualifier
	// unresolved is true once a column has not been found.
	unresolved bool
}

// describe never returns nil, so that analysis can go on after an error.
func (r *resolver) describe(database, name string) *schema.Table {
	var table *schema.Table
	if r.errs.err == nil {
		table, r.errs.err = r.tables.Describe(database, name)
	}
	if r.errs.err != nil {
		return &schema.Table{Name: name}
	}
	r.plan.Uses = including(r.plan.Uses, table)
	return table
}

// tableSource makes s a source of that table.
func (r *resolver) tableSource(s *source, database, name string) {
	s.table = r.describe(database, name)
	if database != "" {
		s.prefix = sqltext.Quote(database) + "."
	}
	for i := range s.table.Columns {
		def := &s.table.Columns[i]
		s.columns = append(s.columns, &column{name: def.Name, source: s, def: def})
	}
}

// A scope says what names mean inside a block.
type scope struct {
	parent *scope
	block  *block    // nil in a scope that only adds a CTE
	only   []*source // if not nil, the sources of block that are in sight
	cte    *commonTable
	// current is the walk that is under way in this scope, if any.
	current *walker
}

type commonTable struct {
	name     string
	columns  []*column
	query    *block
	open     bool   // its own definition is being read
	changing bool   // its rows can differ each time that it is evaluated
	scope    *scope // that it is defined in
}

func (s *scope) commonTable(name string) *commonTable {
	for ; s != nil; s = s.parent {
		if s.cte != nil && strings.EqualFold(s.cte.name, name) {
			return s.cte
		}
	}
	return nil
}

// eachBlock visits the blocks from s outwards, stopping before scope until.
func (s *scope) eachBlock(until *scope, visit func(*block)) {
	for ; s != nil && s != until; s = s.parent {
		if s.block != nil {
			visit(s.block)
		}
	}
}

// findColumn returns a column of the scope's own sources. Of several with that
// name it gives the one that USING means; anything else the server rejects.
// settled is true if enclosing scopes need not be searched.
func (r *resolver) findColumn(in *scope, qualifier, name string) (found *column, settled bool) {
	if in.block == nil {
		return nil, false
	}
	sources := in.only
	if sources == nil {
		sources = in.block.sources
	}
	for _, s := range sources {
		switch c := s.column(name); {
		case qualifier != "" && r.plan.env.SameName(s.alias, qualifier):
			return c, true
		case qualifier != "" || c == nil:
		case found != nil && in.block.rightUsing:
			return nil, true
		case found == nil:
			found = c
		}
	}
	return found, found != nil
}

// find is findColumn for a name of the tree.
func (r *resolver) find(in *scope, name *ast.ColumnName) (found *column, settled bool) {
	return r.findColumn(in, nameOf(name.Table), nameOf(name.Name))
}

// columnOf returns the column that an expression consists of, once it has been walked, or nil.
func (r *resolver) columnOf(expr ast.ExprNode) *column {
	reference, _ := unparenthesized(expr).(*ast.ColumnNameExpr)
	return r.resolved[reference]
}

// noteQualifier records whose name qualifies the column or wildcard written there.
func (r *resolver) noteQualifier(written span, s *source) {
	if written.To-written.From >= 3 {
		r.qualifies[written.To-3] = s
	}
	if written.To-written.From == 5 && s.sharded() {
		r.plan.edits.at(written.From).database = true
	} else if written.To-written.From == 5 {
		s.inPlace = true
	}
}

// renameQualifiers has each name that qualifies a column of s follow its table.
func (r *resolver) renameQualifiers(s *source, from int) {
	text, returning := r.plan.text, r.plan.tail.From
	for i := from; i < text.Len(); i++ {
		owner, known := r.qualifies[i]
		if text.IsName(i) && text.Is(i+1, ".") && !text.Is(i+3, ".") && r.plan.env.SameName(text.Value(i), s.alias) && (!known || owner == s) {
			r.plan.edits.at(i).target = true
			if i > returning && !keepsName(text, returning, i) {
				r.errs.refuse("an expression of RETURNING would be named after a shard; give it a name with AS")
			}
		}
	}
}

// keepsName reports whether the field of RETURNING around token i has a name apart from its text.
func keepsName(text *sqltext.Text, returning, i int) bool {
	fields := text.List(span{From: returning + 1, To: text.Len()})
	at := slices.IndexFunc(fields, func(field span) bool { return field.Has(i) })
	return at < 0 || fields[at].To == fields[at].From+3 || text.Is(fields[at].To-2, "AS")
}

func (s *source) column(name string) *column {
	return first(s.columns, func(c *column) bool { return strings.EqualFold(c.name, name) })
}
