package table

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/members"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

// A Part is one physical table.
type Part struct {
	Server *server.Server
	Name   string
}

// Parts returns the shards of a layout in order, or the plain table if it is nil.
func Parts(fleet *server.Fleet, name string, l *layout.Layout) ([]Part, error) {
	if l == nil {
		return []Part{{fleet.Main, name}}, nil
	}
	parts := make([]Part, l.Shards)
	for shard := range parts {
		s, err := fleet.Find(l.Server(shard))
		if err != nil {
			return nil, err
		}
		parts[shard] = Part{s, l.Name(shard)}
	}
	return parts, nil
}

// Servers returns the servers that hold the parts, each once.
func Servers(parts []Part) (servers []*server.Server) {
	for _, p := range parts {
		if !slices.Contains(servers, p.Server) {
			servers = append(servers, p.Server)
		}
	}
	return servers
}

// Existing returns the parts that exist now.
func Existing(ctx context.Context, parts []Part) (existing []Part, err error) {
	for _, s := range Servers(parts) {
		exists, err := schema.ReadNames(s.Query(ctx))
		if err != nil {
			return nil, err
		}
		for _, p := range parts {
			if p.Server == s && exists(p.Name) {
				existing = append(existing, p)
			}
		}
	}
	return existing, nil
}

// Retired returns the parts under the names that they have behind the fence.
func Retired(parts []Part) []Part {
	return lists.Map(parts, func(p Part) Part { return Part{p.Server, layout.Retired(p.Name)} })
}

// Find returns the index of a server's table among the parts, or -1.
func Find(parts []Part, on *server.Server, name string) int {
	return slices.IndexFunc(parts, func(p Part) bool { return p.Server == on && on.Facts.SameName(p.Name, name) })
}

func (p Part) String() string {
	if p.Server.Name == layout.MainServer {
		return p.Name
	}
	return p.Name + " on " + p.Server.Name
}

// Quoted returns the name as SQL.
func (p Part) Quoted() string { return sqltext.Quote(p.Name) }

func (p Part) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", p, Redact(err))
}

// Describe returns the table's columns and unique indexes.
func (p Part) Describe(ctx context.Context) (*schema.Table, error) {
	tables, err := schema.ReadAll(p.Server.Query(ctx), p.Name)
	if err != nil {
		return nil, err
	}
	t := tables[p.Name]
	if t == nil {
		return nil, fmt.Errorf("%s does not exist", p)
	}
	// A server may add a hidden column of its own to the key, which no statement can name.
	t.Primary = slices.DeleteFunc(t.Primary, func(name string) bool { return t.Column(name) == nil })
	return t, nil
}

// Definition returns what SHOW CREATE TABLE prints.
func (p Part) Definition(ctx context.Context) (ddl.TableDefinition, error) {
	text, err := schema.ReadDefinition(p.Server.Query(ctx), p.Quoted())
	if err == nil && text == "" {
		err = fmt.Errorf("%s is a view, not a table", p)
	}
	return ddl.TableDefinition(text), err
}

// ExactDefinition is like Definition, with the literals corrected that the server misprints.
func (p Part) ExactDefinition(ctx context.Context) (ddl.TableDefinition, error) {
	d, err := p.Definition(ctx)
	if err != nil {
		return "", err
	}
	t, err := p.Describe(ctx)
	if err != nil {
		return "", err
	}
	d, err = d.Exact(ctx, p.Server.DB, t)
	switch {
	case errors.Is(err, ddl.ErrNoLine):
		return "", fmt.Errorf("%w of %s; rename the column", err, p)
	case errors.Is(err, members.ErrDenied):
		return "", fmt.Errorf("%w; %s", err, p.Server.Grant(ctx, "CREATE TEMPORARY TABLES"))
	}
	return d, p.failed(err)
}

// Definitions returns the logical definition of each shard of l.
func Definitions(ctx context.Context, parts []Part, l *layout.Layout) ([]ddl.TableDefinition, error) {
	definitions := make([]ddl.TableDefinition, len(parts))
	for shard, p := range parts {
		d, err := p.Definition(ctx)
		if err != nil {
			return nil, err
		}
		definitions[shard] = d.Logical(l, shard)
	}
	return definitions, nil
}

