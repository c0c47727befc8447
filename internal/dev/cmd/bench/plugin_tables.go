package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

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
	db     *database
	rows   int64
	shards []string // the names of the physical tables

	// GORM with the plugin, without it, and without it but with PrepareStmt.
	plugin, plain, prepared *gorm.DB
}

// newFixture creates and fills the shards of a table, and opens GORM with and without the plugin.
func newFixture(ctx context.Context, db *database, rows int64, model any, table string, shards int) *fixture {
	db.exec(ctx, "CREATE TABLE numbers (n BIGINT PRIMARY KEY)", "INSERT INTO numbers VALUES (0)")
	for n := int64(1); n <= rows; n *= 2 {
		db.exec(ctx, fmt.Sprintf("INSERT INTO numbers SELECT n + %d FROM numbers", n))
	}
	f := &fixture{db: db, rows: rows}
	for i := range shards {
		f.shards = append(f.shards, fmt.Sprintf("%s_%0*d", table, len(strconv.Itoa(shards)), i))
	}
	f.plugin = db.openGORM(false, shard.Table{Model: model, Shards: shards})
	check(f.plugin.WithContext(ctx).AutoMigrate(model))
	f.fill(ctx, f.shards...)
	f.plain = db.openGORM(false)
	return f
}

func (f *fixture) anyID() int64 { return 1 + rand.Int64N(f.rows) }

// fill spreads the IDs from 1 up over some tables.
func (f *fixture) fill(ctx context.Context, tables ...string) {
	for i, table := range tables {
		f.db.exec(ctx, fmt.Sprintf("INSERT INTO %s SELECT %s FROM (SELECT n * %d + %d AS id FROM numbers WHERE n <= %d) AS ids WHERE id BETWEEN 1 AND %d",
			table, generated, len(tables), i, f.rows/int64(len(tables)), f.rows), "ANALYZE TABLE "+table)
	}
}

// makeWhole puts the same rows in the table "whole".
func (f *fixture) makeWhole(ctx context.Context, model any) {
	check(f.plain.WithContext(ctx).Table("whole").AutoMigrate(model))
	f.fill(ctx, "whole")
}
