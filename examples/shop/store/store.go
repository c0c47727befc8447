// Package store is the shop's own code: its models, its migration files and its queries.
// It knows nothing of gormshard.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"io/fs"

	"github.com/pressly/goose/v3"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
	"gorm.io/plugin/dbresolver"
)

// A Store is the shop's database. It writes to the primary, and reads from the replica.
type Store struct {
	DB    *gorm.DB
	pools []*sql.DB
}

// Open connects to the two servers.
func Open(primaryDSN, replicaDSN string) (*Store, error) {
	s := &Store{}
	if err := s.connect(primaryDSN, replicaDSN); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) connect(dsns ...string) (err error) {
	var servers []gorm.Dialector
	for _, dsn := range dsns {
		pool, err := sql.Open("mysql", dsn)
		if err != nil {
			return err
		}
		pool.SetMaxIdleConns(8)
		s.pools, servers = append(s.pools, pool), append(servers, mysql.New(mysql.Config{Conn: pool}))
	}
	if s.DB, err = gorm.Open(servers[0], &gorm.Config{Logger: logger.Discard}); err != nil {
		return err
	}
	return s.DB.Use(dbresolver.Register(dbresolver.Config{Replicas: servers[1:]}))
}

// Close ends the connections.
func (s *Store) Close() (err error) {
	for _, pool := range s.pools {
		err = errors.Join(err, pool.Close())
	}
	return err
}

// Latest returns the store with its reads on the primary, for who must see what was just written.
func (s *Store) Latest() *Store {
	return &Store{DB: s.DB.Clauses(dbresolver.Write).Session(&gorm.Session{})}
}

//go:embed migrations/*.sql
var migrations embed.FS

// MigrateTo has goose run the migration files up to a version.
func (s *Store) MigrateTo(ctx context.Context, version int64) error {
	pool, err := s.DB.DB()
	if err != nil {
		return err
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectMySQL, pool, files)
	if err != nil {
		return err
	}
	_, err = provider.UpTo(ctx, version)
	return err
}
