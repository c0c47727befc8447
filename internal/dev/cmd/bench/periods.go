package main

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

type event struct {
	ID        int64
	Kind      string    `gorm:"size:40"`
	CreatedAt time.Time `gorm:"index"`
}

const (
	eventsPerDay         = 10
	oneMonth, threeYears = 31, 1096 // days
	againstOneMonth      = "a month of tables"
)

// A history is a table with a shard for each of some days, up to today.
type history struct {
	db, plain *gorm.DB
	events    []event // the newest first
}

// newHistory splits a table that has a row for each day, since a new one gets no shards for the past.
func newHistory(ctx context.Context, db *database, days int) history {
	today := time.Now().UTC().Truncate(24 * time.Hour)
	onEachDay := func(rows int) (events []event) {
		for n := range days * rows {
			events = append(events, event{Kind: "login", CreatedAt: today.AddDate(0, 0, -n/rows).Add(time.Duration(n%rows) * time.Minute)})
		}
		return events
	}
	plain := db.openGORM(false).WithContext(ctx)
	check(plain.AutoMigrate(&event{}))
	check(plain.Create(onEachDay(1)).Error)
	admin := must(split.Open(ctx, db.dsn, nil))
	defer checkCall(admin.Close)
	must(admin.Split(ctx, "events", split.Options{Key: "created_at", Rule: "daily", Offline: true}))
	h := history{db.openGORM(false, shard.Table{Model: &event{}, Key: "created_at", Rule: shard.Daily}), db.openGORM(false), onEachDay(eventsPerDay)}
	check(h.db.WithContext(ctx).CreateInBatches(h.events, 1000).Error)
	return h
}

// An eventWork is a call about one event.
type eventWork func(*gorm.DB, event) *gorm.DB

func firstEvent(db *gorm.DB, e event) *gorm.DB { return db.First(&event{}, e.ID) }

func eventsOfItsDay(db *gorm.DB, e event) *gorm.DB {
	day := e.CreatedAt.Truncate(24 * time.Hour)
	return db.Limit(eventsPerDay).Find(&[]event{}, "created_at >= ? AND created_at < ?", day, day.AddDate(0, 0, 1))
}

func updateEvent(db *gorm.DB, e event) *gorm.DB {
	return db.Model(&event{ID: e.ID}).Update("kind", strconv.Itoa(rand.Int()))
}

// contender does some work on the events of the newest days.
func (h history) contender(name string, days int, work eventWork) contender {
	return alwaysOpen(name, func(context.Context) error {
		return work(h.db, h.events[rand.IntN(min(days*eventsPerDay, len(h.events)))]).Error
	})
}

// byHand does the work without the plugin, on the table of the event's day.
func (h history) byHand(work eventWork) eventWork {
	return func(_ *gorm.DB, e event) *gorm.DB {
		return work(h.plain.Table("events_"+e.CreatedAt.Format("20060102")), e)
	}
}

// benchPeriods compares keyed statements on three years of daily tables with the same on one month's.
// Work that spreads over all the tables is also routed by hand, which shows what so many cost the server.
func benchPeriods(ctx context.Context, h *harness) {
	h.withDatabase(ctx, func(longer *database) {
		h.withDatabase(ctx, func(shorter *database) {
			long, short := newHistory(ctx, longer, threeYears), newHistory(ctx, shorter, oneMonth)
			on := func(name string, days int, work eventWork) comparison {
				c := comparison{"3 years by day: " + name,
					[]contender{long.contender("plugin", days, work), short.contender(againstOneMonth, days, work)}, []goal{{against: againstOneMonth, ratio: 0.95}}}
				if days > oneMonth {
					c.contenders, c.goals = append(c.contenders, long.contender(byHand, days, long.byHand(work))), append(c.goals, goal{against: byHand})
				}
				return c
			}
			own := *h
			own.rows = int64(len(long.events))
			own.compare(ctx, threeYears,
				on("First in the last month", oneMonth, firstEvent), on("a day of the last month", oneMonth, eventsOfItsDay),
				on("First on any day", threeYears, firstEvent), on("any day", threeYears, eventsOfItsDay),
				on("Update in the last month", oneMonth, updateEvent),
				on("Create", 1, func(db *gorm.DB, _ event) *gorm.DB { return db.Create(&event{Kind: "login"}) }))
		})
	})
}
