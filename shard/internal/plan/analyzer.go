package plan

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// An analyzer fills a Plan. It holds what is needed only meanwhile, so that a
// cached plan does not keep the syntax tree alive.
type analyzer struct {
	*Plan
	tables  Tables
	err     error // the first refusal; analysis goes on harmlessly after it
	offsets []int // of each token in the parsed copy
	parser  *parser.Parser
	depth   int  // of subqueries, derived tables and CTEs around what is being read
	hinted  bool // the outermost SELECT's hints have been read
	end     int  // of the parsed tokens: before RETURNING, if there is one

	calls      calls
	blocks     []*block
	blockOf    map[*ast.SelectStmt]*block
	resolved   map[*ast.ColumnNameExpr]*column
	qualifies  map[int]*source // by the token of a qualifier
	conditions map[*source][]ast.ExprNode
	joins      map[*source][]join
	whole      map[*source]bool // all of its columns are selected
	loose      map[*block]bool  // has a WHERE condition that is pushed to no source
	unresolved []string         // qualifiers of the columns that were not found
}

func newAnalyzer(p *Plan, tables Tables) *analyzer {
	return &analyzer{
		Plan: p, tables: tables,
		blockOf:    map[*ast.SelectStmt]*block{},
		resolved:   map[*ast.ColumnNameExpr]*column{},
		qualifies:  map[int]*source{},
		conditions: map[*source][]ast.ExprNode{},
		joins:      map[*source][]join{},
		whole:      map[*source]bool{},
		loose:      map[*block]bool{},
	}
}

func (a *analyzer) fail(err error) {
	if a.err == nil {
		a.err = err
	}
}

func (a *analyzer) refuse(format string, args ...any) { a.fail(a.unsupported(format, args...)) }

// describe never returns nil, so that analysis can go on after an error.
func (a *analyzer) describe(database, name string) *schema.Table {
	if a.err == nil {
		table, err := a.tables.Describe(database, name)
		if a.fail(err); err == nil {
			if !slices.Contains(a.Uses, table) {
				a.Uses = append(a.Uses, table)
			}
			return table
		}
	}
	return &schema.Table{Name: name}
}

// finish derives what needs the whole statement: a subquery's route can
// depend on a condition that stands after it.
func (a *analyzer) finish() {
	defer a.releaseParser()
	mentioned := map[string]bool{}
	if a.change != nil && a.Target != nil { // a Pick reads them
		for _, name := range lookup.ImageColumns(a.Target, a.Target.Uniques) {
			mentioned[strings.ToLower(name)] = true
		}
	}
	for i := range a.text.Len() {
		if a.text.IsName(i) {
			mentioned[strings.ToLower(a.text.Value(i))] = true
		}
	}
	for _, s := range a.sources {
		a.route(s)
		var exposed []string
		for _, c := range s.columns {
			if mentioned[strings.ToLower(c.name)] || slices.Contains(s.table.Primary, c.name) || a.whole[s] && !c.def.Invisible {
				exposed = append(exposed, sqltext.Quote(c.name))
			}
		}
		if s.exposed = strings.Join(exposed, ","); s.exposed == "" {
			s.exposed = "1"
		}
	}
	for _, b := range a.blocks {
		a.unknownName = a.unknownName || b.opaque
		if slices.ContainsFunc(b.sources, (*source).sharded) {
			a.planBranches(b)
		}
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
func (a *analyzer) findColumn(in *scope, qualifier, name string) (found *column, settled bool) {
	if in.block == nil {
		return nil, false
	}
	sources := in.only
	if sources == nil {
		sources = in.block.sources
	}
	for _, s := range sources {
		switch c := s.column(name); {
		case qualifier != "" && a.env.SameName(s.alias, qualifier):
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
