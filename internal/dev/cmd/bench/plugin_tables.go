package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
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

// A fixture is a database that holds the same rows twice: in shards, and in the table "whole".
type fixture struct {
	db     database
	rows   int64
	shards []string // the names of the physical tables
	opened []*sql.DB

	// GORM with the plugin, without it, and without it but with PrepareStmt.
	plugin, plain, prepared *gorm.DB
}

func (h *harness) withFixture(ctx context.Context, rows int64, use func(*fixture) error) error {
	return h.servers.withDatabase(ctx, func(db database) error {
		f := &fixture{db: db, rows: rows}
		err := db.exec(ctx, "CREATE TABLE numbers (n BIGINT PRIMARY KEY)", "INSERT INTO numbers VALUES (0)")
		for n := int64(1); n <= rows && err == nil; n *= 2 {
			err = db.exec(ctx, fmt.Sprintf("INSERT INTO numbers SELECT n + %d FROM numbers", n))
		}
		if err == nil {
			err = use(f)
		}
		for _, pool := range f.opened {
			err = errors.Join(err, pool.Close())
		}
		return err
	})
}

func (f *fixture) anyID() int64 { return 1 + rand.Int64N(f.rows) }

// open returns GORM in its default configuration but for a silent log, with the plugin if there are tables.
func (f *fixture) open(prepare bool, tables ...shard.Table) (*gorm.DB, error) {
	db, err := gorm.Open(mysql.Open(f.db.dsn), &gorm.Config{PrepareStmt: prepare, Logger: logger.Default.LogMode(logger.Silent)})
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
	f.opened = append(f.opened, pool)
	return db, nil
}

// fill spreads the IDs from 1 up over some tables.
func (f *fixture) fill(ctx context.Context, tables ...string) error {
	for i, table := range tables {
		err := f.db.exec(ctx, fmt.Sprintf("INSERT INTO %s SELECT %s FROM (SELECT n * %d + %d AS id FROM numbers WHERE n <= %d) AS ids WHERE id BETWEEN 1 AND %d",
			table, generated, len(tables), i, f.rows/int64(len(tables)), f.rows), "ANALYZE TABLE "+table)
		if err != nil {
			return err
		}
	}
	return nil
}

// makeShards opens f.plugin, and creates and fills the shards of a table.
func (f *fixture) makeShards(ctx context.Context, model any, table string, shards int) (err error) {
	for i := range shards {
		f.shards = append(f.shards, fmt.Sprintf("%s_%0*d", table, len(strconv.Itoa(shards)), i))
	}
	if f.plugin, err = f.open(false, shard.Table{Model: model, Shards: shards}); err != nil {
		return err
	}
	if err := f.plugin.WithContext(ctx).AutoMigrate(model); err != nil {
		return err
	}
	return f.fill(ctx, f.shards...)
}

// makeBoth calls makeShards, opens f.plain, and puts the same rows in the table "whole".
func (f *fixture) makeBoth(ctx context.Context, model any, table string, shards int) (err error) {
	if err := f.makeShards(ctx, model, table, shards); err != nil {
		return err
	}
	if f.plain, err = f.open(false); err != nil {
		return err
	}
	if err := f.plain.WithContext(ctx).Table("whole").AutoMigrate(model); err != nil {
		return err
	}
	return f.fill(ctx, "whole")
}
