package devserver

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

// Main is the main function of a program that uses servers. A signal ends the context,
// so that run can clean up. If run fails, the program says why and exits with status 1.
func Main(name string, run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, name+":", err)
		os.Exit(1)
	}
}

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
	name, err := server.CreateDatabase(ctx)
	if err != nil {
		return err
	}
	return errors.Join(use(server.DSN(name)), server.DropDatabase(context.WithoutCancel(ctx), name))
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
