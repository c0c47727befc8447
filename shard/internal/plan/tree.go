package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A block is one SELECT, or the rows that an UPDATE or DELETE chooses.
type block struct {
	span    span
	options span   // from SELECT up to the first field
	hint    string // the comment of optimizer hints that each SELECT made of it needs
	from    span
	where   span
	lock    span
	limit   *limit
	depth   int // of subqueries, derived tables and CTEs around it

	sources []*source
	nested  []*source // the sharded sources of its subqueries and derived tables

	fields  []*item // with * expanded
	groups  []*item
	orders  []*item
	having  *item
	windows *item

	distinct, rollup, aggregated, windowed bool
	// correlated blocks refer to an enclosing one, so MariaDB cannot run them
	// inside a derived table.
	correlated bool
	// opaque blocks have a part that is not understood well enough to be pushed down.
	opaque bool
	// assigns blocks set a variable or number their rows, so they depend on one statement visiting all rows in order.
	assigns bool
	// exists blocks stand under EXISTS, so one row is as good as all.
	exists bool
	// searched blocks stand after IN, ANY or ALL on MySQL.
	searched bool
	// ranked blocks give their rows by full-text score unless they have an ORDER BY.
	ranked bool
	// rightUsing blocks have a RIGHT JOIN with USING, or a natural one.
	rightUsing bool
	// volatileInside blocks have a subquery that may answer differently each time.
	volatileInside bool
	// countsAll blocks have SQL_CALC_FOUND_ROWS, so rows beyond their LIMIT matter.
	countsAll bool
	// filtersAfterJoin blocks have a WHERE condition that is pushed to no source.
	filtersAfterJoin bool
	// usesOuterCTE blocks would lose a CTE if they were sent alone.
	usesOuterCTE bool

	// joinedInto is the block into whose join the server may flatten this one.
	joinedInto *block

	renamed    []*item   // fields whose automatic name would show a physical table
	pushdown   *pushdown // nil if the block cannot be run as branches
	skipLocked *pushdown // selects the rows' identities, for SKIP LOCKED
}

// A source is one entry of a FROM clause.
type source struct {
	block   *block
	alias   string        // what the statement calls it
	table   *schema.Table // nil for a derived table or a CTE
	prefix  string        // the database as written, with its dot
	query   *block        // of a derived table or CTE that is a single SELECT
	columns []*column
	// nullable sources are on the optional side of an outer join.
	nullable   bool
	pushed     []span // conditions on this source alone
	joins      []join // whose own column is of this source
	allColumns bool   // all of its columns are selected

	// leadingOrder is set if all other sources of the block are LEFT JOINed to this one.
	// Its first rows in this total order then give the block's first rows.
	leadingOrder string

	aliased bool // the caller has given it one
	inPlace bool // the statement needs its table itself, as MATCH does, so it cannot be imported

	// These are for sharded tables, and for plain ones beside shards on other servers.
	span    span // the name, alias and index hints
	hints   span
	feeds   []join    // joins to filtered tables, which narrow it in turn
	exposed []*column // what its union or its import must give

	// The rest is for sharded tables.
	index     int  // in Plan.sources
	unaliased bool // cannot take an alias, so its qualifiers are renamed instead
	filter    *filter
	beside    []*source // its rows matter only in the shard of each of these
	// instants are the TIMESTAMP columns whose instants the statement needs.
	instants []*column
}

func (s *source) sharded() bool { return s.table != nil && s.table.Layout != nil }

// A column is a column of one source.
type column struct {
	name   string
	source *source
	def    *schema.Column // nil for an expression of a derived table
	// givenBy is the SELECT whose result it is, if it has no source.
	givenBy *block
	origin  *column // for a derived table, the column that it passes on
}

func (c *column) qualified() string {
	return sqltext.Quote(c.source.alias) + "." + sqltext.Quote(c.name)
}

// An item is an expression of a select list, GROUP BY, HAVING or ORDER BY.
type item struct {
	span    span    // empty for a column that stands for *
	column  *column // set if it is only a column
	member  *column // set if it is only the MIN or MAX of this ENUM or SET, whose type it then has
	name    string  // of a field
	named   bool    // the name does not come from the expression's text
	field   *item   // the field that a position or an alias refers to
	read    string  // the expression that reads a column so that it can be bound again, if its name will not do
	desc    bool
	content content
}

// content is what an expression holds, as far as pushing it down is concerned.
type content struct {
	leaves     []leaf
	aggregates []*aggregate
	sources    []*source // of its own block

	// volatile content can differ at each evaluation, and outer content has a column of an enclosing block.
	windowed, volatile, subquery, outer bool
	// inseparable content cannot be evaluated apart from the block's own rows.
	inseparable bool
	// setValued content has a correlated subquery that gives a set, not a value.
	setValued bool
	// divides content has a quotient, which has more digits than its type shows until it is stored.
	divides bool
}

// A leaf is a part of an expression that needs the block's rows.
type leaf struct {
	span        span
	column      *column // nil for a correlated subquery
	field       *item   // set if it is a field's alias
	inAggregate bool
	enum        *enumUse
	instant     span // what the instant of a TIMESTAMP column can replace
}

type aggregate struct {
	span, args span
	name       string
	mergeable  bool // it can be computed from a partial result of each shard
	ofSet      bool // duplicate rows do not change it
}

// An edit is a place where the text that is sent can differ from the caller's.
type edit struct {
	block    *block
	source   *source
	list     *valueList
	unique   *uniqueList
	starOf   *block     // the * among its fields
	ordering *columnUse // an item of ORDER BY that is an ENUM or SET column
	instant  *columnUse // UNIX_TIMESTAMP(column)
	database bool       // the first part of database.table.column
	target   bool       // the name of the table being written, as a qualifier
}

// A columnUse is a part of the text that stands for a column.
type columnUse struct {
	span   span
	column *column
}

// edits has, for each token, the edit that starts there or nil.
type edits []*edit

// at returns the edit that starts at a token, making it if there is none.
func (e edits) at(token int) *edit {
	if e[token] == nil {
		e[token] = &edit{}
	}
	return e[token]
}

func columnItem(c *column) *item {
	return &item{column: c, name: c.name, named: true, content: content{leaves: []leaf{{column: c}}}}
}

func visible(columns []*column) []*column {
	return slices.DeleteFunc(slices.Clone(columns), func(c *column) bool {
		return c.source.table != nil && c.def.Invisible
	})
}

func (b *block) field(name string) *item {
	return first(b.fields, func(field *item) bool { return strings.EqualFold(field.name, name) })
}

func (it *item) target() *item { return cmp.Or(it.field, it) }
