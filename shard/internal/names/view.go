package names

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

const (
	tableName = "TABLE_NAME"
	// bookkeeping starts the name of every table that gormshard keeps for itself.
	bookkeeping = "gormshard_"
)

// A view is one of information_schema's that describe tables.
type view struct {
	name     string
	database string // the column that has a table's database
}

var (
	tablesView = view{"TABLES", "TABLE_SCHEMA"}
	checksView = view{"CHECK_CONSTRAINTS", "CONSTRAINT_SCHEMA"}
	views      = []view{
		tablesView, checksView, {"REFERENTIAL_CONSTRAINTS", "CONSTRAINT_SCHEMA"},
		{"COLUMNS", "TABLE_SCHEMA"}, {"STATISTICS", "TABLE_SCHEMA"}, {"TABLE_CONSTRAINTS", "TABLE_SCHEMA"},
		{"KEY_COLUMN_USAGE", "TABLE_SCHEMA"}, {"PARTITIONS", "TABLE_SCHEMA"}, {"VIEWS", "TABLE_SCHEMA"},
	}
)

func (v view) from() string { return " FROM " + informationSchema + "." + v.name }

func (v view) hasTableName(mode sqltext.Mode) bool { return v != checksView || mode.MariaDB }

// about returns the condition for the rows of a database's tables that pass a test of TABLE_NAME.
func (v view) about(mode sqltext.Mode, database, test string) string {
	if !v.hasTableName(mode) {
		test = "CONSTRAINT_NAME IN (SELECT CONSTRAINT_NAME FROM " + informationSchema + ".TABLE_CONSTRAINTS " +
			"WHERE CONSTRAINT_TYPE = 'CHECK' AND TABLE_SCHEMA = " + database + " AND " + test + ")"
	}
	return v.database + " = " + database + " AND " + test
}

// logicalView returns a query that gives a view's rows as if no table were sharded, or nothing if the view itself will do.
// If only is not empty, the rows of other tables do not matter.
func (q *question) logicalView(v view, only string) (string, error) {
	tables, err := q.tables(only)
	if err != nil || only != "" && len(tables) == 0 {
		return "", err
	}
	others, err := q.otherRows(v, tables, only)
	if err != nil {
		return "", err
	}
	query := "SELECT *" + others
	if len(tables) == 0 {
		return query, nil
	}
	g, err := readGrid(q.ctx, q.resolver.Cluster.Main(), "SELECT *"+v.from()+" LIMIT 0")
	if err != nil {
		return "", err
	}
	g.charset = systemCharset
	for _, table := range tables {
		if err := q.addRows(g, v, table); err != nil {
			return "", err
		}
	}
	return query + g.union(), nil
}

// addRows adds what a view would say of a sharded table if it were plain.
func (q *question) addRows(g *grid, v view, table *catalog.View) error {
	switch {
	case table.State == catalog.Creating: // so the migration's check has it created again
		return nil
	case v == tablesView && (table.State == catalog.Dropping || table.Problem != nil):
		g.add(map[string]string{"TABLE_CATALOG": "def", "TABLE_SCHEMA": q.env.Home, tableName: table.Name, "TABLE_TYPE": baseTable, "TABLE_COMMENT": ""})
		return nil
	case table.State == catalog.Dropping:
		return nil
	}
	var own *grid
	last, err := q.lastShard(table, func(last *shard) (err error) {
		if own, err = g.read(q.ctx, last.server, v.from()+" WHERE "+v.about(q.env.Mode, "DATABASE()", tableName+" = "+literal(last.name))); err != nil {
			return err
		}
		return q.addUpSizes(own, v, table.Layout)
	})
	if err != nil {
		return err
	}
	last.renameRows(own, q.env.Home)
	g.rows = append(g.rows, own.rows...)
	return nil
}

var sizes = []string{"TABLE_ROWS", "DATA_LENGTH", "INDEX_LENGTH", "DATA_FREE"}

