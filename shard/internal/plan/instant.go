package plan

import (
	"strconv"

	"github.com/pingcap/tidb/pkg/parser/ast"
)

// When the clocks go back, two instants have one local time. MySQL copies a TIMESTAMP into a UNION
// through its local time, so it comes out as either of them. Where a query can tell the two apart, it
// therefore reads the column's instant: its UNIX_TIMESTAMP, taken beside the physical table.

// instantUse returns the part of the text that the instant of the column written there can replace, if there is one.
func (w *walker) instantUse(c *column, written span) span {
	if !c.def.IsTimestamp() || w.plan.env.Mode.MariaDB {
		return span{}
	}
	switch parent := w.parent(1).(type) {
	case *ast.FuncCallExpr:
		call := span{From: written.From - 2, To: written.To + 1}
		if parent.FnName.L == ast.UnixTimestamp && w.text.Is(call.From, "UNIX_TIMESTAMP") {
			w.plan.edits.at(call.From).instant = &columnUse{call, c}
			c.exposeInstant()
			return call
		}
	case *ast.ByItem:
		window, inWindow := w.parent(3).(*ast.WindowSpec)
		// A RANGE frame may count in intervals, which needs a time. It can also be added where a named window is used.
		if is[*ast.OrderByClause](w.parent(2)) && inWindow && (window.Frame == nil || window.Frame.Type == ast.Rows) && (window.Name.L == "" || !w.text.Mentions(w.text.All(), "RANGE")) {
			return written
		}
	}
	return span{}
}

// exposeInstant has the union of the source's shards, should there be one, give the column's instant too.
func (c *column) exposeInstant() {
	if s := c.source; s.sharded() {
		s.instants = including(s.instants, c)
	}
}

// exposedInstants returns the columns whose instants the union of a source's shards gives. A block
// that is not pushed down gets none, as its * would show them.
func (s *source) exposedInstants() []*column {
	if s.block.pushdown == nil {
		return nil
	}
	return s.instants
}

func instantName(s *source, i int) string {
	return "_gs_instant" + strconv.Itoa(s.index) + "_" + strconv.Itoa(i)
}

func seconds(c *column) string { return "UNIX_TIMESTAMP(" + c.qualified() + ")" }
