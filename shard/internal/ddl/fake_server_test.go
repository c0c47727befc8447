package ddl

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// A fakeServer is a driver.Connector and its connections. It answers a Runner's statements from a fake.
type fakeServer struct {
	unused
	fake *fake
}

// unused has the methods that no test reaches.
type unused interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	Driver() driver.Driver
}

func (s fakeServer) Connect(context.Context) (driver.Conn, error) { return s, nil }
func (s fakeServer) Close() error                                 { return nil }

func (s fakeServer) ExecContext(ctx context.Context, statement string, args []driver.NamedValue) (driver.Result, error) {
	_, err := s.QueryContext(ctx, statement, args)
	return driver.ResultNoRows, err
}

func (s fakeServer) QueryContext(_ context.Context, statement string, args []driver.NamedValue) (driver.Rows, error) {
	if !strings.HasPrefix(statement, "SELECT") && !strings.HasPrefix(statement, "SHOW") {
		return &fakeRows{}, s.change(statement, args)
	}
	rows, err := s.read(statement, args)
	return &rows, err
}

func (s fakeServer) change(statement string, args []driver.NamedValue) error {
	f, starts := s.fake, func(prefix string) bool { return strings.HasPrefix(statement, prefix) }
	_, table, _ := strings.Cut(statement, "`")
	table, _, _ = strings.Cut(table, "`")
	switch {
	case starts("SET "), starts("DO RELEASE_LOCK"):
		return nil
	case starts("REPLACE INTO " + catalog.Table):
		entry := catalog.Entry{Table: "users", State: catalog.State(args[3].Value.(string)), Layout: s.decode(args[4])}
		step := "store " + string(entry.State)
		for _, u := range entry.Layout.Uniques {
			step += fmt.Sprintf(", %s %s", u.Index, map[bool]string{false: "listed", true: "ready"}[u.Ready])
		}
		return f.do(step, func() { f.entry = entry })
	case starts("REPLACE INTO " + catalog.DroppedTable):
		return f.do("store dropped", func() { f.last = s.decode(args[2]) })
	case starts("DELETE FROM " + catalog.Table):
		return f.do("forget", func() { f.entry = catalog.Entry{} })
	case starts("CREATE TABLE IF NOT EXISTS"):
		return f.do("build "+table, func() {
			f.tables[table] = usersTable("varchar(40)")
			f.tables[table].Indexes = []schema.Index{{Name: schema.PrimaryKey, Parts: byEmail.Parts}}
		})
	case starts("INSERT INTO"):
		return f.do("fill "+table, nil)
	}
	return f.do(statement, nil)
}

func (s fakeServer) read(query string, args []driver.NamedValue) (rows fakeRows, err error) {
	f, has := s.fake, func(words string) bool { return strings.Contains(query, words) }
	switch {
	case has("GET_LOCK"), has("COUNT(*)"):
		return fakeRows{{int64(1)}}, nil
	case has("VERSION()"):
		return fakeRows{{false, false}}, nil
	case has("FROM "+catalog.Table) && f.entry.State != "":
		stored, err := json.Marshal(f.entry.Layout)
		return fakeRows{{"users", int64(catalog.Format), string(f.entry.State), stored, false}}, err
	case has("FROM "+catalog.DroppedTable) && f.last != nil:
		stored, err := json.Marshal(f.last)
		return fakeRows{{stored}}, err
	case has("FROM `users_2`"):
		return nil, fault.AsServer(fault.NoSuchTable, "42S02", "no such table")
	case has("FROM `users_0` ORDER BY"): // the first batch of a fill, with the table's only row
		return fakeRows{{[]byte("a"), int64(2), int64(2)}}, nil
	case has("information_schema.tables") && len(args) == 0:
		for name := range f.tables {
			rows = append(rows, []driver.Value{name, false})
		}
	case has("information_schema.columns"), has("information_schema.statistics"):
		for _, name := range args {
			rows = append(rows, s.describe(name.Value.(string), has(".columns"))...)
		}
	}
	return rows, nil
}

// describe returns what information_schema has on a table's columns, or else on its indexes.
func (s fakeServer) describe(name string, columns bool) (rows fakeRows) {
	switch t := s.fake.tables[name]; {
	case t == nil:
	case columns:
		for _, c := range t.Columns {
			rows = append(rows, []driver.Value{name, false, c.Name, c.Type, nil, map[bool]string{false: "YES", true: "NO"}[c.NotNull], "", "", nil})
		}
	default:
		for _, x := range t.Indexes {
			rows = append(rows, []driver.Value{name, x.Name, "BTREE", x.Parts[0].Column, nil})
		}
	}
	return rows
}

func (s fakeServer) decode(stored driver.NamedValue) *layout.Layout {
	l := &layout.Layout{Table: "users"}
	check(s.fake.t, json.Unmarshal([]byte(stored.Value.(string)), l))
	return l
}

type fakeRows [][]driver.Value

func (r *fakeRows) Close() error { return nil }

func (r *fakeRows) Columns() []string {
	if len(*r) == 0 {
		return nil
	}
	return make([]string, len((*r)[0]))
}

func (r *fakeRows) Next(row []driver.Value) error {
	if len(*r) == 0 {
		return io.EOF
	}
	copy(row, (*r)[0])
	*r = (*r)[1:]
	return nil
}