// addUpSizes gives the last shard's rows the sizes of all the shards, if the statement can see them.
func (q *question) addUpSizes(own *grid, v view, l *layout.Layout) error {
	text, seen := q.text, q.text.Is(0, "SHOW", "TABLE")
	for i := range text.Len() {
		seen = seen || text.Is(i, "*") && !text.Is(i-1, "(") || text.IsName(i) && isOneOf(text.Value(i), sizes...)
	}
	if !seen || own.index(sizes[0]) < 0 {
		return nil
	}
	if err := q.resolver.Cluster.VerifyServers(q.ctx, l); err != nil {
		return err
	}
	for _, group := range q.resolver.Cluster.ByServer(l) {
		others := slices.DeleteFunc(group.Tables, func(name string) bool { return name == l.Name(l.Shards-1) })
		more, err := own.read(q.ctx, group.Server, v.from()+" WHERE "+v.about(q.env.Mode, "DATABASE()", q.isAmong(others)))
		if err != nil {
			return err
		}
		own.addUp(more, []string{"PARTITION_NAME", "SUBPARTITION_NAME"}, sizes)
	}
	return nil
}

// otherRows returns the FROM and WHERE for the rows of a view that are neither a sharded table's nor gormshard's own.
func (q *question) otherRows(v view, tables []*catalog.View, only string) (string, error) {
	// Those of the view that keeps the logical name taken are among them.
	hidden := q.isAmong(lists.Map(tables, func(table *catalog.View) string { return table.Name }))
	narrowed := tableName + " = " + literal(only) + " AND "
	if only == "" {
		physical, err := catalog.Spare(q.ctx, q.resolver.Cluster.Main())
		if err != nil {
			return "", err
		}
		for _, table := range tables {
			if table.Layout != nil {
				physical = append(physical, table.Layout.Names()...)
			}
			if table.State == catalog.Moving {
				physical = append(physical, retiring(table)...)
			}
		}
		hidden = fmt.Sprintf("(%s OR (%s OR LEFT(%s, %d) = %s)%s)", hidden, q.isAmong(physical), tableName, len(bookkeeping), literal(bookkeeping), q.unlessAskedFor())
		narrowed = ""
	}
	return v.from() + " WHERE " + narrowed + "NOT (" + v.about(q.env.Mode, literal(q.env.Home), hidden) + ")", nil
}

// retiring returns the names that a cut-over gives to a table's sources.
func retiring(table *catalog.View) []string {
	if table.Layout == nil {
		return []string{layout.Retired(table.Name)}
	}
	return lists.Map(table.Layout.Names(), layout.Retired)
}

// physicalSuffix matches the start of what follows a table's name in that of a shard or a retired table, or in a pattern for those.
var physicalSuffix = regexp.MustCompile(`^\\?_(g?[0-9%_]|retired)`)

// unlessAskedFor returns the conditions that keep physical tables in sight if one of the statement's strings is meant for them.
func (q *question) unlessAskedFor() (conditions string) {
	for _, pattern := range q.strings() {
		forShards := slices.ContainsFunc(q.resolver.Catalog.Views(), func(table *catalog.View) bool {
			suffix, found := strings.CutPrefix(strings.ReplaceAll(pattern, `\_`, "_"), table.Name)
			return found && physicalSuffix.MatchString(suffix)
		})
		if forShards || strings.HasPrefix(pattern, strings.TrimSuffix(bookkeeping, "_")) && pattern != q.env.Home {
			conditions += " AND " + tableName + " NOT LIKE " + literal(pattern)
		}
	}
	return conditions
}

// isAmong tests TABLE_NAME as the server compares the names of tables, which the column's collation need not do.
func (q *question) isAmong(names []string) string {
	column := tableName
	if q.env.FoldCase {
		column, names = "LOWER("+tableName+")", lists.Map(names, strings.ToLower)
	}
	return "CAST(" + column + " AS BINARY) IN (''" + strings.Join(lists.Map(names, func(name string) string { return fmt.Sprintf(",X'%x'", name) }), "") + ")"
}
