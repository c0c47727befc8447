package plan

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Conflict says what an INSERT does with a row that clashes with a stored one.
type Conflict uint8

// The kinds of Conflict.
const (
	Fail Conflict = iota
	Ignore
	Replace
	Update // ON DUPLICATE KEY UPDATE
)

type insert struct {
	conflict Conflict
	verb     span // with its modifiers
	prefix   string
	columns  string // quoted, with the ID
	names    []string
	width    int // of the caller's rows
	keyAt    int
	idAt     int // width if the caller gives no ID; -1 if the table has none
	// unlisted is true if the rows follow the table's own order of columns.
	unlisted bool

	rows    [][]span
	query   span // instead of rows
	alias   span // AS new (..)
	updates span // ON DUPLICATE KEY UPDATE ..
	tail    span // RETURNING ..

	newKeys   []operand // that the updates assign
	takesKey  bool      // the updates assign the offered row's key
	reportsID bool      // the updates have id = LAST_INSERT_ID(id)
}

func (a *analyzer) insertStatement(s *ast.InsertStmt) {
	var name *ast.TableName
	if source, ok := s.Table.TableRefs.Left.(*ast.TableSource); ok {
		name, _ = source.Source.(*ast.TableName)
	}
	if !a.expect(name != nil) {
		return
	}
	table, at := unmark(name.Name)
	var selected []*column
	if s.Select != nil {
		selected = a.rootQuery(s.Select)
	}
	target := &source{alias: table, block: &block{}}
	target.block.sources = []*source{target}
	a.tableSource(target, name.Schema.O, table)
	a.checkConversions(selected, s.Columns, target)
	inside := &scope{block: target.block}
	a.unresolved = nil
	for _, row := range s.Lists {
		for _, value := range row {
			if _, simple := value.(ast.ValueExpr); !simple {
				a.walk(value, inside, inOther)
			}
		}
	}
	before := a.calls
	for _, assignment := range s.OnDuplicate {
		a.walk(assignment.Expr, inside, inOther)
	}
	// Each of the VALUES has a call of its own, but all rows share those of the updates.
	target.block.assigns = target.block.assigns || a.calls.seeded > before.seeded || a.calls.once > before.once
	if len(a.unresolved) > 0 && a.root != nil {
		a.root.opaque = true // the updates need its tables by name
	}
	if target.sharded() && a.err == nil && a.expect(at >= 0) {
		a.Kind, a.Target, a.insert = Insert, target.table, &insert{prefix: target.prefix}
		a.shardedInsert(s, target, at)
		a.checkSelection(s, selected, target)
	}
}

// checkSelection gives the errors that no shard would be asked for if the SELECT found no row.
func (a *analyzer) checkSelection(s *ast.InsertStmt, selected []*column, target *source) {
	if s.Select == nil || len(s.Columns) == 0 {
		return
	}
	for _, listed := range s.Columns {
		if name := nameOf(listed.Name); target.column(name) == nil {
			a.fail(unknownColumn(name))
		}
	}
	// The columns behind a * may have changed since they were read.
	if len(selected) != len(s.Columns) && len(a.whole) == 0 && a.root != nil && !a.root.opaque {
		a.fail(wrongWidth(1))
	}
}

