// Package server opens the connections through which shardctl copies rows.
//
// A [Server] has pools of its own for one server of the cluster, and a [Fleet] has a Server for each.
//
// The invariant is that no option of a DSN and no global setting of a server can change a value on its
// way: every session sets all that could, and only the options for reaching the server are taken from a DSN.
package server

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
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
		// A copy neither cascades nor waits for its parent, and gets any foreign key that its source has.
		", foreign_key_checks = 0 /*!80400 , restrict_fk_on_non_standard_key = 0 */" +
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
	Plain           *sql.DB // with the server's default settings
	// Stream is set only for a shard of a Keyspace. It is like Rows for queries, whose results Vitess then does not limit.
	Stream *sql.DB

	Facts     cluster.Facts
	ID        uint32
	MaxPacket int64 // in bytes

	pools  *poolSet
	opened atomic.Bool
}

// Open connects to a server that is no part of the fleet, such as a replica. Its DSN need not name a database.
func Open(ctx context.Context, name, dsn string) (*Server, error) {
	s := &Server{Name: name, pools: &poolSet{}}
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
	s.Plain = sql.OpenDB(retryingConnector{connector, s})
	if s.DB, err = s.pool(sqlpool.ReadCommitted); err != nil {
		return err
	}
	if s.Rows, err = s.pool(binary, sqlpool.ReadCommitted); err != nil {
		return err
	}
	if s.Dirty, err = s.pool(binary, "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED"); err != nil {
		return err
	}
	if err := s.checkNotVitess(ctx); err != nil {
		return err
	}
	if s.Facts, err = cluster.ReadFacts(ctx, s.DB); err != nil {
		return err
	}
	err = s.DB.QueryRowContext(ctx, "SELECT @@server_id, @@max_allowed_packet").Scan(&s.ID, &s.MaxPacket)
	s.opened.Store(err == nil)
	return err
}

// checkNotVitess uses Plain only if the session has been refused, as an account may have no connection to spare for it.
func (s *Server) checkNotVitess(ctx context.Context) error {
	vitess, err := vschema.Detect(ctx, s.DB)
	if fault.Server(err) != nil {
		vitess, _ = vschema.Detect(ctx, s.Plain) // the first error is the cause
	}
	if vitess {
		return ErrVitess
	}
	return err
}

func (s *Server) pool(setup ...string) (*sql.DB, error) {
	own, err := sqlpool.NewOwn(s.Plain, MaxConnections, slices.Concat(session, setup)...)
	if err != nil {
		return nil, err
	}
	db, err := own.DB()
	if err == nil {
		s.pools.add(db)
	}
	return db, err
}

// Hold returns the locks of some logical tables on this server, not yet taken.
func (s *Server) Hold(tables ...string) *ddl.Hold {
	return &ddl.Hold{Pool: s.DB, Server: s.Name, Tables: tables}
}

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
	for _, pool := range []*sql.DB{s.DB, s.Rows, s.Dirty, s.Plain, s.Stream} {
		if pool != nil {
			err = errors.Join(err, pool.Close())
		}
	}
	return err
}

// A Fleet is the main server and any others.
type Fleet struct {
	Main    *Server
	All     []*Server // the main one first
	Cluster *cluster.Cluster

	pools poolSet // shared, as two of the servers may be databases that one account reaches
}

// OpenFleet connects to every server.
func OpenFleet(ctx context.Context, mainDSN string, others map[string]string) (*Fleet, error) {
	f := &Fleet{}
	if err := f.open(ctx, mainDSN, others); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Fleet) open(ctx context.Context, mainDSN string, others map[string]string) (err error) {
	if f.Main, err = f.add(ctx, layout.MainServer, mainDSN); err != nil {
		return err
	}
	pools := map[string]*sql.DB{}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		s, err := f.add(ctx, name, others[name])
		if err != nil {
			return err
		}
		pools[name] = s.Plain
	}
	if f.Cluster, err = cluster.New(f.Main.Plain, pools); err != nil {
		return err
	}
	for _, s := range f.All {
		if _, err := f.Enrolled(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) add(ctx context.Context, name, dsn string) (*Server, error) {
	s := &Server{Name: name, pools: &f.pools}
	f.All = append(f.All, s)
	err := s.open(ctx, dsn)
	if err == nil && s.Database() == "" {
		err = errors.New("the DSN names no database; add it after the slash")
	}
	return s, s.Failed(err)
}

// Enrolled reports whether a server has an identity, and refuses a wrong one.
func (f *Fleet) Enrolled(ctx context.Context, s *Server) (bool, error) {
	identity, err := catalog.LoadIdentity(ctx, s.DB)
	if err != nil || identity == (catalog.Identity{}) {
		return false, s.Failed(err)
	}
	_, err = f.Cluster.Verify(ctx, f.Cluster.Server(s.Name))
	return true, err
}

// Find returns the server of a name as a person typed it.
func (f *Fleet) Find(name string) (*Server, error) {
	if found := f.Cluster.Find(name); found != nil {
		return f.All[found.Index], nil
	}
	return nil, fmt.Errorf("server %q is not known; name it with --server %[1]s=DSN", name)
}

// Close ends every connection.
func (f *Fleet) Close() (err error) {
	if f.Cluster != nil {
		err = f.Cluster.Close()
	}
	for _, s := range f.All {
		err = errors.Join(err, s.Close())
	}
	return err
}
