package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/idsource/mysqlid"
)

const (
	benchShards = 16
	topN        = 20
	batchRows   = 100
)

var pluginGoroutines = []int{1, 16}

// A comparison has the plugin as its first contender, and says what it should reach against the others.
type comparison struct {
	work       string
	contenders []contender
	goals      []goal
}

// A goal is a ratio to reach, or 0 for one that is only shown.
type goal struct {
	against string
	ratio   float64
	// from is the number of goroutines from which it applies.
	from int
}

const (
	byHand         = "routed by hand"
	byHandPrepared = "by hand, PrepareStmt"
	byHandCounter  = "by hand, counter per row"
	oneTable       = "one table"
	withoutPlugin  = "GORM alone"
)

func steady(name string, op operation) contender {
	return contender{name, func(context.Context) (operation, func() error, error) { return op, func() error { return nil }, nil }}
}

// compare prints one line for each goal, in the form that the chart is drawn from.
func (h *harness) compare(ctx context.Context, title string, comparisons ...comparison) error {
	rows := [][]string{{"work", "goroutines", "against", "ratio (range)", "goal", "calls/s", "allocations", "theirs"}}
	for _, c := range comparisons {
		for _, goroutines := range pluginGoroutines {
			if !h.work.MatchString(c.work) {
				continue
			}
			rates, err := h.rates(ctx, goroutines, c.contenders...)
			if err != nil {
				return fmt.Errorf("%s: %w", c.work, err)
			}
			for _, g := range c.goals {
				ours, theirs, wanted := rates[0], rates[slices.IndexFunc(rates, func(r rate) bool { return r.name == g.against })], "-"
				if g.ratio > 0 && goroutines >= g.from {
					wanted = threeDigits(g.ratio)
				}
				rows = append(rows, []string{c.work, fmt.Sprint(goroutines), g.against, ours.perSecond.over(theirs.perSecond).String(), wanted,
					threeDigits(ours.perSecond.median()), threeDigits(ours.allocations.median()), threeDigits(theirs.allocations.median())})
			}
		}
	}
	return h.printTable(title, rows)
}

// sides are the ways to the same rows.
type sides struct {
	*stage
	plugin, plain, prepared *gorm.DB
	shards                  []string
}

func (s *stage) anyID() int64 { return 1 + rand.Int64N(s.rows) }

func benchPlugin(ctx context.Context, h *harness) error {
	return h.withStage(ctx, h.rows, func(stage *stage) (err error) {
		s := sides{stage: stage, shards: shardNames("people", benchShards)}
		if s.plugin, err = s.sharded(ctx, &person{}, "people", benchShards); err != nil {
			return err
		}
		if s.plain, err = s.unsharded(ctx, &person{}); err != nil {
			return err
		}
		if s.prepared, err = s.open(true); err != nil {
			return err
		}
		counter, err := mysqlid.NewCounter(s.direct, nil)
		if err != nil {
			return err
		}
		defer counter.Close()
		if err := counter.AdvancePast(ctx, "people", s.rows); err != nil {
			return err
		}
		if err := s.exec(ctx, "CREATE TABLE next_id (id BIGINT NOT NULL)", "INSERT INTO next_id VALUES (0)"); err != nil {
			return err
		}
		// The reads come first, while every side has the same rows.
		return h.compare(ctx, fmt.Sprintf("Throughput of the plugin, on %d shards with %d rows", benchShards, s.rows),
			s.first(), s.top(), s.count(), s.groupBy(), s.plainModel(), s.create(counter), s.createBatch(counter))
	})
}

func (s sides) firstByHand(db *gorm.DB) operation {
	return func(context.Context) error {
		id := s.anyID()
		return db.Table(s.shards[id%int64(len(s.shards))]).First(&person{}, id).Error
	}
}

func (s sides) first() comparison {
	return comparison{"First by uid", []contender{
		steady("plugin", func(context.Context) error { return s.plugin.First(&person{}, s.anyID()).Error }),
		steady(byHand, s.firstByHand(s.plain)),
		steady(byHandPrepared, s.firstByHand(s.prepared)),
		steady(oneTable, func(context.Context) error { return s.plain.Table("whole").First(&person{}, s.anyID()).Error }),
	}, []goal{{against: byHand, ratio: 1.4}, {against: byHandPrepared, ratio: 0.92}, {against: oneTable}}}
}

