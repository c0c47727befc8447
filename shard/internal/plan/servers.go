package plan

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/merge"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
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
	head := "CREATE TEMPORARY TABLE " + table + " (_gs_row BIGINT AUTO_INCREMENT PRIMARY KEY) ENGINE=InnoDB"
	if in.mariaDB { // without IGNORE, strict mode makes an error of a query's mere warning about a constant, such as a bad date
		head = allowZeroDates + head + " IGNORE"
	}
	create.SQL = head + " SELECT " + in.setVars + strings.Join(names, ",") + " FROM (" + create.SQL + ") AS " + branchesAlias
	create.Once = true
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
	return strings.Replace(sql, in.mention(in.Table), in.mention(tables), 1)
}

func (Input) mention(table string) string { return " FROM " + table + " AS " + branchesAlias }

// input writes the name of a new Input, whose parts give the branches of a block.
func (r *renderer) input(b *block, s *pushdown, parts []Statement) {
	p := r.plan
	// All the inputs of a statement are made on one server, which must have the tables.
	r.shards.describeOn = parts[0].Server
	if len(r.inputs) > 0 {
		r.shards.describeOn = r.inputs[0].Server
	}
	shape := r.nested(func(r *renderer) {
		r.explaining, r.shards.describing = false, true
		r.out.runOn(r.shards.describeOn)
		r.out.write("(")
		for range r.out.list(") UNION ALL (", 2) {
			r.branch(b, s, 0, " LIMIT 0")
		}
		r.out.write(")")
	})
	table := "_gs_input" + strconv.Itoa(len(r.inputs))
	r.inputs = append(r.inputs, Input{
		Table: table, Server: shape.Server, Parts: parts, Columns: max(len(s.atoms), 1), Hint: cmp.Or(p.hint, p.setVars.hint),
		shape: shape, setVars: p.setVars.hint, mariaDB: p.env.Mode.MariaDB,
	})
	r.out.write(table)
}

// sessionFunctions must run on the main server, because the caller's session and database are there.
var sessionFunctions = []string{"DATABASE", "SCHEMA", "FOUND_ROWS", "ROW_COUNT", "CONNECTION_ID",
	"GET_LOCK", "RELEASE_LOCK", "IS_USED_LOCK", "IS_FREE_LOCK", "NEXTVAL", "LASTVAL", "SETVAL"}

// tiesToMain returns the tokens that only the main server can evaluate, and whether the whole statement must run there.
func tiesToMain(p *Plan) (needsMain []bool, mainOnly bool) {
	text := p.text
	needsMain = make([]bool, text.Len())
	for _, ref := range text.Tables() {
		at := p.edits[ref.At]
		sharded := at != nil && (at.source != nil || at.target) || ref.Database != "" && p.edits[ref.At-2] != nil
		needsMain[ref.At] = !sharded && slices.ContainsFunc(p.Uses, func(t *schema.Table) bool { return t.Layout == nil && t.Name == ref.Name })
	}
	for i := range needsMain {
		userVariable := text.Kind(i) == sqltext.Variable && !strings.HasPrefix(text.Token(i), "@@")
		needsMain[i] = needsMain[i] || userVariable || text.Is(i+1, "(") && text.Is(i, sessionFunctions...)
		// What these do stays in the session that runs them.
		mainOnly = mainOnly || text.Is(i, "SQL_CALC_FOUND_ROWS") || i == 0 && text.Is(i, "SET")
	}
	return needsMain, mainOnly
}

// A Stream is a query that each server answers for its own shards, to be merged row by row.
type Stream struct {
	Order merge.Order
	Parts []Statement
}

// A streamShape is a query that can be streamed: the pushdown of its block, with its sort keys after its fields.
type streamShape struct {
	pushdown *pushdown
	keys     []merge.Key
}

