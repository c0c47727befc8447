package plan

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

func (a *analyzer) fields(parsed []*ast.SelectField, list span, star []*column, inside *scope) {
	b, spans := inside.block, a.text.List(list)
	if !a.syntax.expect(len(spans) == len(parsed)) {
		return
	}
	for i, field := range parsed {
		if field.WildCard != nil {
			a.wildcard(field.WildCard, spans[i], star, b)
			continue
		}
		expr := spans[i]
		if field.AsName.O != "" {
			expr.To--
			if a.text.Is(expr.To-1, "AS") {
				expr.To--
			}
		}
		before := len(a.plan.sources)
		it := a.item(field.Expr, expr, inside, inFields)
		switch reference, isColumn := unparenthesized(field.Expr).(*ast.ColumnNameExpr); {
		case field.AsName.O != "":
			it.name, it.named = a.text.Value(spans[i].To-1), true
		case isColumn:
			it.name, it.named = nameOf(reference.Name.Name), true
		case expr.To == expr.From+1:
			it.name = a.text.Value(expr.From)
		default:
			it.name = a.text.Slice(expr)
		}
		if !it.named {
			it.name = strings.Map(inName, it.name)
		}
		// Only the statement's own fields may have names longer than a column's.
		if !it.named && len(it.name) > layout.MaxNameLength && a.depth > 0 {
			it.name = "Name_exp_" + strconv.Itoa(len(b.fields)+1)
		} else if !it.named && len(it.name) > longestFieldName {
			it.name = strings.ToValidUTF8(it.name[:longestFieldName], "")
		}
		if !it.named && len(a.plan.sources) > before {
			b.renamed = append(b.renamed, it)
		}
		b.fields = append(b.fields, it)
	}
}

const longestFieldName = 255 // bytes

// inName returns a character as the server puts it in the name of a field. Names are utf8mb3, which has no emoji.
func inName(c rune) rune {
	if utf8.RuneLen(c) == utf8.UTFMax {
		return '?'
	}
	return c
}

func (a *analyzer) wildcard(w *ast.WildCardField, written span, star []*column, b *block) {
	if qualifier := nameOf(w.Table); qualifier != "" {
		s := first(b.sources, func(s *source) bool { return a.plan.env.SameName(s.alias, qualifier) })
		if s == nil {
			b.opaque = true
			return
		}
		star = visible(s.columns)
		a.names.noteQualifier(written, s)
	} else if b.depth > 0 {
		a.plan.edits.at(written.From).starOf = b
	}
	for _, s := range b.sources {
		a.expands = true
		s.allColumns = s.allColumns || w.Table.O == "" || a.plan.env.SameName(s.alias, nameOf(w.Table))
	}
	b.fields = append(b.fields, lists.Map(star, columnItem)...)
}

func (a *analyzer) byItems(parsed []*ast.ByItem, list span, inside *scope, in clause) []*item {
	b, spans := inside.block, a.text.List(list)
	if !a.syntax.expect(len(spans) == len(parsed)) {
		return nil
	}
	items := make([]*item, len(parsed))
	for i, by := range parsed {
		expr := spans[i]
		if a.text.Is(expr.To-1, "ASC", "DESC") {
			expr.To--
			b.opaque = b.opaque || in == inGroup
		}
		if field := a.fieldNamedBy(by.Expr, expr, inside, in); field != nil {
			items[i] = &item{span: expr, field: field, column: field.column}
		} else {
			items[i] = a.item(by.Expr, expr, inside, in)
		}
		items[i].desc = by.Desc
		if in == inOrder {
			a.noteOrdering(items[i].column, expr)
			if member := items[i].target().member; member != nil {
				a.noteNumber(&column{name: member.name, def: member.def, origin: member, givenBy: b})
			}
		}
	}
	return items
}

// fieldNamedBy returns the field that a position or a bare alias stands for.
func (a *analyzer) fieldNamedBy(expr ast.ExprNode, written span, inside *scope, in clause) *item {
	b := inside.block
	switch e := unparenthesized(expr).(type) {
	case *ast.PositionExpr:
		if e.N >= 1 && e.N <= len(b.fields) && a.text.Kind(written.From) == sqltext.Number {
			return b.fields[e.N-1]
		}
		b.opaque = true
	case *ast.ColumnNameExpr:
		name := nameOf(e.Name.Name)
		if own, _ := a.names.findColumn(inside, "", name); e.Name.Table.O == "" && (in == inOrder || own == nil) {
			return b.field(name)
		}
	case ast.ValueExpr: // a bound or parenthesized number is a position on some servers
		b.opaque = b.opaque || !a.text.Is(written.From, "NULL")
	}
	return nil
}

func (a *analyzer) item(expr ast.ExprNode, written span, inside *scope, in clause) *item {
	if !is[*ast.PositionExpr](expr) {
		a.syntax.expect(written.Has(a.syntax.start(expr)))
	}
	it := &item{span: written, content: a.walk(expr, inside, in)}
	if c := a.names.columnOf(expr); c != nil && c.source.block == inside.block {
		it.column = c
	}
	it.member = a.names.extremeMember(expr)
	return it
}
