package plan

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// An analyzer reads the queries of a statement into a Plan's blocks and sources. It holds what is
// needed only meanwhile, so that a cached plan does not keep the syntax tree alive.
type analyzer struct {
	plan   *Plan
	text   *sqltext.Text // the plan's
	errs   *firstError
	syntax *syntax
	names  *resolver

	depth   int  // of subqueries, derived tables and CTEs around what is being read
	hinted  bool // the outermost SELECT's hints have been read
	expands bool // a * or a natural join has relied on a table's list of columns

	calls      calls
	blocks     []*block
	blockOf    map[*ast.SelectStmt]*block
	conditions map[*source][]ast.ExprNode // that can rule out rows of the source
}

func newAnalyzer(p *Plan, tables Tables) *analyzer {
	errs := &firstError{plan: p}
	return &analyzer{
		plan: p, text: p.text, errs: errs, syntax: &syntax{text: p.text, errs: errs},
		names:   &resolver{plan: p, errs: errs, tables: tables, resolved: map[*ast.ColumnNameExpr]*column{}, qualifies: map[int]*source{}},
		blockOf: map[*ast.SelectStmt]*block{}, conditions: map[*source][]ast.ExprNode{},
	}
}

// dml analyses a query or a write. named has the names in it that may be sharded tables.
func (a *analyzer) dml(named []sqltext.TableRef) {
	defer a.syntax.releaseParser()
	statement, err := a.syntax.parse(named)
	if err != nil {
		a.errs.refuse("the SQL could not be understood (%v); rewrite it, or name a physical table", err)
		return
	}
	p := a.plan
	p.tail = span{From: a.syntax.end, To: a.text.Len()}
	p.Kind, p.Returning, p.setVars = Read, !p.tail.Empty(), readSetVars(a.text)
	switch s := statement.(type) {
	case *ast.SelectStmt, *ast.SetOprStmt:
		p.isQuery = true
		_, p.root = a.query(s, nil)
	case *ast.InsertStmt:
		analyzeInsert(a, s)
	case *ast.UpdateStmt:
		analyzeUpdate(a, s)
	case *ast.DeleteStmt:
		analyzeDelete(a, s)
	case *ast.SetStmt, *ast.DoStmt:
		a.walk(s, &scope{block: &block{}}, inOther)
	default:
		a.errs.refuse("this kind of statement cannot be routed")
	}
	if a.errs.err == nil {
		a.finish()
	}
	if a.errs.err == nil && p.env.Vitess {
		p.hazard.equations = findEquations(a, statement)
	}
}

// finish derives what needs the whole statement. For example, the shards
// of a subquery can depend on a condition that stands after it.
func (a *analyzer) finish() {
	p := a.plan
	a.errs.add(a.calls.finish(p, a.blocks))
	mentioned := mentionedColumns(p)
	for _, s := range p.sources {
		s.filter = filterBuilder{syntax: a.syntax, names: a.names, edits: p.edits}.forSource(s, a.conditions)
		s.classifyJoins()
		s.exposed = s.neededColumns(mentioned)
	}
	for _, b := range a.blocks {
		p.unknownName, p.nests = p.unknownName || b.opaque, p.nests || b.depth > 0
		if slices.ContainsFunc(b.sources, (*source).sharded) {
			planBranches(p, b)
		}
	}
	if slices.ContainsFunc(p.Uses, func(t *schema.Table) bool { return t.Remote }) {
		p.joinable = findJoinable(p, a.blocks, mentioned)
		p.summaries = findSummaries(a.blocks)
		p.needsMain, p.mainOnly = tiesToMain(p)
		p.stream = newStreamShape(p)
	}
	p.locators = findLocators(p)
	p.repeatable, p.orderHint, p.paged = hasNoEffect(p) && hasFixedColumns(p), orderHint(p), pageColumn(p)
	p.timeOrdered, p.byTimeID = timeOrdered(p, a.calls), byTimeID(p, a.calls)
	if p.change != nil {
		a.errs.add(p.change.planLookups(p))
	}
}

// walk returns the content of an expression.
func (a *analyzer) walk(node ast.Node, in *scope, where clause) content {
	w := &walker{queries: a, plan: a.plan, text: a.text, syntax: a.syntax, names: a.names, calls: &a.calls, scope: in, in: where}
	in.current = w
	node.Accept(w)
	in.current = nil
	slices.SortFunc(w.found.leaves, func(x, y leaf) int { return x.span.From - y.span.From })
	return w.found
}

// noteNumber notes that c, if it is an ENUM or SET, is used by its members' numbers.
func (a *analyzer) noteNumber(c *column) {
	if c != nil && c.def.Enumerated() {
		a.plan.enumUses = append(a.plan.enumUses, enumUse{column: c, numeric: true})
	}
}

func (a *analyzer) noteOrdering(c *column, written span) {
	if c != nil && c.def.Enumerated() {
		a.plan.enumUses = append(a.plan.enumUses, enumUse{column: c, ordering: true})
		a.plan.edits.at(written.From).ordering = &columnUse{written, c}
	}
}

// planUtility plans the few statements besides DML that have a meaning on shards. ref is the first sharded table.
func planUtility(p *Plan, names *resolver, ref sqltext.TableRef) error {
	text := p.text
	last, definesOther := ref.At == text.Len()-1, text.Is(0, "CREATE", "ALTER") && p.subject != ref.Name
	switch {
	case text.Is(0, "TRUNCATE") && last:
		p.Kind, p.Target = Truncate, names.describe(ref.Database, ref.Name)
	case text.Is(0, "DESC", "DESCRIBE", "EXPLAIN") && last && ref.At <= 3 && !text.Is(1, "TABLE"),
		text.Is(0, "SHOW") && (text.Is(1, "COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS") || text.Is(2, "COLUMNS", "FIELDS")) && !text.Is(ref.At+1, "FROM", "IN"):
		p.Kind, p.Target = Read, names.describe(ref.Database, ref.Name)
		p.edits.at(ref.At).target = true
	case text.Is(0, "EXPLAIN", "DESC", "DESCRIBE"):
		return p.unsupported("EXPLAIN the physical SQL, which shard.Explain gives")
	case text.Is(ref.At-1, "REFERENCES"), ref.Database != "" && text.Is(ref.At-3, "REFERENCES"):
		return p.unsupported("a foreign key cannot refer to all the shards of %s; leave it out, or shard this table by that column and have AutoMigrate create both", ref.Name)
	case definesOther && text.Contains(span{To: ref.At}, "VIEW"):
		return p.unsupported("a view cannot read the shards of %s; use its query as a subquery or a scope instead", ref.Name)
	case definesOther && text.Is(0, "CREATE") && text.Is(1, "TABLE", "TEMPORARY"):
		return p.unsupported("a table cannot be made from %s; create it with its own columns, then copy the rows with INSERT .. SELECT", ref.Name)
	default:
		return p.unsupported("%s cannot be routed; name the physical tables, or do without it", strings.ToUpper(text.Token(0)))
	}
	return nil
}
