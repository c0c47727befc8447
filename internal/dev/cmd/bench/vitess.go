package main

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"log"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/shard"
)

const (
	onVitess    = "on Vitess"
	onMySQL     = "on MySQL"
	vitessAlone = "GORM through vtgate"
	// The plugin commits a write to several shards in two phases. Vitess by itself goes shard by shard, and can stop half-way.
	vitessTwoPhase = "the same, two-phase commit"
	vitessOneShard = "on Vitess, OneShardBatches"
)

// A vitessSide is one way to reach the same rows.
type vitessSide struct {
	name string
	db   *gorm.DB
	// ownID gives a new row's ID. It is 0 where the plugin gives one.
	ownID func() int64
}

// benchVitess sets the plugin, on Vitess and on MySQL, against GORM alone on Vitess. All three use one MySQL and have as many shards.
func benchVitess(ctx context.Context, h *harness) {
	if !devserver.Available(ctx, devserver.MySQL) {
		log.Print("left out, as Vitess needs MySQL")
		return
	}
	keyspace := must(devserver.StartKeyspace(ctx, devserver.KeyspaceOptions{Log: log.Writer()}))
	defer checkCall(keyspace.Stop)
	gate, twoPhase := &database{dsn: keyspace.DSN()}, &database{dsn: keyspace.DSN() + "&transaction_mode=%27twopc%27"}
	defer gate.close()
	defer twoPhase.close()
	beside := *h
	beside.sql, beside.rows = keyspace.MySQL, max(h.rows/20, cities*topN)
	beside.withDatabase(ctx, func(direct *database) {
		shards := len(keyspace.Shards)
		tables := []shard.Table{{Model: &person{}, Shards: shards}, {Model: &member{}, Shards: shards}}
		var taken atomic.Int64
		none := func() int64 { return 0 }
		sides := []vitessSide{
			{onVitess, gate.openGORM(false, tables...), none},
			{onMySQL, direct.openGORM(false, tables...), none},
			// Vitess has no AUTO_INCREMENT here. IDs from memory, far above the plugin's, cost this side nothing.
			{vitessAlone, gate.openGORM(false), func() int64 { return 1<<40 + taken.Add(1) }},
		}
		for _, side := range sides[:2] {
			loadRows(side.db.WithContext(ctx), beside.rows)
		}
		atomically := vitessSide{vitessTwoPhase, twoPhase.openGORM(false), sides[2].ownID}
		oneShard := vitessSide{vitessOneShard, gate.openGORM(false, shard.Table{Model: &person{}, Shards: shards, OneShardBatches: true}), none}
		// A plugin's first create resumes above the highest ID, so it must come before the rival has written its own.
		first := newPeople(1)
		check(cmp.Or(oneShard.db.Create(first).Error, oneShard.db.Delete(first).Error))
		beside.compare(ctx, shards, vitessComparisons(sides, atomically, oneShard, beside.rows)...)
	})
	must(fmt.Fprintln(h.out, "This Vitess is vtcombo: vtgate and the tablets in one process, over the same MySQL. It is not a production cluster."))
}

// loadRows goes through the plugin, so that the lookups are filled too.
func loadRows(db *gorm.DB, rows int64) {
	check(db.AutoMigrate(&person{}, &member{}))
	people, members := make([]person, rows), make([]member, rows)
	for i := range people {
		id := int64(i + 1)
		people[i] = person{id, fmt.Sprint("person ", id), emailOf(id), i % cities, int(crc32.ChecksumIEEE([]byte(emailOf(id))) % 1_000_000), time.Unix(0, 0)}
		members[i] = member(people[i])
	}
	db = db.Session(&gorm.Session{SkipDefaultTransaction: true, CreateBatchSize: 1000})
	check(cmp.Or(db.Create(people).Error, db.Create(members).Error))
}

// vitessComparisons has the reads first, while all sides have the same rows.
func vitessComparisons(sides []vitessSide, atomically, oneShard vitessSide, rows int64) []comparison {
	each := func(work string, run func(vitessSide) error) comparison {
		c := comparison{work: work, goals: []goal{{by: onVitess, against: vitessAlone, ratio: 0.95}, {by: onMySQL, against: vitessAlone, ratio: 1}}}
		for _, side := range sides {
			c.contenders = append(c.contenders, alwaysOpen(side.name, func(context.Context) error { return run(side) }))
		}
		return c
	}
	create := func(n int) func(vitessSide) error {
		return func(s vitessSide) error {
			people := newPeople(n)
			for i := range people {
				people[i].ID = s.ownID()
			}
			return s.db.Create(people).Error
		}
	}
	// A tablet answers equal queries that are under way together only once. This condition, which every row meets, makes each differ.
	people := func(s vitessSide) *gorm.DB { return s.db.Model(&person{}).Where("city <> ?", -1-rand.Int32()) }
	var emails atomic.Int64
	emails.Store(rows)
	batch := each("Create of 100 rows", create(batchRows))
	for _, side := range []vitessSide{atomically, oneShard} {
		batch.contenders = append(batch.contenders, alwaysOpen(side.name, func(context.Context) error { return create(batchRows)(side) }))
	}
	batch.goals = append(batch.goals, goal{by: onVitess, against: atomically.name, ratio: 0.95}, goal{by: oneShard.name, against: vitessAlone, ratio: 0.95})
	return []comparison{
		each("First by ID", func(s vitessSide) error { return s.db.First(&person{}, 1+rand.Int64N(rows)).Error }),
		each("First by email", func(s vitessSide) error {
			return s.db.First(&member{}, "email = ?", emailOf(1+rand.Int64N(rows))).Error
		}),
		each("Top 20", func(s vitessSide) error { _, err := topPeople(people(s)); return err }),
		each("COUNT", func(s vitessSide) error { return countPeople(people(s), rows) }),
		each("GROUP BY", func(s vitessSide) error { return groupPeople(people(s)) }),
		each("Create", create(1)),
		each("Create with an email", func(s vitessSide) error {
			return s.db.Create(&member{ID: s.ownID(), Name: "new", Email: emailOf(emails.Add(1))}).Error
		}),
		batch,
	}
}
