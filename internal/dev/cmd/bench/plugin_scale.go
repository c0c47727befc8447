package main

import (
	"context"
	"fmt"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

// benchEmail reads by a unique index that lacks the key.
func benchEmail(ctx context.Context, h *harness) error {
	for _, shards := range []int{16, 256} {
		err := h.withFixture(ctx, h.rows, func(f *fixture) error {
			if err := f.makeBoth(ctx, &member{}, "members", shards); err != nil {
				return err
			}
			var lookup string
			if err := f.db.QueryRowContext(ctx, `SHOW TABLES LIKE 'gormshard\_unique\_%'`).Scan(&lookup); err != nil {
				return err
			}
			if err := f.db.exec(ctx, "INSERT INTO "+lookup+" SELECT email, id % 1024 FROM whole ORDER BY email"); err != nil {
				return err
			}
			return h.compare(ctx, fmt.Sprintf("Throughput of the plugin, on %d shards with %d rows", shards, f.rows),
				comparison{fmt.Sprintf("By unique email, %d shards", shards), []contender{
					alwaysOpen("plugin", func(context.Context) error { return f.plugin.First(&member{}, "email = ?", emailOf(f.anyID())).Error }),
					alwaysOpen(oneTable, func(context.Context) error {
						return f.plain.Table("whole").First(&member{}, "email = ?", emailOf(f.anyID())).Error
					}),
				}, []goal{{against: oneTable, ratio: 0.5}}})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// benchScale shows what grows with the number of shards.
func benchScale(ctx context.Context, h *harness) error {
	rows := [][]string{{"shards", "First: x by hand", "allocations", "theirs", "Use and a First, ms", "the first Create, ms"}}
	for _, shards := range []int{16, 128, 1024} {
		err := h.withFixture(ctx, h.rows/10, func(f *fixture) (err error) {
			if err := f.makeShards(ctx, &person{}, "people", shards); err != nil {
				return err
			}
			if f.plain, err = f.open(false); err != nil {
				return err
			}
			rates, err := h.rates(ctx, 1, f.first().contenders[:2]...)
			if err != nil {
				return err
			}
			reading, creating, err := f.startUp(h.rounds)
			rows = append(rows, []string{fmt.Sprint(shards), rates[0].perSecond.over(rates[1].perSecond).String(),
				threeDigits(rates[0].allocations.median()), threeDigits(rates[1].allocations.median()), reading.String(), creating.String()})
			return err
		})
		if err != nil {
			return err
		}
	}
	return h.printTable(fmt.Sprintf("Growth with the number of shards, with %d rows and 1 goroutine", h.rows/10), rows)
}

// startUp times a new program's first read and first write, in milliseconds.
func (f *fixture) startUp(rounds int) (reading, creating series, err error) {
	reading, creating = make(series, rounds), make(series, rounds)
	for i := 0; i < rounds && err == nil; i++ {
		began := time.Now()
		var db *gorm.DB
		if db, err = f.open(false, shard.Table{Model: &person{}, Shards: len(f.shards)}); err == nil {
			err = db.First(&person{}, 1).Error
		}
		read := time.Now()
		if err == nil {
			err = db.Create(&newPeople(1)[0]).Error
		}
		reading[i], creating[i] = read.Sub(began).Seconds()*1000, time.Since(read).Seconds()*1000
	}
	return reading, creating, err
}