func (s sides) top() comparison {
	top := func(db *gorm.DB) (best []person, err error) {
		err = db.Order("score DESC").Limit(topN).Find(&best).Error
		return best, cmp.Or(err, expect(len(best), topN))
	}
	return comparison{"Top 20 without a key", []contender{
		steady("plugin", func(context.Context) error { _, err := top(s.plugin); return err }),
		steady(byHand, func(context.Context) error {
			var all []person
			for _, table := range s.shards {
				best, err := top(s.plain.Table(table))
				if err != nil {
					return err
				}
				all = append(all, best...)
			}
			slices.SortFunc(all, func(a, b person) int { return cmp.Compare(b.Score, a.Score) })
			return nil
		}),
		steady(oneTable, func(context.Context) error { _, err := top(s.plain.Table("whole")); return err }),
	}, []goal{{against: byHand, ratio: 3}, {against: oneTable}}}
}

func expect[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// overAll compares a query of all rows with the same on one table.
func (s sides) overAll(work string, query func(*gorm.DB) error) comparison {
	return comparison{work, []contender{
		steady("plugin", func(context.Context) error { return query(s.plugin.Model(&person{})) }),
		steady(oneTable, func(context.Context) error { return query(s.plain.Table("whole")) }),
	}, []goal{{against: oneTable, ratio: 1}}}
}

func (s sides) count() comparison {
	return s.overAll("COUNT of all rows", func(db *gorm.DB) error {
		var n int64
		err := db.Count(&n).Error
		return cmp.Or(err, expect(n, s.rows))
	})
}

func (s sides) groupBy() comparison {
	return s.overAll("GROUP BY over all rows", func(db *gorm.DB) error {
		var groups []struct{ City, People, Points int64 }
		err := db.Select("city, COUNT(*) AS people, SUM(score) AS points").Group("city").Find(&groups).Error
		return cmp.Or(err, expect(len(groups), cities))
	})
}

func (s sides) plainModel() comparison {
	first := func(db *gorm.DB) operation {
		return func(context.Context) error { return db.Table("whole").First(&person{}, s.anyID()).Error }
	}
	return comparison{"A model that is not sharded", []contender{steady("plugin", first(s.plugin)), steady(withoutPlugin, first(s.plain))},
		[]goal{{against: withoutPlugin, ratio: 0.97}}}
}

func newPeople(n int) []person {
	people := make([]person, n)
	for i := range people {
		people[i] = person{Name: "new", Email: "new@example.com", City: rand.IntN(cities), Score: rand.IntN(1_000_000)}
	}
	return people
}

// withFreeIDs takes a turn's IDs beforehand, from the plugin's own counter, so that all sides append to the same tables.
func withFreeIDs(name string, counter *mysqlid.Counter, create func(next func(n int) int64) error) contender {
	const enough = 1 << 20
	return contender{name, func(ctx context.Context) (operation, func() error, error) {
		ids, err := counter.Reserve(ctx, "people", enough)
		if err != nil {
			return nil, nil, err
		}
		var next atomic.Int64
		next.Store(ids[0])
		op := func(context.Context) error { return create(func(n int) int64 { return next.Add(int64(n)) - int64(n) }) }
		return op, func() error { return nil }, nil
	}}
}

func (s sides) create(counter *mysqlid.Counter) comparison {
	createByHand := func(next func(int) int64) error {
		p := &newPeople(1)[0]
		p.ID = next(1)
		return s.plain.Table(s.shards[p.ID%benchShards]).Create(p).Error
	}
	return comparison{"Create", []contender{
		steady("plugin", func(context.Context) error { return s.plugin.Create(&newPeople(1)[0]).Error }),
		withFreeIDs(byHand, counter, createByHand),
		withFreeIDs(byHandCounter, counter, func(next func(int) int64) error {
			if err := s.plain.Exec("UPDATE next_id SET id = LAST_INSERT_ID(id + 1)").Error; err != nil {
				return err
			}
			return createByHand(next)
		}),
		steady(oneTable, func(context.Context) error { return s.plain.Table("whole").Create(&newPeople(1)[0]).Error }),
	}, []goal{{against: byHand, ratio: 1}, {against: byHandCounter, ratio: 3, from: 16}, {against: oneTable}}}
}

func (s sides) createBatch(counter *mysqlid.Counter) comparison {
	return comparison{"Create of 100 rows", []contender{
		steady("plugin", func(context.Context) error { return s.plugin.Create(newPeople(batchRows)).Error }),
		withFreeIDs(byHand, counter, func(next func(int) int64) error {
			var groups [benchShards][]person
			first := next(batchRows)
			for i, p := range newPeople(batchRows) {
				p.ID = first + int64(i)
				groups[p.ID%benchShards] = append(groups[p.ID%benchShards], p)
			}
			return s.plain.Transaction(func(tx *gorm.DB) (err error) {
				for i := 0; i < benchShards && err == nil; i++ {
					err = tx.Table(s.shards[i]).Create(groups[i]).Error
				}
				return err
			})
		}),
		steady(oneTable, func(context.Context) error { return s.plain.Table("whole").Create(newPeople(batchRows)).Error }),
	}, []goal{{against: byHand, ratio: 1.3}, {against: oneTable}}}
}
