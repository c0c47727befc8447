package plan

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
)

// Some functions do not depend on their arguments alone. One table evaluates such a call in one statement and in one
// order of rows. Shards repeat the call's text in every branch, or in a statement each, and that can show.

// changingFunctions give another value at each call.
var changingFunctions = []string{"rand", "uuid", "uuid_short", "sys_guid", "sysdate", "random_bytes", "nextval"}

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

// calls counts what the analyzer has met so far. The difference of two counts says what the text between them holds.
type calls struct {
	changing int // calls of changingFunctions and of stored functions, also by way of a CTE
	cached   int // those that the server may not repeat in an uncorrelated subquery: all but RAND
	once     int // subqueries and derived tables that hold such a call, and are evaluated once
	seeded   int // RAND(constant)
	stored   int // stored functions, any of which may count its calls
	drawn    int // NEXTVAL

	lastIDReads, lastIDSets int
}

// enterCall counts a call.
func (w *walker) enterCall(n *ast.FuncCallExpr) {
	name := n.FnName.L
	if slices.Contains(changingFunctions, name) {
		w.calls.changing++
		if name != "rand" {
			w.calls.cached++
		}
	}
	switch {
	case w.isStored(n):
		w.calls.changing++
		w.calls.stored++
	case name == "nextval":
		w.calls.drawn++
	case name == "rand" && len(n.Args) > 0:
		w.seeds = append(w.seeds, len(w.leaves)+w.enclosing)
	case name != "last_insert_id":
	case len(n.Args) == 0:
		w.calls.lastIDReads++
	case w.depth == 0 && w.in == inOther:
		w.calls.lastIDSets++
	default:
		w.UsesLastID, w.singleShard = true, strayLastID
	}
}

// isStored tells a stored function from those that are built in, and from the operators that the parser makes calls of.
func (a *analyzer) isStored(n *ast.FuncCallExpr) bool {
	if n.Schema.L != "" {
		return true
	}
	at, _ := slices.BinarySearch(a.offsets, n.OriginTextPosition())
	isSequence := a.env.Mode.MariaDB && n.FnName.L == "nextval"
	return !isSequence && strings.EqualFold(a.text.Value(at), n.FnName.O) && a.text.MayBeStored(at)
}

// leaveCall notes a RAND whose seed has no column. One that has is seeded anew for each row.
func (w *walker) leaveCall(n *ast.FuncCallExpr) {
	if n.FnName.L != "rand" || len(n.Args) == 0 || len(w.seeds) == 0 {
		return
	}
	last := len(w.seeds) - 1
	if w.seeds[last] == len(w.leaves)+w.enclosing {
		w.calls.seeded++
		w.singleShard = seededRand
	}
	w.seeds = w.seeds[:last]
}

// readChanging notes that a block reads a derived table or a CTE whose values change with each evaluation.
// MariaDB evaluates a CTE at each mention, so no enclosing block may be written out more than once.
func (a *analyzer) readChanging(inside *scope) {
	a.calls.changing++
	a.calls.once++
	inside.eachBlock(nil, func(b *block) { b.volatileInside = true })
}

// checkSequences refuses the orders that a sequence would not follow. An UPDATE keeps its own.
func (a *analyzer) checkSequences() {
	switch {
	case a.calls.drawn == 0:
	case a.insert != nil && len(a.insert.rows) > 1:
		a.refuse("a sequence would number the rows shard by shard; insert one row per statement")
	case a.change == nil && slices.ContainsFunc(a.blocks, func(b *block) bool { return len(b.orders) > 0 }):
		a.singleShard = orderedSequence
	}
}

func (a *analyzer) finishCalls() {
	a.checkSequences()
	a.CallsStored = a.calls.stored > 0
	if a.insert != nil && a.insert.reportsID {
		a.calls.lastIDSets--
	}
	a.SetsLastID = a.calls.lastIDSets > 0
	a.UsesLastID = a.UsesLastID || a.SetsLastID || a.calls.lastIDReads > 0
	if !a.SetsLastID || a.calls.lastIDReads == 0 {
		return
	}
	a.singleShard = numberingLastID
	if a.insert != nil && len(a.insert.rows) != 1 {
		a.refuse("LAST_INSERT_ID would count over rows that go to several shards; insert one row per statement")
	}
}
