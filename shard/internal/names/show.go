package names

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

const baseTable = "BASE TABLE"

// A showing is the parts of "SHOW [EXTENDED] [FULL] what [FROM table] [FROM database] [LIKE pattern | WHERE condition]".
type showing struct {
	head            sqltext.Span // up to the end of what
	database, table string
	filter          int // the token of LIKE or WHERE, or the end
}

// parseShow reads the names from token i on, and reports whether the statement has that form and is about the home database.
func (q *question) parseShow(i int, hasTable bool) (s showing, ok bool) {
	text := q.text
	s.head.To = i
	if hasTable {
		if text.Is(i, "FROM", "IN") {
			i++
		}
		if text.Is(i+1, ".") {
			s.database, i = text.Value(i), i+2
		}
		if !text.IsName(i) {
			return s, false
		}
		s.table, i = text.Value(i), i+1
	}
	if text.Is(i, "FROM", "IN") && text.IsName(i+1) {
		s.database, i = text.Value(i+1), i+2
	}
	s.filter = i
	_, hasPattern := q.stringAt(i + 1)
	return s, q.env.AtHome(s.database) && !text.Mentions(text.All(), ";") &&
		(i == text.Len() || text.Is(i, "LIKE") && hasPattern || text.Is(i, "WHERE"))
}

// show returns a SELECT in place of a SHOW, or nothing if that concerns no sharded table.
func (q *question) show() (string, error) {
	text, what := q.text, 1
	for text.Is(what, "EXTENDED", "FULL") {
		what++
	}
	switch {
	case text.Is(what, "TABLES"):
		if s, ok := q.parseShow(what+1, false); ok {
			return q.showTables(s)
		}
	case text.Is(what, "TABLE") && text.Is(what+1, "STATUS"):
		if s, ok := q.parseShow(what+2, false); ok {
			return q.showStatus(s)
		}
	case text.Is(what, "CREATE") && text.Is(what+1, "TABLE"):
		if s, ok := q.parseShow(what+2, true); ok && s.filter == text.Len() {
			return q.showDefinition(s.table)
		}
	case text.Is(what, "COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS"):
		if s, ok := q.parseShow(what+1, true); ok {
			words := make([]string, s.head.To)
			for i := range words {
				words[i] = text.Token(i)
			}
			return q.showRows(strings.Join(words, " ")+" FROM", s.table, q.condition(s, "Field"))
		}
	}
	return "", nil
}

// describe is show for "DESCRIBE table [column]".
func (q *question) describe() (string, error) {
	s, _ := q.parseShow(1, true)
	switch column := s.filter; {
	case s.table == "" || !q.env.AtHome(s.database) || column < q.text.Len()-1:
		return "", nil
	case column == q.text.Len():
		return q.showRows("DESCRIBE", s.table, "")
	default:
		return q.showRows("DESCRIBE", s.table, " WHERE Field LIKE "+literal(q.text.Value(column)))
	}
}

// condition returns a SHOW's filter as a WHERE clause. A pattern is for the given expression.
func (q *question) condition(s showing, matched string) string {
	var tokens []string // without comments, of which one may have begun earlier
	for i := s.filter; i < q.text.Len(); i++ {
		if i > s.filter && q.text.Gap(i) != "" {
			tokens = append(tokens, " ")
		}
		tokens = append(tokens, q.text.Token(i))
	}
	if q.text.Is(s.filter, "LIKE") {
		return " WHERE " + matched + " " + strings.Join(tokens, "")
	}
	return " " + strings.Join(tokens, "")
}

// byName returns the clauses that filter and sort a list of tables as SHOW does.
func (q *question) byName(s showing, column string) string {
	collation := "utf8mb4_bin"
	if q.env.FoldCase {
		collation = "utf8mb4_general_ci"
	}
	return q.condition(s, "CONVERT("+column+" USING utf8mb4) COLLATE "+collation) + " ORDER BY CAST(" + column + " AS BINARY)"
}

