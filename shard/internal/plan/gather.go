package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// An Input is a temporary table that takes the place of a query's branches when
// they are on several servers. One server then groups, sorts and limits the
// branches' results with its own types and collations, so that the answer is exact.
type Input struct {
	Table string
	// Server is where the table is made.
	Server string
	// Parts give its rows, each on its own server.
	Parts []Statement
	// Columns counts the columns of the Parts.
	Columns int
	// Hint is the statement's own comment of optimizer hints, or empty. Some, such as MAX_EXECUTION_TIME,
	// count only in an outermost SELECT, so each part must be sent inside a SELECT that has it.
	Hint string

	shape   Statement // gives no rows, but the types that the columns have in a UNION on one server
	setVars string    // the hint for those of the variables that can change the types
	mariaDB bool
}

// allowZeroDates is for MariaDB, which gives a date from a UNION the zero date as its default, and may then reject that.
const allowZeroDates = "SET STATEMENT sql_mode=REPLACE(REPLACE(@@sql_mode,'NO_ZERO_DATE',''),'TRADITIONAL','') FOR "

// Create makes a temporary table with a row number and the columns from up to, but not including, to.
func (in Input) Create(table string, from, to int) Statement {
	var names []string
	for i := from; i < to; i++ {
		names = append(names, atomName(i))
	}
	create := in.shape
	create.SQL = "CREATE TEMPORARY TABLE " + table + " (_gs_row BIGINT AUTO_INCREMENT PRIMARY KEY) ENGINE=InnoDB SELECT " + in.setVars +
		strings.Join(names, ",") + " FROM (" + create.SQL + ") AS " + branchesAlias
	if create.Once = true; in.mariaDB {
		create.SQL = allowZeroDates + create.SQL
	}
	return create
}

// Joined returns a derived table that puts together an Input whose columns are divided among tables.
func Joined(tables []string) string {
	joined := "(SELECT * FROM " + tables[0]
	for _, table := range tables[1:] {
		joined += " JOIN " + table + " USING (_gs_row)"
	}
	return joined + ")"
}

// Redirect returns sql, which reads the Input's table, with another table expression in its place.
func (in Input) Redirect(sql, tables string) string {
	const before, after = " FROM ", " AS " + branchesAlias
	return strings.Replace(sql, before+in.Table+after, before+tables+after, 1)
}

// gatherBlock is block for a statement that may itself read no table.
func (r *renderer) gatherBlock(b *block) int {
	if b.pushdown == nil || b.usesOuterCTE {
		return r.block(b)
	}
	r.branches(b, b.pushdown, r.limitOf(b), r.lock(b))
	return b.span.To
}

// innerLevel writes what the outer level of a pushdown reads.
func (r *renderer) innerLevel(b *block, s *pushdown, rows uint64, lock string) {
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
	if !r.gathering || b.usesOuterCTE {
		r.write("(")
		r.unionOf(b, s, d, slices.Concat(groups...), rows, lock)
		r.write(")")
		return
	}
	r.checkSetVarsOfMerge()
	input := Input{Table: "_gs_input" + strconv.Itoa(len(r.inputs)), Columns: max(len(s.atoms), 1), Hint: cmp.Or(r.hint, r.setVars.hint), setVars: r.setVars.hint, mariaDB: r.env.Mode.MariaDB}
	for _, shards := range groups {
		part := r.aside(func(r *renderer) { r.unionOf(b, s, d, shards, rows, lock) })
		part.Locks = lock != ""
		input.Parts = append(input.Parts, part)
	}
	// All the inputs of a statement are made on one server, which must have the tables.
	if len(r.inputs) > 0 {
		r.describeOn = r.inputs[0].Server
	} else {
		r.describeOn = input.Parts[0].Server
	}
	input.shape = r.aside(func(r *renderer) {
		r.explaining, r.describing = false, true
		r.runOn(r.describeOn)
		for _, separator := range []string{"(", ") UNION ALL ("} {
			r.write(separator)
			r.branch(b, s, 0, " LIMIT 0")
		}
		r.write(")")
	})
	input.Server = input.shape.Server
	r.inputs = append(r.inputs, input)
	r.write(input.Table)
}
