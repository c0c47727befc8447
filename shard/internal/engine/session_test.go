package engine_test

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/shard/internal/engine"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// A recorder is a Session that writes down what it is asked, and answers from a script.
type recorder struct {
	log     []string
	answers []answer
	state   plan.SessionState
	// readCommitted makes InOneSnapshot decline.
	readCommitted bool
	atomic        bool
}

// An answer is given once, to the first statement that contains its text. Others give no rows, or change one.
type answer struct {
	to   string
	rows [][]driver.Value
	err  error
}

func (r *recorder) note(format string, args ...any) {
	r.log = append(r.log, fmt.Sprintf(format, args...))
}

func describe(s plan.Statement) string {
	text := cmp.Or(s.Server, layout.MainServer) + ": " + s.SQL
	for _, arg := range s.Args {
		text += fmt.Sprintf(" [%v]", arg.Value)
	}
	return text
}

func (r *recorder) send(verb string, s plan.Statement) (a answer) {
	r.note("%s %s", verb, describe(s))
	if at := slices.IndexFunc(r.answers, func(a answer) bool { return strings.Contains(s.SQL, a.to) }); at >= 0 {
		a = r.answers[at]
		r.answers = slices.Delete(r.answers, at, at+1)
	}
	return a
}

func (r *recorder) Exec(_ context.Context, s plan.Statement) (rowset.Counts, error) {
	return rowset.Counts{Affected: 1}, r.send("exec", s).err
}

func (r *recorder) Query(_ context.Context, s plan.Statement, access plan.Access) (driver.Rows, error) {
	verb := "query"
	if access&plan.Dirty != 0 {
		verb = "dirty"
	} else if access&plan.Scratch != 0 {
		verb = "scratch"
	}
	a := r.send(verb, s)
	held := rowset.Held{Columns: make([]rowset.Column, 1), Values: a.rows}
	if len(a.rows) > 0 {
		held.Columns = make([]rowset.Column, len(a.rows[0]))
	}
	return held.Rows(), a.err
}

func (r *recorder) QueryAll(ctx context.Context, parts []plan.Statement, access plan.Access) (results []driver.Rows, err error) {
	for _, part := range parts {
		rows, err := r.Query(ctx, part, access)
		if err != nil {
			return nil, err
		}
		results = append(results, rows)
	}
	return results, nil
}

func (r *recorder) Columns(context.Context, plan.Statement) ([]rowset.Column, error) { return nil, nil }

func (r *recorder) Check(_ context.Context, s plan.Statement) error { return r.send("check", s).err }

func (r *recorder) MayWrite(context.Context, []plan.Statement) (bool, error) { return false, nil }

func (r *recorder) Atomic(_ context.Context, body func() error) error {
	if r.atomic {
		return body()
	}
	r.note("begin")
	r.atomic = true
	err := body()
	r.atomic = false
	if err != nil {
		r.note("undo")
		return err
	}
	r.note("commit")
	return nil
}

func (r *recorder) Overlap(_ context.Context, _ plan.Overlap, body func() error) ([]rowset.Written, error) {
	return nil, body()
}

func (r *recorder) InOneSnapshot(_ context.Context, body func() error) (bool, error) {
	if r.readCommitted {
		return false, nil
	}
	r.note("snapshot")
	return true, body()
}

func (r *recorder) Together(_ context.Context, _ plan.Reach, start func() (driver.Rows, error)) (driver.Rows, error) {
	return start()
}

func (r *recorder) NoteSnapshot() {}

func (r *recorder) State() plan.SessionState { return r.state }

func (r *recorder) SetLastInsertID(id int64, _ bool) { r.note("last insert ID %d", id) }

func (r *recorder) OpenScratch(context.Context, string) error { return nil }

func (r *recorder) ExecScratch(_ context.Context, s plan.Statement) error {
	return r.send("scratch", s).err
}

func (r *recorder) ScratchColumns(context.Context, string) ([]schema.Column, error) {
	return []schema.Column{schema.NewColumn("_gs_row", "bigint", "", ""), schema.NewColumn("c0", "bigint", "", "")}, nil
}

func (*recorder) EndDirty(context.Context) {}

func (r *recorder) DropScratch(_ context.Context, tables []string) { r.note("drop %v", tables) }

// database has users on the main server, with a lookup of their emails, and orders on two servers.
type database map[string]*schema.Table

func (d database) Sharded(name string) bool { return d[name] != nil }

func (d database) Describe(_, name string) (*schema.Table, error) { return d[name], nil }

func (database) CheckLookups(context.Context, *schema.Table) error { return nil }