func (a *analyzer) shardedInsert(s *ast.InsertStmt, target *source, nameAt int) {
	in, text := a.insert, a.text
	switch {
	case s.IsReplace:
		in.conflict = Replace
	case len(s.OnDuplicate) > 0:
		in.conflict = Update
	case s.IgnoreErr:
		in.conflict = Ignore
	}
	in.verb.To = text.Find(span{From: 1, To: nameAt}, func(i int) bool { return !text.Is(i, modifiers...) })
	updatesAt := text.Find(span{From: nameAt, To: a.end}, func(i int) bool { return text.Is(i, "ON") && text.Is(i+1, "DUPLICATE") })
	in.updates, in.tail, in.alias = span{From: updatesAt, To: a.end}, span{From: a.end, To: text.Len()}, a.rowAlias()

	body := span{From: nameAt + 1, To: updatesAt}
	if !in.alias.Empty() {
		body.To = in.alias.From
	}
	if len(s.PartitionNames) > 0 {
		a.refuse("PARTITION is not routed; leave it out")
	}
	if text.Is(body.From, "(") && (len(s.Columns) > 0 || text.Is(body.From+1, ")")) {
		body.From = text.After(body.From)
	}
	switch {
	case s.Select != nil:
		in.query = body
	case s.Setlist:
		row := text.List(span{From: body.From + 1, To: body.To})
		for i := range row {
			row[i].From = text.FindWord(row[i], "=", ":=") + 1
		}
		in.rows = [][]span{row}
	default:
		for _, row := range text.List(span{From: body.From + 1, To: body.To}) {
			if !a.expect(text.Parenthesized(row)) {
				return
			}
			in.rows = append(in.rows, text.List(text.Inside(row.From)))
		}
	}
	a.expect(len(in.rows) == len(s.Lists))
	a.insertColumns(s, target)
	for _, assignment := range s.OnDuplicate {
		a.upsertAssignment(assignment, target)
	}
	a.renameQualifiers(target, span{From: updatesAt, To: text.Len()})

	if !in.query.Empty() && len(a.unresolved) > 0 {
		a.refuse("ON DUPLICATE KEY UPDATE cannot see the SELECT's tables here; use VALUES(column)")
	}
	rereads := slices.ContainsFunc(a.sources, func(s *source) bool { return s.table == target.table && !in.query.Has(s.span.From) })
	if len(in.rows) != 1 && (rereads || target.block.assigns) {
		a.refuse("a value depends on the rows before it, which go to other shards; insert one row per statement")
	}
}

func (a *analyzer) insertColumns(s *ast.InsertStmt, target *source) {
	in, l := a.insert, target.table.Layout
	var names []string
	for _, c := range s.Columns {
		names = append(names, nameOf(c.Name))
	}
	if in.unlisted = len(names) == 0 && (len(in.rows) == 0 || len(in.rows[0]) > 0); in.unlisted {
		for _, c := range visible(target.columns) {
			names = append(names, c.name)
		}
	}
	position := func(column string) int {
		return slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, column) })
	}
	if in.width, in.idAt = len(names), position(l.ID); in.idAt < 0 && l.ID != "" {
		in.idAt, names = len(names), append(names, l.ID)
	}
	if in.keyAt = position(l.Key); in.keyAt < 0 {
		a.fail(a.refusal(fault.ErrNoKey, "the rows have no %s, which decides their shard; set it", l.Key))
	}
	in.names = slices.Clone(names)
	for i, name := range names {
		names[i] = sqltext.Quote(name)
	}
	in.columns = strings.Join(names, ",")
}

// upsertAssignment refuses an update that could take a stored row out of its place.
func (a *analyzer) upsertAssignment(n *ast.Assignment, target *source) {
	in, table := a.insert, target.table
	assigned := target.column(nameOf(n.Column.Name))
	if assigned == nil || !table.Layout.Places(assigned.name) {
		return
	}
	expr := unparenthesized(n.Expr)
	if call, ok := expr.(*ast.FuncCallExpr); ok && call.FnName.L == "last_insert_id" && len(call.Args) == 1 && a.columnOf(call.Args[0]) == assigned {
		in.reportsID = true
		return
	}
	var offered *ast.ColumnName
	switch e := expr.(type) {
	case *ast.ValuesExpr:
		offered = e.Column.Name
	case *ast.ColumnNameExpr:
		if !in.alias.Empty() && in.alias.To == in.alias.From+2 && nameOf(e.Name.Table) == a.text.Value(in.alias.From+1) {
			offered = e.Name
		}
	}
	isID := strings.EqualFold(assigned.name, table.Layout.ID)
	value, isValue := a.operandOf(expr)
	switch {
	case a.columnOf(expr) == assigned:
	case offered != nil && strings.EqualFold(nameOf(offered.Name), assigned.name) && (!isID || !table.OtherUnique):
		in.takesKey = in.takesKey || !isID
	case isValue && !isID:
		in.takesKey, in.newKeys = true, append(in.newKeys, value)
	default:
		a.fail(a.moveRefusal(table, assigned.name, "in ON DUPLICATE KEY UPDATE"))
	}
}
