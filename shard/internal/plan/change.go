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
	order span // with its keywords, like the two below
	limit span
	tail  span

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

func (a *analyzer) newChange(with *ast.WithClause) (*change, *scope) {
	c := &change{block: &block{}}
	c.verb.From = a.text.FindWord(a.text.All(), "UPDATE", "DELETE")
	c.verb.To = a.text.Find(span{From: c.verb.From + 1, To: a.end}, func(i int) bool { return !a.text.Is(i, modifiers...) })
	c.with.To = c.verb.From
	a.Kind, a.change, a.root = Change, c, c.block
	return c, &scope{parent: a.with(with, nil), block: c.block}
}

func (a *analyzer) updateStatement(s *ast.UpdateStmt) {
	c, inside := a.newChange(s.With)
	set := a.text.FindWord(span{From: c.verb.To, To: a.end}, "SET")
	a.from(s.TableRefs, span{From: c.verb.To, To: set}, inside)
	cut := a.cutClauses(set+1, true, true)
	c.sets = cut.fields
	before := a.calls
	for _, assignment := range s.List {
		a.assignment(assignment, inside)
	}
	c.setsOnce = a.calls.once > before.once
	c.setsInTurn = a.calls.stored > before.stored || a.calls.drawn > before.drawn
	a.rowsToChange(s.Where, s.Order, s.Limit, cut, inside)
	if a.err == nil {
		a.checkReadsOfAssigned(s.List, inside)
	}
}

func (a *analyzer) assignment(n *ast.Assignment, inside *scope) {
	held := a.walk(n.Expr, inside, inOther)
	set, _ := a.findColumn(inside, nameOf(n.Column.Table), nameOf(n.Column.Name))
	a.change.setsFromOthers = a.change.setsFromOthers || set == nil || held.subquery || held.inseparable ||
		slices.ContainsFunc(held.sources, func(s *source) bool { return s != set.source })
	if set == nil {
		// The server will name the unknown column, unless it was added just now.
		if sources := inside.block.sources; len(sources) == 1 {
			a.change.addTarget(sources[0])
		} else if !inside.block.rightUsing {
			a.fail(unknownColumn(nameOf(n.Column.Name)))
		} else {
			a.refuse("cannot tell which table has the column %s", nameOf(n.Column.Name))
		}
		return
	}
	a.change.addTarget(set.source)
	if !set.source.sharded() || a.columnOf(n.Expr) == set {
		return
	}
	value, ok := a.operandOf(n.Expr)
	a.change.assigned = append(a.change.assigned, assigned{set, value, ok && value.exact()})
	if !set.source.table.Layout.Places(set.name) {
		return
	}
	if !ok {
		a.Target = set.source.table
		a.fail(a.refusal(fault.ErrKeyChange, "setting %s to an expression could move rows to another shard; delete and create them instead", set.name))
	}
	a.change.moves = append(a.change.moves, move{column: set, value: value})
}

func (c *change) addTarget(s *source) {
	switch {
	case slices.Contains(c.targets, s):
	case s.sharded() && len(c.targets) > 0 && !c.targets[0].sharded():
		c.targets = slices.Insert(c.targets, 0, s)
	default:
		c.targets = append(c.targets, s)
	}
}

func (a *analyzer) deleteStatement(s *ast.DeleteStmt) {
	c, inside := a.newChange(s.With)
	keyword := "FROM"
	if s.IsMultiTable && !s.BeforeFrom {
		keyword = "USING"
	}
	cut := a.cutClauses(a.text.FindWord(span{From: c.verb.To, To: a.end}, keyword)+1, true, true)
	a.from(s.TableRefs, cut.fields, inside)
	sources := c.block.sources
	if !a.expect(len(sources) > 0) {
		return
	}
	if !s.IsMultiTable {
		c.addTarget(sources[0])
		// MariaDB allows no alias here.
		source, _ := s.TableRefs.TableRefs.Left.(*ast.TableSource)
		sources[0].unaliased = source != nil && source.AsName.O == ""
	}
	for i := 0; s.IsMultiTable && i < len(s.Tables.Tables); i++ {
		name := nameOf(s.Tables.Tables[i].Name)
		if at := slices.IndexFunc(sources, func(s *source) bool { return a.env.SameName(s.alias, name) }); at >= 0 {
			c.addTarget(sources[at])
		} else {
			a.refuse("%s is not among the joined tables", name)
		}
	}
	a.rowsToChange(s.Where, s.Order, s.Limit, cut, inside)
	if sources[0].unaliased && sources[0].sharded() {
		a.renameQualifiers(sources[0], span{From: cut.fields.To, To: a.text.Len()})
	}
}

func (a *analyzer) rowsToChange(where ast.ExprNode, order *ast.OrderByClause, limit *ast.Limit, cut clauses, inside *scope) {
	c := a.change
	if !a.expect(cut.end == a.end && (where == nil) == cut.where.Empty() && len(c.targets) > 0) {
		return
	}
	a.where(where, cut.where, inside)
	a.closingClauses(order, limit, cut, inside)
	c.head = span{From: 0, To: cut.fields.To}
	c.order = span{From: cut.where.To, To: cut.order.To}
	c.limit = span{From: cut.order.To, To: a.end}
	c.tail = span{From: a.end, To: a.text.Len()}
	a.register(c.block, 0)
	if target := c.targets[0]; target.sharded() && a.err == nil {
		a.Target, c.pick = target.table, a.identityPushdown(c.block, target)
	}
}

// renameQualifiers has each name that qualifies a column of s follow its table.
func (a *analyzer) renameQualifiers(s *source, within span) {
	text := a.text
	for i := within.From; i < within.To; i++ {
		owner, known := a.qualifies[i]
		if text.IsName(i) && text.Is(i+1, ".") && !text.Is(i+3, ".") && a.env.SameName(text.Value(i), s.alias) && (!known || owner == s) {
			a.edits.at(i).target = true
			if i > a.end && !a.keepsName(i) {
				a.refuse("an expression of RETURNING would be named after a shard; give it a name with AS")
			}
		}
	}
}

// keepsName reports whether the field of RETURNING around token i has a name apart from its text.
func (a *analyzer) keepsName(i int) bool {
	fields := a.text.List(span{From: a.end + 1, To: a.text.Len()})
	at := slices.IndexFunc(fields, func(field span) bool { return field.Has(i) })
	return at < 0 || fields[at].To == fields[at].From+3 || a.text.Is(fields[at].To-2, "AS")
}
