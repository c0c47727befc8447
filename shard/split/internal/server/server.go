// Package server opens the servers of a sharded database with sessions in which
// values are read and written exactly.
package server

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/sqlpool"
)

// MaxConnections bounds each pool.
const MaxConnections = 72

var session = []string{
	"SET NAMES utf8mb4",
	// Results come in each column's own encoding. The mode admits whatever a table may already hold.
	"SET character_set_results = binary, time_zone = '+00:00', sql_quote_show_create = 1, sql_safe_updates = 0, sql_big_selects = 1, " +
		"sql_select_limit = 18446744073709551615, sql_auto_is_null = 0, lock_wait_timeout = 60, " +
		"sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'",
	"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
}

// A Server is one database on one MySQL or MariaDB server.
type Server struct {
	Name   string
	Config *mysql.Config
	// DB reads what is committed, and Dirty also what is not yet.
	DB, Dirty *sql.DB

	ID       uint32
	MariaDB  bool
	FoldCase bool // table names compare without case

	plain *sql.DB
}

// Open connects to a server. Its DSN need not name a database.
func Open(ctx context.Context, name, dsn string) (*Server, error) {
	s := &Server{Name: name}
	if err := s.open(ctx, dsn); err != nil {
		return nil, errors.Join(s.Failed(err), s.Close())
	}
	return s, nil
}

func (s *Server) open(ctx context.Context, dsn string) (err error) {
	if s.Config, err = parseDSN(dsn); err != nil {
		return err
	}
	connector, err := mysql.NewConnector(s.Config)
	if err != nil {
		return err
	}
	s.plain = sql.OpenDB(connector)
	if s.DB, err = s.pool(); err != nil {
		return err
	}
	if s.Dirty, err = s.pool("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED"); err != nil {
		return err
	}
	var version string
	var lowerCase int
	err = s.DB.QueryRowContext(ctx, "SELECT VERSION(), @@server_id, @@lower_case_table_names").Scan(&version, &s.ID, &lowerCase)
	s.MariaDB, s.FoldCase = strings.Contains(version, "MariaDB"), lowerCase != 0
	return err
}

func (s *Server) pool(setup ...string) (*sql.DB, error) {
	// Only MySQL runs the comment. Without it, its table statistics are up to a day old.
	setup = append(setup, "/*!80003 SET information_schema_stats_expiry = 0 */")
	own, err := sqlpool.NewOwn(s.plain, MaxConnections, append(session[:len(session):len(session)], setup...)...)
	if err != nil {
		return nil, err
	}
	return own.DB()
}

// Plain returns a pool with the server's default settings.
func (s *Server) Plain() *sql.DB { return s.plain }

// Database returns the name of the database.
func (s *Server) Database() string { return s.Config.DBName }

// SameName reports whether two names mean the same table or database here.
func (s *Server) SameName(a, b string) bool { return a == b || s.FoldCase && strings.EqualFold(a, b) }

// Failed adds the server's name to an error.
func (s *Server) Failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("server %s: %w", s.Name, err)
}

// Close ends the server's connections.
func (s *Server) Close() (err error) {
	for _, pool := range []*sql.DB{s.DB, s.Dirty, s.plain} {
		if pool != nil {
			err = errors.Join(err, pool.Close())
		}
	}
	return err
}
