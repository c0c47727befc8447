// Package script runs SQL on the logical tables of a sharded database, for shardctl ddl.
//
// It routes each statement as the plugin does. In place of a program's configuration it goes by the catalog, and by
// what the programs have recorded of their tables. It is not part of package split, which links no SQL parser.
package script

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"

	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/router"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

// A Statement is one of a script's, with its result once it has run.
type Statement struct {
	Line    int         `json:"line"`
	SQL     string      `json:"sql"`
	Columns []string    `json:"columns,omitempty"`
	Rows    [][]*string `json:"rows,omitempty"`
}

// Options says how a script is run. Either function may be nil.
type Options struct {
	// Confirm is given the statements before any is run. An error from it stops that.
	Confirm func([]Statement) error
	// Done is called after each statement that has succeeded.
	Done func(Statement)
}

// Run runs the statements of a script in one session, and stops at the first that fails. The script
// may use DELIMITER, as for the mysql client. dsn and servers are as for split.Open.
func Run(ctx context.Context, dsn string, servers map[string]string, script string, options Options) (err error) {
	fleet, err := server.OpenFleet(ctx, dsn, servers)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fleet.Close()) }()
	counter, err := mysqlid.NewCounter(fleet.Main.Plain, nil)
	if err != nil {
		return err
	}
	defer counter.Close()
	tables, err := configured(ctx, fleet, counter)
	if err != nil {
		return err
	}
	r, err := router.Open(ctx, router.Config{Pool: fleet.Main.Plain, Cluster: fleet.Cluster, Tables: tables, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer r.DB().Close()
	version, err := r.Config.Cluster.Main().Version(ctx)
	if err != nil {
		return err
	}
	statements, err := read(script, r.DDLConfig().Mode, version)
	if err == nil {
		err = checkStatements(fleet, statements, tables)
	}
	if err == nil && options.Confirm != nil {
		err = options.Confirm(statements)
	}
	if err != nil {
		return err
	}
	conn, err := r.DB().Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return (&session{conn: conn, on: conn, done: options.Done}).runAll(ctx, statements)
}

// A session runs statements on one connection. It takes BEGIN and its end for calls, as SQL could not reach a further server.
type session struct {
	conn *sql.Conn
	tx   *sql.Tx
	on   sqlrows.Querier // one of those two
	done func(Statement)
}

func (s *session) runAll(ctx context.Context, statements []Statement) error {
	defer func() {
		if s.tx != nil {
			_ = s.tx.Rollback() // as the mysql client does when it ends; the connection is closed next
		}
	}()
	for i, statement := range statements {
		if err := s.run(ctx, &statement); err != nil && len(statements) == 1 {
			return err
		} else if err != nil && ctx.Err() != nil {
			return fmt.Errorf("stopped at line %d, statement %d of %d; those before it have run, so run the rest from there", statement.Line, i+1, len(statements))
		} else if err != nil {
			return fmt.Errorf("line %d, statement %d of %d (those before it have run): %w", statement.Line, i+1, len(statements), err)
		}
		if s.done != nil {
			s.done(statement)
		}
	}
	return nil
}

func (s *session) run(ctx context.Context, statement *Statement) (err error) {
	control, tx := sqltext.Controls(statement.SQL), s.tx
	if tx != nil && control != "" {
		s.tx, s.on = nil, s.conn
		if control == "ROLLBACK" {
			return tx.Rollback()
		} else if err := tx.Commit(); err != nil || control == "COMMIT" {
			return err
		}
	}
	if control == "BEGIN" {
		s.tx, err = s.conn.BeginTx(ctx, nil)
		s.on = s.tx
		return err
	}
	columns, rows, err := sqlrows.All(ctx, s.on, statement.SQL)
	statement.Columns = columns
	for _, row := range rows {
		printed := make([]*string, len(row))
		for i, value := range row {
			if value != nil {
				printed[i] = new(exact.Printed(value))
			}
		}
		statement.Rows = append(statement.Rows, printed)
	}
	return err
}
