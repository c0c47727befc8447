package devserver

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strings"
)

// WithDatabase calls use with the DSN of a new database on MySQL or MariaDB,
// which it installs and starts if it must. Afterwards it drops the database.
func WithDatabase(ctx context.Context, log io.Writer, use func(dsn string) error) (err error) {
	kind, err := installAnySQL(ctx, log)
	if err != nil {
		return err
	}
	server, err := Obtain(ctx, kind, &Options{Log: log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	return server.WithDatabase(ctx, func(name string) error { return use(server.DSN(name)) })
}

// WithDatabase calls use with the name of a new database, and drops it afterwards.
func (s *Server) WithDatabase(ctx context.Context, use func(name string) error) error {
	name, err := s.CreateDatabase(ctx)
	if err != nil {
		return err
	}
	return errors.Join(use(name), s.DropDatabase(context.WithoutCancel(ctx), name))
}

// CreateDatabase makes an empty database whose name starts with "gormshard_"
// and is new, and returns the name.
func (s *Server) CreateDatabase(ctx context.Context) (string, error) {
	name := "gormshard_" + strings.ToLower(rand.Text()[:12])
	return name, s.exec(ctx, "CREATE DATABASE `"+name+"` CHARACTER SET utf8mb4")
}

// DropDatabase removes a database that CreateDatabase made.
func (s *Server) DropDatabase(ctx context.Context, name string) error {
	return s.exec(ctx, "DROP DATABASE IF EXISTS `"+strings.ReplaceAll(name, "`", "``")+"`")
}

func (s *Server) exec(ctx context.Context, statement string) error {
	// A transaction left open would otherwise hold a DROP up for a year.
	db, err := sql.Open("mysql", s.DSN("")+"&lock_wait_timeout=30")
	if err == nil {
		_, err = db.ExecContext(ctx, statement)
		err = errors.Join(err, db.Close())
	}
	if err != nil {
		return fmt.Errorf("devserver: %s on %s: %s: %w", s.Kind.Product(), s.addr, statement, err)
	}
	return nil
}
