package ddl

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

var (
	errCut       = errors.New("interrupted")
	errDuplicate = &mysql.MySQLError{Number: fault.DuplicateKey, Message: "Duplicate entry 'a' for key 'PRIMARY'"}
)

// A fake is a database with one configured table, users. It records each step that changes something.
type fake struct {
	Conn           // nil, so that a test which needs a query fails
	t              *testing.T
	configured     catalog.Configured
	strict, dryRun bool

	entry  catalog.Entry
	last   *layout.Layout           // the dropped layout
	tables map[string]*schema.Table // the shards and the lookups

	steps    []string
	lastStep time.Time
	// fail may make a step fail before it has an effect.
	fail func(step string) error
}

// newFake returns a table that is in use, with two shards and no lookup.
func newFake(t *testing.T) *fake {
	l := layout.First(layout.Spec{Table: "users", Key: "id", ID: "id", Shards: 2})
	f := &fake{t: t, configured: catalog.Configured{Wanted: l}, strict: true, tables: map[string]*schema.Table{}}
	f.entry = catalog.Entry{Table: "users", State: catalog.Ready, Layout: l}
	for _, name := range l.Names() {
		f.tables[name] = usersTable("varchar(40)")
	}
	return f
}

func usersTable(emailType string, indexes ...schema.Index) *schema.Table {
	for i := range indexes {
		indexes[i].Parts = []schema.Part{{Column: "email", Type: emailType}}
	}
	return &schema.Table{
		Columns: []schema.Column{schema.NewColumn("id", "bigint", "", ""), schema.NewColumn("email", emailType, "", "")},
		Indexes: append(indexes, schema.Index{Name: schema.PrimaryKey, Parts: []schema.Part{{Column: "id"}}}),
	}
}

var byEmail = schema.Index{Name: "by_email", Parts: []schema.Part{{Column: "email"}}}

// migrate runs a migration as a new process would, on a clock of its own. It forgets the steps so far.
func (f *fake) migrate(body func(*Runner) error) (err error) {
	synctest.Test(f.t, func(t *testing.T) {
		f.steps, f.lastStep = nil, time.Now()
		servers := &cluster.Cluster{Servers: []*cluster.Server{{Name: layout.MainServer}}}
		logger := slog.New(slog.DiscardHandler)
		cache := catalog.NewCache(catalog.CacheConfig{
			Tables: []catalog.Configured{f.configured}, Require: servers.Require, Logger: logger,
		})
		config := Config{Cluster: servers, Catalog: cache, Logger: logger, Strict: f.strict, Exec: f.exec, DryRun: f.dryRun}
		err = body(&Runner{ctx: t.Context(), config: config, db: f, entries: map[string]catalog.Entry{"users": f.entry}})
	})
	return err
}

func (f *fake) alter(c Change) error {
	return f.migrate(func(r *Runner) error { return r.Alter("users", c) })
}

func (f *fake) ensure(tables ...Table) error {
	return f.migrate(func(r *Runner) error { return r.Ensure(tables...) })
}

func (f *fake) drop() error {
	return f.migrate(func(r *Runner) error { return r.Drop("users") })
}

// do records a step, with every lookup's name spelled as "lookup", and has its effect unless it fails.
// A wait that is long enough for other processes to read the catalog is a step too.
func (f *fake) do(step string, effect func()) error {
	if time.Since(f.lastStep) >= catalog.NoticeTime {
		f.steps = append(f.steps, "await refresh")
	}
	f.lastStep = time.Now()
	step = strings.ReplaceAll(step, "`", "")
	if before, _, found := strings.Cut(step, layout.LookupPrefix+"users"); found {
		step = before + "lookup"
	}
	if f.fail != nil {
		if err := f.fail(step); err != nil {
			return err
		}
	}
	f.steps = append(f.steps, step)
	if effect != nil {
		effect()
	}
	return nil
}

// failAt makes each step that starts with a prefix fail.
func (f *fake) failAt(prefix string, err error) {
	f.fail = func(step string) error {
		if strings.HasPrefix(step, prefix) {
			return err
		}
		return nil
	}
}

