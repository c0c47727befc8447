package dispatch

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// define runs DDL. What changes no shard and makes none is planned or passed on like any other statement.
func (s script) define(ctx context.Context, d *sqltext.DDL) (driver.Rows, driver.Result, error) {
	if !s.dispatcher.config.Watch.Mentioned(d.Text.SQL) {
		return s.asWritten(ctx)
	}
	env, err := s.call.Session.Env(ctx)
	if err != nil && !env.CutsResults {
		return nil, nil, err
	}
	table, err := s.concerned(ctx, d, env)
	if err != nil {
		return nil, nil, err
	} else if table == "" {
		return s.asWritten(ctx)
	}
	local, err := withoutQualifiers(d, env, table, len(s.call.Args))
	if err == nil {
		err = s.call.CommitBefore(ctx, d.Text.SQL)
	}
	if err != nil {
		return nil, nil, err
	}
	var result ddl.Result
	plain := false
	err = s.migrate(ctx, env, func(r *ddl.Runner) (err error) {
		if result, err = ddl.Run(r, local); errors.Is(err, ddl.ErrPlain) {
			plain, err = true, nil
		}
		return err
	})
	switch {
	case err != nil:
		return nil, nil, unrepeatable(err, true)
	case plain:
		return s.asWritten(ctx)
	}
	columns := lists.Map(result.Columns, func(name string) rowset.Column { return rowset.Text(name) })
	return rowset.Held{Columns: columns, Values: result.Rows}.Rows(), rowset.Counts{Affected: result.Affected}, nil
}

// defineOnVitess runs DDL, which is nil for any other statement, through the caller's own connection.
func (s script) defineOnVitess(ctx context.Context, d *sqltext.DDL) (driver.Rows, driver.Result, error) {
	env, err := s.call.Session.Env(ctx)
	switch {
	case err != nil && !env.CutsResults:
		return nil, nil, err
	case d == nil:
		return s.asWritten(ctx)
	case d.Action == sqltext.Maintain, !env.AtHome(d.Tables[0].Database):
		return s.call.Pass(ctx)
	}
	if d, err = withoutQualifiers(d, env, d.Tables[0].Name, len(s.call.Args)); err == nil {
		err = s.call.CommitBefore(ctx, "DO 0")
	}
	if err != nil {
		return nil, nil, err
	}
	config := s.dispatcher.config
	err = s.call.Session.Lend(ctx, func(own *sql.DB) error { return config.Keyspace.Define(ctx, own, d) })
	config.DDL().Changed()
	_ = config.Catalog.Reload(ctx) // if this fails, the copy expires within a second
	return rowset.Held{}.Rows(), rowset.Counts{}, unrepeatable(err, true)
}

// concerned returns a table of the statement that is sharded, or that it may create as shards. Otherwise it returns "".
func (s script) concerned(ctx context.Context, d *sqltext.DDL, env plan.Env) (string, error) {
	r := s.dispatcher
	configured := slices.DeleteFunc(d.Named(), func(ref sqltext.TableRef) bool { return !env.AtHome(ref.Database) || r.table(ref.Name) == nil })
	if len(configured) == 0 {
		return "", nil
	}
	if err := r.config.Catalog.Reload(ctx); err != nil { // by an old copy, IF EXISTS would pass over a table that has just been split
		return "", err
	}
	for _, ref := range configured {
		if r.table(ref.Name).State != "" {
			return ref.Name, nil
		}
	}
	if d.Action != sqltext.Create || configured[0] != d.Tables[0] {
		return "", nil
	}
	exists, err := schema.ReadNames(sqlrows.Query(ctx, r.config.Cluster.Main()))
	if err != nil || exists(configured[0].Name) {
		return "", r.config.Cluster.Main().Failed(err)
	}
	return configured[0].Name, nil
}

// withoutQualifiers takes the database's name out of a statement, as it is another on each server.
func withoutQualifiers(d *sqltext.DDL, env plan.Env, table string, args int) (*sqltext.DDL, error) {
	text := d.Text
	if args > 0 {
		return nil, fault.New(fault.ErrUnsupported, "table %s: DDL cannot have bound values; write them in its text", table)
	}
	var local strings.Builder
	copied := 0
	for _, ref := range d.Named() {
		if !env.AtHome(ref.Database) {
			return nil, fault.New(fault.ErrUnsupported, "table %s: DDL on it cannot name %s too, which is in another database", table, ref.Name)
		}
		if ref.Database != "" {
			local.WriteString(text.SQL[copied:text.Start(ref.At-2)] + " ")
			copied = text.Start(ref.At)
		}
	}
	if copied == 0 {
		return d, nil
	}
	text, _ = sqltext.Scan(local.String()+text.SQL[copied:], text.Mode) // the server reports a fault
	if d = text.DDL(); d == nil {
		return nil, fault.New(fault.ErrUnsupported, "table %s: write its name in backticks", table)
	}
	return d, nil
}

// migrate runs body with a Runner whose connections have the settings of the caller's session.
func (s script) migrate(ctx context.Context, env plan.Env, body func(*ddl.Runner) error) error {
	config := s.dispatcher.config.DDL()
	config.Mode, config.Strict, config.Exec = env.Mode, env.Strict, ddl.Target.Exec
	config.Borrow = func(ctx context.Context, _ ddl.Conn) (ddl.Loan, error) {
		loan := s.dispatcher.config.Sessions.NewLoan()
		return loan, loan.From(ctx, s.call.Session)
	}
	err := ddl.Migrate(ctx, config, body)
	if err != nil && ctx.Err() == nil {
		_ = s.dispatcher.config.Catalog.Reload(ctx) // a part may have been done; if this fails too, the copy expires within a second
	}
	return err
}

// finishInterrupted is for a migration that chooses between DDL and doing nothing, by what it sees of a table. If its
// ALTER was interrupted after the last shard, it would choose nothing, and the lookups would never follow.
func (s script) finishInterrupted(ctx context.Context) error {
	tables, err := ddl.Unfinished(ctx, s.dispatcher.config.Cluster.Main())
	tables = slices.DeleteFunc(tables, func(table string) bool { return !sqltext.NewWatchlist(table).Mentioned(s.call.SQL) })
	if err != nil || len(tables) == 0 {
		return err
	}
	env, err := s.call.Session.Env(ctx)
	if err == nil {
		err = s.call.CommitBefore(ctx, "DO 0") // as the ALTER would
	}
	if err != nil {
		return err
	}
	return s.migrate(ctx, env, func(r *ddl.Runner) error {
		for _, table := range tables {
			if err := ddl.FinishInterrupted(r, table); err != nil {
				return err
			}
		}
		return nil
	})
}