// newStreamShape returns nil unless the statement is a query that only filters and sorts by columns.
func newStreamShape(p *Plan) *streamShape {
	b := p.root
	if p.mainOnly || !p.isQuery || b == nil || b.pushdown == nil || b.span != p.text.All() ||
		b.aggregated || b.windowed || b.distinct || b.having != nil || b.ranked {
		return nil
	}
	orders := b.orders
	if len(orders) == 0 {
		orders = b.naturalOrder(p.env.Mode)
	}
	own := *b.pushdown
	s := &streamShape{pushdown: &own}
	own.fields = slices.Clone(own.fields)
	// Each server breaks the ties by the primary key. The merge follows that as far as it can.
	for i, order := range totalOrder(b.markLeader(orders), b.sources[0]) {
		columns := own.sortColumns(order)
		if columns == nil && i < len(orders) {
			return nil
		} else if columns == nil {
			break
		}
		for _, column := range columns {
			own.fields = append(own.fields, textPiece(column+" AS _gs_key"+strconv.Itoa(len(own.fields))))
		}
		s.keys = append(s.keys, merge.Key{Text: len(columns) == 2, Descending: order.desc})
	}
	return s
}

// sortColumns returns the columns of a merge.Key for an item of an order, or nil if it has none.
func (d *pushdown) sortColumns(order *item) []string {
	c := order.target().column
	if c == nil || c.source.table == nil {
		return nil
	}
	if atom, known := d.atomOf[atomKey{column: c, instant: c.def.IsTimestamp()}]; known {
		return sortColumns(c.def, atomRef(atom))
	}
	return nil
}

// weighable matches the collations that sort as their weights do, given the
// padding: those with one level of weights, and MySQL's that do not pad.
// MariaDB's NO PAD collations are not among them: its sorts ignore a trailing NUL.
var weighable = regexp.MustCompile(`^(utf8(mb[34])?|latin1|ascii)_(\w*0900_\w+|(general|unicode|unicode_520|swedish)_ci|bin|uca1400_ai_ci)$`)

// sortColumns returns the columns of a merge.Key for a value, or nil if its type has none.
func sortColumns(def *schema.Column, value string) []string {
	name, _, _ := strings.Cut(def.Type, "(")
	name, _, _ = strings.Cut(name, " ")
	switch {
	case def.Enumerated():
		return []string{rank(def, value)}
	case def.Bits > 0 || slices.Contains([]string{"decimal", "date", "datetime", "timestamp", "time", "year"}, name):
		return []string{value + "+0"}
	case name == "float" || name == "double":
		return []string{value + "+0e0"}
	case def.Length > 0 && def.Collation == "":
		return []string{value, "NULL"}
	case def.Length > 0 && weighable.MatchString(def.Collation):
		space := fmt.Sprintf("_%s X'20' COLLATE %s", def.Charset(), def.Collation)
		return []string{"WEIGHT_STRING(" + value + ")", fmt.Sprintf("IF(%s = _%s X'2020',WEIGHT_STRING(%[1]s),NULL)", space, def.Charset())}
	}
	return nil
}

// statement returns the query as a Stream, if it needs several servers. s may be nil.
func (s *streamShape) statement(r *renderer) (Statement, bool) {
	if s == nil {
		return Statement{}, false
	}
	b := r.plan.root
	d := r.shards.drivingSource(b)
	if d == nil {
		return Statement{}, false
	}
	stream, cut := &Stream{Order: merge.Order{Keys: s.keys, Limit: math.MaxUint64}}, r.cutoff(b)
	if b.limit != nil {
		stream.Order.Limit, stream.Order.Offset, _ = b.limit.values(r.args)
		if r.page != nil {
			stream.Order.Offset = r.page.offset
		}
		cut.outer = textPiece(" LIMIT " + strconv.FormatUint(cut.rows, 10))
	}
	groups := r.shards.byServer(d)
	if len(groups) == 1 || b.limit != nil && cut.rows == 0 {
		return Statement{}, false
	}
	r.errs.add(r.plan.checkSetVarsOfMerge())
	for _, shards := range groups {
		r.streamPart = shards
		part := r.framed(func() { r.branches(b, s.pushdown, cut, r.lock(b)) })
		part.Locks = !b.lock.Empty()
		stream.Parts = append(stream.Parts, part)
	}
	r.streamPart = nil
	return Statement{Stream: stream, Server: stream.Parts[0].Server}, true
}