// cutAfter lets n steps succeed, and no more.
func (f *fake) cutAfter(n int) {
	f.fail = func(string) error {
		if len(f.steps) >= n {
			return errCut
		}
		return nil
	}
}

func (f *fake) want(t *testing.T, steps ...string) {
	t.Helper()
	if !slices.Equal(f.steps, steps) {
		t.Errorf("got the steps\n\t%s\nwant\n\t%s", strings.Join(f.steps, "\n\t"), strings.Join(steps, "\n\t"))
	}
}

// addIndex is a Change that gives the shards the index byEmail.
func (f *fake) addIndex() Change {
	return Change{
		Done: func(t Target) (bool, error) { return len(f.tables[t.Physical("users")].Indexes) > 1, nil },
		Apply: func(t Target) error {
			shard := t.Physical("users")
			return f.do("add index to "+shard, func() { f.tables[shard] = usersTable("varchar(40)", byEmail) })
		},
	}
}

func (f *fake) dropIndex() Change {
	return Change{Apply: func(t Target) error { return f.exec(t, "DROP INDEX by_email ON users") }}
}

func (f *fake) exec(t Target, statement string) error {
	if strings.HasPrefix(statement, "SET") {
		return nil
	}
	text, _ := t.Scan(statement)
	physical := t.Rename(text)
	return f.do(physical, func() {
		name := strings.Trim(physical[strings.LastIndex(physical, " ")+1:], "`")
		if strings.HasPrefix(statement, "DROP INDEX") {
			f.tables[name] = usersTable("varchar(40)")
		} else if strings.HasPrefix(statement, "DROP TABLE") {
			delete(f.tables, name)
		}
	})
}

func (f *fake) ExecContext(_ context.Context, statement string, _ ...any) (sql.Result, error) {
	return nil, f.do(statement, nil)
}

func (f *fake) conn(string) (Conn, error)                    { return f, nil }
func (f *fake) own(string) (*sql.Conn, error)                { return nil, errors.ErrUnsupported }
func (f *fake) announce(*layout.Layout) (time.Time, error)   { return time.Time{}, nil }
func (f *fake) requireWhole(*layout.Layout) error            { return nil }
func (f *fake) dropped(string) (*layout.Layout, error)       { return f.last, nil }
func (f *fake) compare(*layout.Layout) ([]Difference, error) { return nil, nil }
func (f *fake) fill(_ *layout.Layout, u layout.Unique) error { return f.do("fill "+u.Table, nil) }

// query finds no table that would be in a new one's way.
func (f *fake) query(string) schema.Query {
	return func(string, ...any) ([][]driver.Value, error) { return nil, nil }
}

func (f *fake) describe(_, table string) (*schema.Table, error) {
	return cmp.Or(f.tables[table], &schema.Table{}), nil
}

func (f *fake) store(entry catalog.Entry) error {
	step := "store " + string(entry.State)
	for _, u := range entry.Layout.Uniques {
		step += fmt.Sprintf(", %s %s", u.Index, map[bool]string{false: "listed", true: "ready"}[u.Ready])
	}
	return f.do(step, func() { f.entry = entry })
}

func (f *fake) forget(l *layout.Layout) error {
	return f.do("forget", func() { f.entry, f.last = catalog.Entry{}, l })
}

func (f *fake) needed(_, table string, l *layout.Layout) (needed []Definition, _ error) {
	for _, x := range lookup.IndexesOf(f.tables[table]) {
		if x.NeedsLookup(l) {
			needed = append(needed, Definition{Unique: x.Lookup(l), serves: x})
		}
	}
	return needed, nil
}

func (f *fake) build(d Definition, beforeChange func() error) error {
	if f.tables[d.Unique.Table] != nil {
		return nil
	}
	if err := beforeChange(); err != nil {
		return err
	}
	return f.do("build "+d.Unique.Table, func() { f.tables[d.Unique.Table] = &schema.Table{} })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, kind error, words string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want %v with %q", err, kind, words)
	}
}

// withLookup returns a table whose index byEmail has a lookup that is ready.
func withLookup(t *testing.T) *fake {
	f := newFake(t)
	check(t, f.alter(f.addIndex()))
	return f
}
