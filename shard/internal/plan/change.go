package plan

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// A change is an UPDATE or a DELETE.
type change struct {
	block *block
	with  span // before the verb
	verb  span // with its modifiers
	head  span // all before WHERE
	sets  span // of an UPDATE
	order span // with its keywords

	targets []*source // what is written, the sharded sources first
	moves   []move
	pick    *pushdown
	// setsFromOthers is true if an assignment needs more than the row that it changes.
	setsFromOthers bool
	// setsOnce is true if an assignment has a changing value that one statement computes once.
	setsOnce bool
	// setsInTurn is true if an assignment calls a sequence or a stored function, which can tell the order of the rows.
	setsInTurn bool

	assigned []assigned
	lookups  []layout.Unique // the lookups that it alters; pick then gives images
}

var modifiers = []string{"LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE"}

// newChange starts the analysis of an UPDATE or a DELETE. It also returns the scope of the change's block.
func newChange(a *analyzer, with *ast.WithClause) (*change, *scope) {
	p, text := a.plan, a.text
	c := &change{block: &block{hint: p.setVars.hint}} // the hint is for its Pick
	c.verb.From = text.FindWord(text.All(), "UPDATE", "DELETE")
	c.verb.To = text.Find(span{From: c.verb.From + 1, To: a.syntax.end}, func(i int) bool { return !text.Is(i, modifiers...) })
	c.with.To = c.verb.From
	p.Kind, p.change, p.root = Change, c, c.block
	return c, &scope{parent: a.with(with, nil), block: c.block}
}

func analyzeUpdate(a *analyzer, s *ast.UpdateStmt) {
	c, inside := newChange(a, s.With)
	set := a.text.FindWord(span{From: c.verb.To, To: a.syntax.end}, "SET")
	a.from(s.TableRefs, span{From: c.verb.To, To: set}, inside)
	cut := a.syntax.cutClauses(set+1, true, true)
	c.sets = cut.fields
	before := a.calls
	columns := make([]*column, len(s.List)) // nil for an unknown one
	for i, assignment := range s.List {
		columns[i], _ = a.names.find(inside, assignment.Column)
		c.assign(a, columns[i], assignment, a.walk(assignment.Expr, inside, inOther))
	}
	c.setsOnce = a.calls.once > before.once
	c.setsInTurn = a.calls.stored > before.stored || a.calls.drawn > before.drawn
	c.chooseRows(a, inside, s.Where, s.Order, s.Limit, cut)
	if a.errs.err == nil {
		c.checkReadsOfAssigned(a, s.List, columns)
	}
}

// assign notes an assignment to the column set, whose expression has that content.
func (c *change) assign(a *analyzer, set *column, n *ast.Assignment, held content) {
	c.setsFromOthers = c.setsFromOthers || set == nil || held.subquery || held.inseparable ||
		slices.ContainsFunc(held.sources, func(s *source) bool { return s != set.source })
	if set == nil {
		// The server will name the unknown column, unless it was added just now.
		if sources := c.block.sources; len(sources) == 1 {
			c.addTarget(sources[0])
		} else if !c.block.rightUsing {
			a.errs.add(unknownColumn(nameOf(n.Column.Name)))
		} else {
			a.errs.refuse("cannot tell which table has the column %s", nameOf(n.Column.Name))
		}
		return
	}
	c.addTarget(set.source)
	if !set.source.sharded() || a.names.columnOf(n.Expr) == set {
		return
	}
	value, ok := a.syntax.operandOf(n.Expr)
	c.assigned = append(c.assigned, assigned{set, value, ok && value.exact()})
	if !set.source.table.Layout.Places(set.name) {
		return
	}
	if !ok {
		a.plan.Target = set.source.table
		a.errs.add(a.plan.refusal(fault.ErrKeyChange, "setting %s to an expression could move rows to another shard; delete and create them instead", set.name))
	}
	c.moves = append(c.moves, move{column: set, value: value})
}

// target returns the first source that is written.
func (c *change) target() *source { return c.targets[0] }

func (c *change) addTarget(s *source) {
	switch {
	case slices.Contains(c.targets, s):
	case s.sharded() && len(c.targets) > 0 && !c.targets[0].sharded():
		c.targets = slices.Insert(c.targets, 0, s)
	default:
		c.targets = append(c.targets, s)
	}
}

func analyzeDelete(a *analyzer, s *ast.DeleteStmt) {
	c, inside := newChange(a, s.With)
	keyword := "FROM"
	if s.IsMultiTable && !s.BeforeFrom {
		keyword = "USING"
	}
	cut := a.syntax.cutClauses(a.text.FindWord(span{From: c.verb.To, To: a.syntax.end}, keyword)+1, true, true)
	a.from(s.TableRefs, cut.fields, inside)
	sources := c.block.sources
	if !a.syntax.expect(len(sources) > 0) {
		return
	}
	if !s.IsMultiTable {
		c.addTarget(sources[0])
		// MariaDB allows no alias here.
		sources[0].unaliased = is[*ast.TableSource](s.TableRefs.TableRefs.Left) && !sources[0].aliased
	}
	for i := 0; s.IsMultiTable && i < len(s.Tables.Tables); i++ {
		name := nameOf(s.Tables.Tables[i].Name)
		if target := first(sources, func(s *source) bool { return a.plan.env.SameName(s.alias, name) }); target != nil {
			c.addTarget(target)
		} else {
			a.errs.refuse("%s is not among the joined tables", name)
		}
	}
	c.chooseRows(a, inside, s.Where, s.Order, s.Limit, cut)
	if sources[0].unaliased && sources[0].sharded() {
		a.names.renameQualifiers(sources[0], cut.fields.To)
	}
}

func (c *change) chooseRows(a *analyzer, inside *scope, where ast.ExprNode, order *ast.OrderByClause, limit *ast.Limit, cut clauses) {
	if !a.syntax.expect(cut.end == a.syntax.end && (where == nil) == cut.where.Empty() && len(c.targets) > 0) {
		return
	}
	a.where(where, cut.where, inside)
	a.closingClauses(order, limit, cut, inside)
	c.head = span{From: 0, To: cut.fields.To}
	c.order = span{From: cut.where.To, To: cut.order.To}
	a.register(c.block, 0)
	if target := c.target(); target.sharded() && a.errs.err == nil {
		a.plan.Target, c.pick = target.table, imagePushdown(a.plan, c.block, target, nil)
	}
}
