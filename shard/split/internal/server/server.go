// Package server opens the connections through which shardctl copies rows, and takes a table's lock.
//
// A [Server] has pools of its own for one server of the cluster, and a [Fleet] has a Server for each.
// The table's lock, which a [Hold] has, keeps a second shardctl from working on the same logical table.
//
// The invariant is that no option of a DSN and no global setting of a server can change a value on its
// way: every session sets all that could, and only the options for reaching the server are taken from a DSN.
package server

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/cluster"
)

// MaxConnections bounds each pool.
const MaxConnections = 72

// session follows sqlpool.Independent, and undoes what else a server's global settings could do to a copy.
// Only MySQL runs a comment that starts with !8, and only MariaDB one that starts with M!.
var session = []string{
	"SET NAMES utf8mb4",
	// Results come in each column's own encoding. The mode admits whatever a table may already hold.
	"SET character_set_results = binary, time_zone = '+00:00', sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'" +
		" /*M! , check_constraint_checks = 0 */, unique_checks = 1, lock_wait_timeout = 60, wait_timeout = 28800" +
		// A table is shown in full, and made as it is written. MySQL's statistics would be up to a day old.
		", sql_quote_show_create = 1 /*!80002 , explicit_defaults_for_timestamp = 1 */ /*M!100902 , explicit_defaults_for_timestamp = 1 */" +
		" /*!80030 , show_gipk_in_create_table_and_information_schema = 1 */ /*!80003 , information_schema_stats_expiry = 0 */",
}

// binary keeps the server from converting a value that is too long for a statement's text, and so is bound.
const binary = "SET NAMES binary"

// A Server is one database on one MySQL or MariaDB server.
type Server struct {
	Name   string
	Config *mysql.Config
	// DB is for definitions and bookkeeping. Rows has neutral sessions, in the sense of
	// package exact, and Dirty is like Rows but also reads what is not committed yet.
	DB, Rows, Dirty *sql.DB

	Facts     cluster.Facts
	ID        uint32
	MaxPacket int64 // in bytes

	plain  *sql.DB
	pools  *poolSet
	opened atomic.Bool
}

// Open connects to a server. Its DSN need not name a database.
func Open(ctx context.Context, name, dsn string) (*Server, error) {
	return openIn(ctx, &poolSet{}, name, dsn)
}

func openIn(ctx context.Context, r *poolSet, name, dsn string) (*Server, error) {
	s := &Server{Name: name, pools: r}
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
	s.plain = sql.OpenDB(retryingConnector{connector, s})
	if s.DB, err = s.pool(sqlpool.ReadCommitted); err != nil {
		return err
	}
	if s.Rows, err = s.pool(binary, sqlpool.ReadCommitted); err != nil {
		return err
	}
	if s.Dirty, err = s.pool(binary, "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED"); err != nil {
		return err
	}
	if s.Facts, err = cluster.ReadFacts(ctx, s.DB); err != nil {
		return err
	}
	err = s.DB.QueryRowContext(ctx, "SELECT @@server_id, @@max_allowed_packet").Scan(&s.ID, &s.MaxPacket)
	s.opened.Store(err == nil)
	return err
}

func (s *Server) pool(setup ...string) (*sql.DB, error) {
	own, err := sqlpool.NewOwn(s.plain, MaxConnections, slices.Concat(session, setup)...)
	if err != nil {
		return nil, err
	}
	db, err := own.DB()
	if err == nil {
		s.pools.add(db)
	}
	return db, err
}

// Plain returns a pool with the server's default settings.
func (s *Server) Plain() *sql.DB { return s.plain }

// Database returns the name of the database.
func (s *Server) Database() string { return s.Config.DBName }

// Failed adds the server's name to an error.
func (s *Server) Failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("server %s: %w", s.Name, err)
}

// Close ends the server's connections.
func (s *Server) Close() (err error) {
	for _, pool := range []*sql.DB{s.DB, s.Rows, s.Dirty, s.plain} {
		if pool != nil {
			err = errors.Join(err, pool.Close())
		}
	}
	return err
}
