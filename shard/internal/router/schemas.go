package router

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/keytype"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

const (
	// schemaLifetime bounds how long another process's change of a schema goes unnoticed.
	schemaLifetime = 5 * time.Second
	maxSchemas     = 4096
)

type schemas struct {
	known *lru.Cache[schemaKey, *schema]
	// version changes whenever plans that were made earlier may no longer hold.
	version atomic.Uint64
}

type schemaKey struct{ database, table string }

type schema struct {
	key    schemaKey
	table  *plan.Table
	readAt atomic.Int64
}

func newSchemas() schemas {
	known, _ := lru.New[schemaKey, *schema](maxSchemas) // fails only for a size below 1
	return schemas{known: known}
}

// ForgetSchemas makes later statements read their tables' columns anew.
func (r *Router) ForgetSchemas() {
	r.schemas.known.Purge()
	r.schemas.version.Add(1)
}

// schemaOf returns a table's columns; l is its layout, or nil.
func (c *conn) schemaOf(ctx context.Context, key schemaKey, l *layout.Layout) (*schema, error) {
	if known, ok := c.router.schemas.known.Get(key); ok && known.table.Layout == l {
		return known, nil
	}
	table, err := c.readSchema(ctx, key, l)
	if err != nil {
		return nil, err
	}
	s := &schema{key: key, table: table}
	s.readAt.Store(now())
	c.router.schemas.known.Add(key, s)
	return s, nil
}

// schemaChanged rereads those of the schemas that are older than maxAge. One
// that cannot be read stays: the statement itself will show what is wrong.
func (c *conn) schemaChanged(ctx context.Context, used []*schema, maxAge time.Duration) bool {
	for _, s := range used {
		readAt := s.readAt.Load()
		if maxAge > 0 && (now()-readAt < int64(maxAge) || !s.readAt.CompareAndSwap(readAt, now())) {
			continue
		}
		if table, err := c.readSchema(ctx, s.key, s.table.Layout); err == nil && !table.Equal(s.table) {
			c.router.ForgetSchemas()
			return true
		}
	}
	return false
}

func (c *conn) readSchema(ctx context.Context, key schemaKey, l *layout.Layout) (*plan.Table, error) {
	if l == nil {
		table, err := c.readTable(ctx, layout.MainServer, sqltext.Quote(key.database)+"."+sqltext.Quote(key.table), nil)
		table.Name = key.table
		return plan.NewTable(table), err
	}
	// A migration goes through the shards in order, so the first and the last
	// that can be reached show which columns all of them have.
	var ends []plan.Table
	var failure error
	down := map[string]bool{}
	for _, step := range []int{1, -1} {
		for shard := max(0, -step*(l.Shards-1)); shard >= 0 && shard < l.Shards; shard += step {
			server, name := l.Server(shard), sqltext.Quote(l.Name(shard))
			if down[server] {
				continue
			} else if server == layout.MainServer {
				name = sqltext.Quote(key.database) + "." + name
			}
			table, err := c.readTable(ctx, server, name, l)
			if err == nil {
				ends = append(ends, table)
				break
			}
			if failure, down[server] = err, true; fault.Server(err) != nil || !c.router.several {
				return nil, err
			}
		}
	}
	if len(ends) == 0 {
		return nil, failure
	}
	table, last := ends[0], ends[len(ends)-1]
	table.Name, table.Layout, table.OtherUnique = l.Table, l, table.OtherUnique || last.OtherUnique || len(l.Uniques) > 0
	table.Columns = slices.DeleteFunc(slices.Clone(table.Columns), func(c plan.Column) bool { return last.Column(c.Name) == nil })
	return plan.NewTable(table), checkColumns(&table)
}

