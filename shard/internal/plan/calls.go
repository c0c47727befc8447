package plan

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Some functions do not depend on their arguments alone. On one table such a call is evaluated by one statement, in one
// order of rows. On shards its text is repeated in every branch or statement, which can change its values.

var (
	// changingFunctions give another value at each call.
	changingFunctions = []string{"rand", "uuid", "uuid_short", "sys_guid", "sysdate", "random_bytes", "nextval"}
	// volatileFunctions are those, and the ones whose call has an effect.
	volatileFunctions = slices.Concat(changingFunctions, []string{"sleep", "get_lock", "release_lock", "setval", "last_insert_id"})
	// The parser takes these for functions of one row, but their values depend on other rows.
	disguisedFunctions = []string{"st_collect", "rownum"}
)

// Why a statement must stay within one shard of each table.
const (
	seededRand = "RAND(seed) is one sequence over all rows, and would start again in each shard; " +
		"let the seed depend on the row, as in RAND(CRC32(CONCAT(id, ?)))"
	strayLastID = "LAST_INSERT_ID(expr) outside the values that are written would be called in each shard; " +
		"select the value, or narrow the statement to one key"
	numberingLastID = "LAST_INSERT_ID would count shard by shard; select the IDs, then write by ID"
	orderedSequence = "a sequence would number the rows shard by shard, not in their order; select the IDs, then write by ID"
	computedOnce    = "a subquery's random, unique or stored function's value is computed once, and would be computed again for each shard; " +
		"select it first and bind it, or call the function outside the subquery"
)

// calls counts the calls that analysis has met so far. Comparing it before and after a part tells what that part holds.
type calls struct {
	changing int // calls of changingFunctions and of stored functions, also by way of a CTE
	cached   int // those that the server may not repeat in an uncorrelated subquery: all but RAND
	once     int // subqueries and derived tables that hold such a call, and are evaluated once
	seeded   int // RAND(constant)
	stored   int // stored functions, any of which may count its calls
	drawn    int // NEXTVAL

	lastIDReads, lastIDSets int
}

// enterCall notes what a call means for its block, and counts it.
func (w *walker) enterCall(n *ast.FuncCallExpr) {
	name := n.FnName.L
	w.plan.UsesClock = w.plan.UsesClock || slices.Contains(sqltext.ClockFunctions, name)
	if slices.Contains(volatileFunctions, name) {
		w.found.volatile = true
		w.scope.parent.eachBlock(nil, func(b *block) { b.volatileInside = true })
	}
	if slices.Contains(disguisedFunctions, name) {
		w.found.inseparable, w.scope.block.opaque, w.scope.block.assigns = true, true, true
	}
	if slices.Contains(changingFunctions, name) {
		w.calls.changing++
		if name != "rand" {
			w.calls.cached++
		}
	}
	switch {
	case w.syntax.isStored(n):
		w.calls.changing++
		w.calls.stored++
	case name == "nextval":
		w.calls.drawn++
	case name == "rand" && len(n.Args) > 0:
		w.seeds = append(w.seeds, len(w.found.leaves)+w.enclosing)
	case name != "last_insert_id":
	case len(n.Args) == 0:
		w.calls.lastIDReads++
	case w.queries.depth == 0 && w.in == inOther:
		w.calls.lastIDSets++
	default:
		w.plan.UsesLastID, w.plan.singleShard = true, strayLastID
	}
}

// isStored tells a stored function from those that are built in, and from the operators that the parser makes calls of.
func (x *syntax) isStored(n *ast.FuncCallExpr) bool {
	if n.Schema.L != "" {
		return true
	}
	at, _ := slices.BinarySearch(x.offsets, n.OriginTextPosition())
	isSequence := x.text.Mode.MariaDB && n.FnName.L == "nextval"
	return !isSequence && strings.EqualFold(x.text.Value(at), n.FnName.O) && x.text.MayBeStored(at)
}

// leaveCall notes a RAND whose seed has no column. One that has is seeded anew for each row.
func (w *walker) leaveCall(n *ast.FuncCallExpr) {
	if n.FnName.L != "rand" || len(n.Args) == 0 || len(w.seeds) == 0 {
		return
	}
	last := len(w.seeds) - 1
	if w.seeds[last] == len(w.found.leaves)+w.enclosing {
		w.calls.seeded++
		w.plan.singleShard = seededRand
	}
	w.seeds = w.seeds[:last]
}

// readChanging notes that a block reads a derived table or a CTE whose values change with each evaluation.
// MariaDB evaluates a CTE at each mention, so no enclosing block may be written out more than once.
func (c *calls) readChanging(inside *scope) {
	c.changing++
	c.once++
	inside.eachBlock(nil, func(b *block) { b.volatileInside = true })
}

// finish notes in the plan what the calls of the whole statement mean, or refuses them.
func (c calls) finish(p *Plan, blocks []*block) error {
	// A sequence would not follow the order of an INSERT's rows, or of an ORDER BY. An UPDATE keeps its own.
	switch {
	case c.drawn == 0:
	case p.insert != nil && len(p.insert.rows) > 1:
		return p.unsupported("a sequence would number the rows shard by shard; insert one row per statement")
	case p.change == nil && slices.ContainsFunc(blocks, func(b *block) bool { return len(b.orders) > 0 }):
		p.singleShard = orderedSequence
	}
	if p.insert != nil && p.insert.reportsID {
		c.lastIDSets--
	}
	p.CallsStored, p.CallsEarly, p.SetsLastID = c.stored > 0, c.stored > 0 && c.once > 0, c.lastIDSets > 0
	p.UsesLastID = p.UsesLastID || p.SetsLastID || c.lastIDReads > 0
	if p.SetsLastID && c.lastIDReads > 0 {
		p.singleShard = numberingLastID
		if p.insert != nil && len(p.insert.rows) != 1 {
			return p.unsupported("LAST_INSERT_ID would count over rows that go to several shards; insert one row per statement")
		}
	}
	return nil
}
