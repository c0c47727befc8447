package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/internal/dev/devserver"
)

// servers are those that the environment names, or else throwaway ones.
type servers struct{ sql, redis *devserver.Server }

func startServers(ctx context.Context, kind devserver.Kind) (s servers, err error) {
	switch {
	case kind == "" && devserver.Available(ctx, devserver.MySQL):
		kind = devserver.MySQL
	case kind == "":
		kind = devserver.MariaDB
	case kind != devserver.MySQL && kind != devserver.MariaDB:
		return s, fmt.Errorf("-server is %q; use mysql or mariadb", kind)
	}
	if s.sql, err = devserver.Obtain(ctx, kind, nil); err != nil {
		return s, err
	}
	if s.redis, err = devserver.Obtain(ctx, devserver.Redis, nil); err != nil {
		return s, errors.Join(err, s.sql.Stop())
	}
	return s, nil
}

func (s servers) stop() error { return errors.Join(s.sql.Stop(), s.redis.Stop()) }

// A database is a new database, with a pool that bypasses the plugin.
type database struct {
	*sql.DB
	name, dsn string
}

// withDatabase calls use with a new database, and drops it afterwards.
func (s servers) withDatabase(ctx context.Context, use func(database) error) error {
	return s.sql.WithDatabase(ctx, func(name string) error {
		db, err := sql.Open("mysql", s.sql.DSN(name))
		if err != nil {
			return err
		}
		return errors.Join(use(database{db, name, s.sql.DSN(name)}), db.Close())
	})
}

func (db database) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%.60s: %w", statement, err)
		}
	}
	return nil
}
