package plan

import (
	"slices"
	"strconv"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// An Input is a temporary table that takes the place of a query's branches when
// they are on several servers. One server then groups, sorts and limits the
// branches' results with its own types and collations, so that the answer is exact.
type Input struct {
	Table string
	// Create makes the table: a row number, then the columns of the Parts.
	Create Statement
	// Parts give its rows, each on its own server.
	Parts []Statement
}

// gatherBlock is block for a statement that may itself read no table.
func (r *run) gatherBlock(b *block) int {
	if b.split == nil || r.usesOuterCTE(b) {
		return r.block(b)
	}
	r.branches(b, b.split, r.limitOf(b), r.lock(b))
	return b.span.To
}

// usesOuterCTE reports whether b would lose a CTE if it were sent alone.
func (r *run) usesOuterCTE(b *block) bool {
	text := r.text
	within := span{From: b.from.From, To: b.where.To}
	if !b.span.Empty() {
		within = b.span
	}
	refs := slices.DeleteFunc(text.Tables(), func(ref sqltext.TableRef) bool { return !within.Has(ref.At) })
	for i := range within.From {
		body := i + 1
		if text.Is(body, "(") {
			body = text.After(body)
		}
		if text.IsName(i) && text.Is(body, "AS") && text.Is(body+1, "(") &&
			slices.ContainsFunc(refs, func(ref sqltext.TableRef) bool { return foldEqual(ref.Name, text.Value(i)) }) {
			return true
		}
	}
	return false
}

// innerLevel writes what the outer level of a split reads.
func (r *run) innerLevel(b *block, s *split, rows uint64, lock string) {
	d := r.driver(b)
	var groups [][]int
	switch {
	case d == nil:
		groups = [][]int{nil}
	case r.gathering:
		groups = r.byServer(d)
	case r.part != nil && b == r.root:
		groups = [][]int{r.part}
	default:
		groups = [][]int{r.place(d)}
	}
	if !r.gathering || r.usesOuterCTE(b) {
		r.write("(")
		r.unionOf(b, s, d, slices.Concat(groups...), rows, lock)
		r.write(")")
		return
	}
	input := Input{Table: "_gs_input" + strconv.Itoa(len(r.inputs))}
	for _, shards := range groups {
		part := r.aside(func(r *run) { r.unionOf(b, s, d, shards, rows, lock) })
		part.Locks = lock != ""
		input.Parts = append(input.Parts, part)
	}
	// All the inputs of a statement are made on one server, which must have the tables.
	if len(r.inputs) > 0 {
		r.describeOn = r.inputs[0].Create.Server
	} else {
		r.describeOn = input.Parts[0].Server
	}
	// The columns get the types that they have in a UNION on one server.
	input.Create = r.aside(func(r *run) {
		r.explaining, r.describing = false, true
		r.runOn(r.describeOn)
		r.write("CREATE TEMPORARY TABLE ", input.Table, " (_gs_row BIGINT AUTO_INCREMENT PRIMARY KEY) ENGINE=InnoDB SELECT * FROM (")
		for _, separator := range []string{"(", ") UNION ALL ("} {
			r.write(separator)
			r.branch(b, s, 0, " LIMIT 0")
		}
		r.write(")) AS ", branchesAlias)
	})
	r.inputs = append(r.inputs, input)
	r.write(input.Table)
}