// Size is how much a table holds.
type Size struct {
	Rows, Bytes int64
	Exact       bool // Rows was counted; a big table has the server's estimate
}

// Size measures the table.
func (p Part) Size(ctx context.Context, countUpTo int) (Size, error) {
	stats, err := p.Server.Record(ctx, "SELECT table_rows, data_length + index_length AS bytes FROM information_schema.tables "+
		"WHERE table_schema = DATABASE() AND table_name = ?", p.Name)
	size := Size{Rows: stats.Int("table_rows"), Bytes: stats.Int("bytes")}
	if err != nil || size.Rows > int64(countUpTo) {
		return size, err
	}
	err = p.Server.DB.QueryRowContext(ctx, "SELECT COUNT(*) FROM (SELECT 1 FROM "+p.Quoted()+" LIMIT ?) AS few", countUpTo+1).Scan(&size.Rows)
	size.Exact = size.Rows <= int64(countUpTo)
	return size, p.failed(err)
}

// Highest returns the highest ID in the parts, and the highest AUTO_INCREMENT among them.
func Highest(ctx context.Context, parts []Part, id string) (stored, counter uint64, err error) {
	for _, p := range parts {
		var highest uint64
		query := "SELECT GREATEST(COALESCE(MAX(" + sqltext.Quote(id) + "), 0), 0) FROM " + p.Quoted()
		if err := p.Server.DB.QueryRowContext(ctx, query).Scan(&highest); err != nil {
			return 0, 0, p.failed(err)
		}
		stored = max(stored, highest)
		definition, err := p.Definition(ctx) // information_schema may have a stale value
		if err != nil {
			return 0, 0, err
		}
		counter = max(counter, definition.Counter())
	}
	return stored, counter, nil
}

// namesOnly lists the server's errors whose text has names and numbers, and never a value.
var namesOnly = []uint16{
	1020, 1021, 1030, 1040, 1044, 1045, 1048, 1049, 1053, 1054, 1114, 1118, 1142, 1143, 1146, 1153, 1176, 1197, 1203, 1205, 1206, 1213,
	1226, 1227, 1264, 1265, 1290, 1301, 1317, 1406, 1412, 1665, 1792, 1836, 1927, 3572, 3819, 4025, 4031,
}

var (
	// tabletsAddition starts what Vitess adds to a server's message, which has the whole statement.
	tabletsAddition = regexp.MustCompile(` \(errno \d+\) \(sqlstate |: Sql: "`)
	vitessReason    = regexp.MustCompile(`\bVT\d{5}\b|code = [A-Za-z]+|message larger than max \(\d+ vs\. \d+\)|no healthy tablet|not serving|syntax error`)
)

// Redact takes the values out of a server's error about rows. It keeps the number.
func Redact(err error) error {
	cause := fault.Server(err)
	if cause == nil {
		return err
	}
	own := cause.Message
	if statement := tabletsAddition.FindStringIndex(own); statement != nil {
		own = own[:statement[0]]
	}
	message := "the server's message is left out, as it may quote a row"
	switch at := strings.LastIndex(own, "' for key '"); {
	case slices.Contains(namesOnly, cause.Number) && own == cause.Message:
		return err
	case slices.Contains(namesOnly, cause.Number):
		message = own
	case cause.Number == fault.DuplicateKey && at >= 0:
		message = "Duplicate entry" + own[at+1:]
	case vitessReason.MatchString(own):
		message = strings.Join(vitessReason.FindAllString(own, -1), ", ") + "; the rest of " + message
	}
	return &mysql.MySQLError{Number: cause.Number, SQLState: cause.SQLState, Message: message}
}

// LookupParts returns the tables of some lookups.
func LookupParts(main *server.Server, uniques []layout.Unique) []Part {
	return lists.Map(uniques, func(u layout.Unique) Part { return Part{main, u.Table} })
}