func (c *conn) readTable(ctx context.Context, server, quoted string, l *layout.Layout) (table plan.Table, err error) {
	link, err := c.link(ctx, c.router.Cluster.Server(server))
	if err != nil {
		return table, err
	}
	columns, err := link.show(ctx, "SHOW FULL COLUMNS FROM "+quoted)
	if err != nil {
		return table, err
	}
	for _, row := range columns {
		column := newColumn(text(row[0]), text(row[1]), text(row[2]), text(row[6]))
		column.NotNull, column.HasDefault = text(row[3]) == "NO", row[5] != nil
		if strings.ContainsFunc(column.Type, func(c rune) bool { return c == '?' || c > unicode.MaxASCII }) {
			charset, err := link.show(ctx, "SELECT IFNULL(@@character_set_results, 'binary')")
			if err != nil {
				return table, err
			}
			column.ShownIn = text(charset[0][0])
		}
		table.Columns = append(table.Columns, column)
	}
	parts, err := link.show(ctx, "SHOW INDEX FROM "+quoted)
	hasID := map[string]bool{} // by unique index
	for _, row := range parts {
		index, column := text(row[2]), text(row[4])
		if index == "PRIMARY" {
			table.Primary = append(table.Primary, column)
		}
		if l != nil && text(row[1]) == "0" {
			hasID[index] = hasID[index] || l.ID != "" && strings.EqualFold(column, l.ID)
		}
	}
	for index, has := range hasID {
		if table.OtherUnique = table.OtherUnique || !has; index != "PRIMARY" {
			table.LocalUniques++
		}
	}
	return table, err
}

// show waits for a table that is being renamed. Inside a transaction MariaDB refuses to.
func (l *link) show(ctx context.Context, statement string) ([][]driver.Value, error) {
	const skippedForDDL = 1684
	for began := time.Now(); ; time.Sleep(fencePoll) {
		rows, err := l.all(ctx, plan.Statement{SQL: statement}, false)
		if !fault.Is(err, skippedForDDL) || time.Since(began) > fenceWait {
			return rows, err
		}
	}
}

var (
	integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
	computed    = regexp.MustCompile(`(?i)(VIRTUAL|STORED) GENERATED|on update`)
	typeParts   = regexp.MustCompile(`^(\w*)(?:\((\d+))?`)
)

// newColumn describes a column from what SHOW FULL COLUMNS says of it.
func newColumn(name, columnType, collation, extra string) plan.Column {
	parts := typeParts.FindStringSubmatch(columnType)
	column := plan.Column{Name: name, Type: columnType, Bits: integerBits[parts[1]], Invisible: strings.Contains(extra, "INVISIBLE")}
	column.Computed = computed.MatchString(extra)
	column.Unsigned = column.Bits > 0 && strings.Contains(columnType, "unsigned")
	if collation != "binary" {
		column.Collation = collation
	}
	if strings.HasSuffix(parts[1], "char") || strings.HasSuffix(parts[1], "binary") {
		column.Length, _ = strconv.Atoi(parts[2])
	}
	return column
}

// checkColumns refuses shards whose key or ID cannot be routed by.
func checkColumns(table *plan.Table) error {
	l := table.Layout
	for _, name := range []string{l.Key, cmp.Or(l.ID, l.Key)} {
		column := table.Column(name)
		if column == nil {
			return fmt.Errorf("shard: table %s: its shards have no column %s", table.Name, name)
		}
		if err := checkKeyColumn(*column, l.TextKey && name == l.Key); err != nil {
			return fmt.Errorf("shard: table %s: %w", table.Name, err)
		}
	}
	return nil
}

// checkKeyColumn refuses a column in which equal values could have different shards.
func checkKeyColumn(column plan.Column, isText bool) error {
	switch {
	case keytype.Fits(column.Type+" COLLATE "+cmp.Or(column.Collation, "binary"), isText):
		return nil
	case !isText:
		return fmt.Errorf("column %s is %s; it must be an integer", column.Name, column.Type)
	default:
		return fmt.Errorf("column %s is %s; a string key must compare byte by byte, so make it VARBINARY(n) or VARCHAR(n) COLLATE utf8mb4_bin",
			column.Name, strings.TrimSpace(column.Type+" "+column.Collation))
	}
}

func text(value driver.Value) string {
	switch v := value.(type) {
	case nil:
		return ""
	case []byte:
		return string(v)
	case bool:
		if v {
			return "1"
		}
		return "0"
	}
	return fmt.Sprint(value)
}
