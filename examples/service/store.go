package main

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"go.opentelemetry.io/otel/metric"
	gormmysql "gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/repo"
	"github.com/gormshard/gormshard/shard"
)

// maxTextLength is the size of the text columns, in characters.
const maxTextLength = 100

// A User is sharded by its own ID.
type User struct {
	ID   int64  `json:"id"`
	Name string `json:"name" gorm:"size:100"`
}

// An Order sits in the shard of its user, and its ID names that shard too.
type Order struct {
	ID        int64     `json:"id"`
	UserID    int64     `json:"user_id" gorm:"index"`
	Item      string    `json:"item" gorm:"size:100"`
	Cents     int64     `json:"cents"`
	CreatedAt time.Time `json:"created_at"`
}

// dataSource is a DSN. Wire tells values apart by their types.
type dataSource string

func newShardConfig(ids idsource.Source, meters metric.MeterProvider) shard.Config {
	return shard.Config{
		IDs:           ids,
		MeterProvider: meters,
		Tables: []shard.Table{
			{Model: &User{}, Shards: 16},
			{Model: &Order{}, Shards: 16, Key: "user_id"},
		},
	}
}

func openPool(dsn dataSource) (*sql.DB, func(), error) {
	config, err := mysql.ParseDSN(strings.TrimSpace(string(dsn)))
	if err != nil || config.DBName == "" { // the parser's message can quote the password
		return nil, nil, errors.New("-dsn: want user:password@tcp(host:port)/name")
	}
	config.ParseTime = true
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, nil, err
	}
	pool := sql.OpenDB(connector)
	pool.SetMaxOpenConns(32)
	pool.SetMaxIdleConns(32)
	return pool, func() { _ = pool.Close() }, nil
}

func newDialector(pool *sql.DB) gorm.Dialector {
	return gormmysql.New(gormmysql.Config{Conn: pool})
}

// newGormConfig silences GORM, since the handlers log what fails.
func newGormConfig() *gorm.Config { return &gorm.Config{Logger: logger.Discard} }

func newUsers(ctx context.Context, db *gorm.DB) (*repo.Repo[User, int64], error) {
	return migratedRepo[User](ctx, db)
}

func newOrders(ctx context.Context, db *gorm.DB) (*repo.Repo[Order, int64], error) {
	return migratedRepo[Order](ctx, db)
}

func migratedRepo[T any](ctx context.Context, db *gorm.DB) (*repo.Repo[T, int64], error) {
	if err := db.WithContext(ctx).AutoMigrate(new(T)); err != nil {
		return nil, err
	}
	return repo.New[T, int64](db)
}
