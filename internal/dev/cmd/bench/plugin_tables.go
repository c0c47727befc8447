package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/shard"
)

const poolSize = 16

// A person is a row of the benchmarks' tables.
type person struct {
	ID        int64
	Name      string `gorm:"size:40"`
	Email     string `gorm:"size:60"`
	City      int
	Score     int `gorm:"index"`
	CreatedAt time.Time
}

// A member is a person whose email is unique.
type member struct {
	ID        int64
	Name      string `gorm:"size:40"`
	Email     string `gorm:"size:60;uniqueIndex"`
	City      int
	Score     int `gorm:"index"`
	CreatedAt time.Time
}

const (
	cities = 50
	// generated makes the row of each id.
	generated = "id, CONCAT('person ', id), CONCAT('p', id, '@example.com'), CRC32(id) % 50, CRC32(id * 7) % 1000000, '2026-01-01'"
)

func emailOf(id int64) string { return "p" + strconv.FormatInt(id, 10) + "@example.com" }

// A stage is a database for one comparison, and the handles that are open on it.
type stage struct {
	direct *sql.DB
	dsn    string
	rows   int64
	opened []*sql.DB
}

func (h *harness) withStage(ctx context.Context, rows int64, use func(*stage) error) error {
	return h.servers.withDatabase(ctx, func(db *sql.DB, name string) error {
		s := &stage{direct: db, dsn: h.servers.sql.DSN(name), rows: rows}
		err := s.exec(ctx, "CREATE TABLE numbers (n BIGINT PRIMARY KEY)", "INSERT INTO numbers VALUES (0)")
		for n := int64(1); n <= rows && err == nil; n *= 2 {
			err = s.exec(ctx, fmt.Sprintf("INSERT INTO numbers SELECT n + %d FROM numbers", n))
		}
		if err == nil {
			err = use(s)
		}
		for _, pool := range s.opened {
			err = errors.Join(err, pool.Close())
		}
		return err
	})
}

func (s *stage) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.direct.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%.60s: %w", statement, err)
		}
	}
	return nil
}

// open returns GORM in its default configuration but for a silent log, with the plugin if there are tables.
func (s *stage) open(prepare bool, tables ...shard.Table) (*gorm.DB, error) {
	db, err := gorm.Open(mysql.Open(s.dsn), &gorm.Config{PrepareStmt: prepare, Logger: logger.Default.LogMode(logger.Silent)})
	if err == nil && tables != nil {
		err = db.Use(shard.New(shard.Config{Tables: tables, Logger: slog.New(slog.DiscardHandler)}))
	}
	if err != nil {
		return nil, err
	}
	pool, err := db.DB()
	if err != nil {
		return nil, err
	}
	pool.SetMaxIdleConns(poolSize)
	s.opened = append(s.opened, pool)
	return db, nil
}

func shardNames(table string, shards int) []string {
	names := make([]string, shards)
	for i := range names {
		names[i] = fmt.Sprintf("%s_%0*d", table, len(strconv.Itoa(shards)), i)
	}
	return names
}

// fill spreads the IDs from 1 up over some tables.
func (s *stage) fill(ctx context.Context, tables ...string) error {
	for i, table := range tables {
		err := s.exec(ctx, fmt.Sprintf("INSERT INTO %s SELECT %s FROM (SELECT n * %d + %d AS id FROM numbers WHERE n <= %d) AS ids WHERE id BETWEEN 1 AND %d",
			table, generated, len(tables), i, s.rows/int64(len(tables)), s.rows), "ANALYZE TABLE "+table)
		if err != nil {
			return err
		}
	}
	return nil
}

// sharded returns a handle with the plugin, on a filled table.
func (s *stage) sharded(ctx context.Context, model any, table string, shards int) (*gorm.DB, error) {
	db, err := s.open(false, shard.Table{Model: model, Shards: shards})
	if err == nil {
		err = db.WithContext(ctx).AutoMigrate(model)
	}
	if err == nil {
		err = s.fill(ctx, shardNames(table, shards)...)
	}
	return db, err
}

// unsharded makes the table "whole", with the same rows.
func (s *stage) unsharded(ctx context.Context, model any) (*gorm.DB, error) {
	db, err := s.open(false)
	if err == nil {
		err = db.WithContext(ctx).Table("whole").AutoMigrate(model)
	}
	if err == nil {
		err = s.fill(ctx, "whole")
	}
	return db, err
}