func (database) Changed(context.Context) bool { return false }

func newDatabase(t *testing.T) database {
	t.Helper()
	d := database{}
	for _, l := range []*layout.Layout{
		{Table: "users", On: []string{"main"}, Uniques: []layout.Unique{{Index: "email", Table: "emails", Columns: []string{"email"}, Ready: true}}},
		{Table: "orders", On: []string{"second", "main"}},
	} {
		l.Key, l.ID, l.Rule, l.Shards, l.Slots, l.Generation = "id", "id", layout.Modulo, 2, 1024, 1
		shard := &schema.Table{
			Columns: []schema.Column{
				schema.NewColumn("id", "bigint", "", ""), schema.NewColumn("n", "bigint", "", ""), schema.NewColumn("email", "varchar(40)", "utf8mb4_bin", ""),
			},
			Primary: []string{"id"}, Indexes: []schema.Index{{Name: schema.PrimaryKey, Parts: []schema.Part{{Column: "id"}}}},
		}
		var err error
		if d[l.Table], err = schema.Sharded(l, shard, shard); err != nil {
			t.Fatal(err)
		}
	}
	return d
}

// A counter is an ID source in memory.
type counter struct {
	last     int64
	returned []int64
}

func (c *counter) Reserve(_ context.Context, _ string, n int) (ids []int64, err error) {
	for range n {
		c.last++
		ids = append(ids, c.last)
	}
	return ids, nil
}

func (c *counter) AdvancePast(_ context.Context, _ string, id int64) error {
	c.last = max(c.last, id)
	return nil
}

func (c *counter) Return(_ context.Context, _ string, ids []int64) error {
	c.returned = append(c.returned, ids...)
	return nil
}

// A bench has one planned statement, and what it runs on.
type bench struct {
	request engine.Request
	session recorder
	source  counter
	highest int64 // the highest ID that the shards hold
}

func newBench(t *testing.T, sql string, answers ...answer) *bench {
	t.Helper()
	env, tables := plan.Env{Home: "app", Current: "app", Charset: "utf8mb4"}, newDatabase(t)
	p, err := plan.Build(sql, env, tables)
	if err != nil {
		t.Fatal(err)
	}
	b := &bench{session: recorder{answers: answers}}
	b.request = engine.Request{
		Plan: p, Env: env, SQL: sql, WantsRows: p.IsQuery(), Table: "t", Session: &b.session, Schemas: tables, Logger: slog.New(slog.DiscardHandler),
	}
	if p.Target != nil {
		b.request.IDs = engine.NewSequence(func() *layout.Layout { return p.Target.Layout }, &b.source, func(context.Context, string, string, bool) (int64, error) { return b.highest, nil }, nil)
	}
	return b
}

// run returns the rows of a query, or the counts of a write.
func (b *bench) run(t *testing.T) (rows [][]driver.Value, counts rowset.Counts, err error) {
	t.Helper()
	op, err := engine.For(t.Context(), &b.request)
	if err != nil {
		return nil, counts, err
	}
	result, err := op.Run(t.Context(), &b.request)
	if err != nil || result.Rows == nil {
		return nil, result.Counts, err
	}
	held, err := rowset.Hold(result.Rows, nil)
	return held.Values, counts, err
}

func (b *bench) explain(t *testing.T) (*engine.Explanation, error) {
	t.Helper()
	b.request.Explaining = true
	op, err := engine.For(t.Context(), &b.request)
	if err != nil {
		return nil, err
	}
	return engine.Explain(&b.request, op, b.session.state)
}

// asked fails unless the session has got just these requests. In each, "…" stands for any text.
func (b *bench) asked(t *testing.T, want ...string) {
	t.Helper()
	if !slices.EqualFunc(b.session.log, want, func(got, want string) bool {
		return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*") + "$").MatchString(got)
	}) {
		t.Errorf("the session was asked:\n%s\nwant:\n%s", strings.Join(b.session.log, "\n"), strings.Join(want, "\n"))
	}
}

func ints(values ...int64) (rows [][]driver.Value) {
	for _, value := range values {
		rows = append(rows, []driver.Value{value})
	}
	return rows
}

func serverError(number uint16, state string) error {
	return &mysql.MySQLError{Number: number, SQLState: [5]byte([]byte(state)), Message: "refused for key 'PRIMARY'"}
}

var errDuplicate = serverError(fault.DuplicateKey, "23000")

func (*recorder) Touch(string, plan.Touch) plan.Touch { return 0 }

func (database) Zone() (layout.Zone, error) { return layout.Zone{{}}, nil }
