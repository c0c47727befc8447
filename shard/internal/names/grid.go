package names

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// systemCharset is the one in which servers keep names and definitions.
const systemCharset = "utf8mb3"

// literal writes a string so that no sql_mode or character set reads it otherwise, and no comment ends in it.
func literal(text string) string { return fmt.Sprintf("_%s X'%x'", systemCharset, text) }

// A grid is rows about tables, on their way into a statement as constants.
type grid struct {
	columns []column
	rows    []row
	charset string // of the text in the rows
}

type column struct{ name, databaseType string }

func (c column) isInteger() bool { return strings.HasSuffix(c.databaseType, "INT") }

type row []sql.NullString

func readGrid(ctx context.Context, server *cluster.Server, query string) (*grid, error) {
	rows, err := server.QueryContext(ctx, query)
	if err != nil {
		return nil, server.Failed(err)
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	g := &grid{columns: lists.Map(types, func(t *sql.ColumnType) column { return column{t.Name(), t.DatabaseTypeName()} })}
	for err == nil && rows.Next() {
		values, dest := make(row, len(types)), make([]any, len(types))
		for i := range values {
			dest[i] = &values[i]
		}
		err = rows.Scan(dest...)
		g.rows = append(g.rows, values)
	}
	if err == nil {
		err = rows.Err()
	}
	return g, server.Failed(err)
}

// read returns other rows with g's columns. They come as the server keeps them, whatever the DSN says of text and times.
func (g *grid) read(ctx context.Context, server *cluster.Server, from string) (*grid, error) {
	fields := lists.Map(g.columns, func(c column) string { return "CAST(" + sqltext.Quote(c.name) + " AS BINARY)" })
	other, err := readGrid(ctx, server, "SELECT "+strings.Join(fields, ", ")+from)
	if err != nil {
		return nil, err
	}
	other.columns = g.columns
	return other, nil
}

func (g *grid) index(name string) int {
	return slices.IndexFunc(g.columns, func(c column) bool { return strings.EqualFold(c.name, name) })
}

// get returns a value, which is empty if it is NULL or if there is no such column.
func (g *grid) get(r row, name string) string {
	if at := g.index(name); at >= 0 {
		return r[at].String
	}
	return ""
}

// change replaces a value, unless it is NULL or there is no such column.
func (g *grid) change(r row, name string, with func(string) string) {
	if at := g.index(name); at >= 0 && r[at].Valid {
		r[at].String = with(r[at].String)
	}
}

// add adds a row, whose other values are NULL.
func (g *grid) add(values map[string]string) {
	g.rows = append(g.rows, lists.Map(g.columns, func(c column) sql.NullString {
		value, valid := values[c.name]
		return sql.NullString{String: value, Valid: valid}
	}))
}

// addUp adds the amounts of each row of more to those of the rows with the same keys.
func (g *grid) addUp(more *grid, keys, amounts []string) {
	for _, other := range more.rows {
		for _, r := range g.rows {
			if slices.ContainsFunc(keys, func(key string) bool { return g.get(r, key) != g.get(other, key) }) {
				continue
			}
			for _, name := range amounts {
				g.change(r, name, func(amount string) string {
					a, _ := strconv.ParseUint(amount, 10, 64)
					b, _ := strconv.ParseUint(g.get(other, name), 10, 64) // NULL adds nothing
					return strconv.FormatUint(a+b, 10)
				})
			}
		}
	}
}

// union returns the rows as further branches of a query.
func (g *grid) union() string {
	var query strings.Builder
	for _, r := range g.rows {
		query.WriteString(" UNION ALL SELECT ")
		for i, value := range r {
			if i > 0 {
				query.WriteByte(',')
			}
			query.WriteString(g.constant(g.columns[i], value))
		}
	}
	return query.String()
}

func (g *grid) constant(c column, value sql.NullString) string {
	_, notNumber := strconv.ParseUint(value.String, 10, 64)
	text := fmt.Sprintf("_%s X'%x'", g.charset, value.String)
	switch {
	case !value.Valid:
		return "NULL"
	case c.isInteger() && notNumber == nil:
		return value.String
	case c.databaseType == "DATETIME" || c.databaseType == "TIMESTAMP":
		return "CAST(" + text + " AS DATETIME)"
	}
	return text
}

// query returns one that gives just the rows. CONVERT makes their text compare as a column's does, and not as a literal.
func (g *grid) query() string {
	names := lists.Map(g.columns, func(c column) string {
		if c.isInteger() {
			return "NULL AS " + sqltext.Quote(c.name)
		}
		return "CONVERT(NULL USING " + systemCharset + ") AS " + sqltext.Quote(c.name)
	})
	return "SELECT " + strings.Join(names, ", ") + " FROM DUAL WHERE FALSE" + g.union()
}