// showTables needs only the catalog, so it works behind a fence and while other servers are down.
func (q *question) showTables(s showing) (string, error) {
	tables, err := q.tables("")
	if err != nil {
		return "", err
	}
	others, err := q.otherRows(tablesView, tables, "")
	if err != nil {
		return "", err
	}
	label := "Tables_in_" + cmp.Or(s.database, q.env.Current)
	if pattern, ok := q.stringAt(s.filter + 1); ok && q.text.Is(s.filter, "LIKE") {
		label += " (" + pattern + ")"
	}
	name := sqltext.Quote(label)
	list := "SELECT TABLE_NAME AS " + name + ", TABLE_TYPE AS Table_type" + others + " AND TABLE_SCHEMA = " + literal(q.env.Home)
	for _, table := range tables {
		if table.State != catalog.Creating {
			list += " UNION ALL SELECT " + literal(table.Name) + ", " + literal(baseTable)
		}
	}
	fields := name
	if q.text.Contains(s.head, "FULL") {
		fields += ", Table_type"
	}
	return "SELECT " + fields + " FROM (" + list + ") AS shown" + q.byName(s, name), nil
}

func (q *question) showStatus(s showing) (string, error) {
	fields := "TABLE_NAME AS Name, ENGINE AS Engine, VERSION AS Version, ROW_FORMAT AS Row_format, TABLE_ROWS AS `Rows`, " +
		"AVG_ROW_LENGTH AS Avg_row_length, DATA_LENGTH AS Data_length, MAX_DATA_LENGTH AS Max_data_length, INDEX_LENGTH AS Index_length, " +
		"DATA_FREE AS Data_free, AUTO_INCREMENT AS Auto_increment, CREATE_TIME AS Create_time, UPDATE_TIME AS Update_time, " +
		"CHECK_TIME AS Check_time, TABLE_COLLATION AS Collation, CHECKSUM AS Checksum, CREATE_OPTIONS AS Create_options, TABLE_COMMENT AS Comment"
	if q.env.Mode.MariaDB {
		fields += ", MAX_INDEX_LENGTH AS Max_index_length, TEMPORARY AS Temporary"
	}
	logical, err := q.logicalView(tablesView, "")
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("SELECT * FROM (SELECT %s FROM (%s) AS logical WHERE TABLE_SCHEMA = %s) AS shown%s",
		fields, logical, literal(q.env.Home), q.byName(s, "Name")), nil
}

// showRows sends a SHOW that ends in a table's name to the last shard, and returns a query for those of its rows that meet a condition.
func (q *question) showRows(show, name, condition string) (string, error) {
	var g *grid
	last, err := q.shownShard(name, func(last *shard) (err error) {
		g, err = readGrid(q.ctx, last.server, show+" "+sqltext.Quote(last.name))
		return err
	})
	if last == nil || err != nil {
		return "", err
	}
	last.renameRows(g, q.env.Home)
	return q.selectFrom(g, last, condition)
}

func (q *question) showDefinition(name string) (string, error) {
	last, err := q.shownShard(name, func(*shard) error { return nil })
	if last == nil || err != nil {
		return "", err
	}
	g := &grid{columns: []column{{name: "Table"}, {name: "Create Table"}}}
	g.add(map[string]string{"Table": last.layout.Table, "Create Table": last.logicalDefinition()})
	return q.selectFrom(g, last, "")
}

// shownShard is lastShard for a table that a SHOW names. It returns nil if that is not sharded.
func (q *question) shownShard(name string, read func(*shard) error) (*shard, error) {
	tables, err := q.tables(name)
	switch {
	case len(tables) == 0:
		return nil, err
	case tables[0].State == catalog.Creating:
		return nil, fault.AsServer(fault.NoSuchTable, "42S02", "Table '%s.%s' doesn't exist", q.env.Home, name)
	case tables[0].State == catalog.Dropping:
		return nil, fmt.Errorf("shard: table %s: it is partly dropped; drop it again", name)
	}
	return q.lastShard(tables[0], read)
}

// selectFrom takes rows that SHOW has given in the character set of the shard's DSN.
func (q *question) selectFrom(g *grid, last *shard, condition string) (string, error) {
	charset, err := sqlrows.Strings(q.ctx, last.server, "SELECT COALESCE(NULLIF(@@character_set_results, 'binary'), @@character_set_system)")
	if len(charset) == 0 {
		return "", last.server.Failed(err)
	}
	g.charset = charset[0]
	return "SELECT * FROM (" + g.query() + ") AS shown" + condition, nil
}
