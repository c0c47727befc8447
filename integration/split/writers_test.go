package split_test

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

const writerCount = 8

// A writer changes only its own rows, so its record of them is exact.
type writer struct {
	db   *gorm.DB
	name string
	wide bool
	rows []Item
	// freed is an email that one of its rows gave up, and the next takes.
	freed  string
	serial int
}

// A load is writers on the real plugin. None of their calls may fail.
type load struct {
	writers []*writer
	writes  atomic.Int64
	stopped atomic.Bool
	running sync.WaitGroup
}

func startLoad(t *testing.T, db *gorm.DB, wide bool) *load {
	var seeded []Item
	must(t, db.Select("id", "owner", "email", "version", "variant").Find(&seeded).Error)
	l := &load{}
	for i := range writerCount {
		l.writers = append(l.writers, &writer{db: db, name: fmt.Sprint("w", i), wide: wide})
	}
	for i, item := range seeded {
		w := l.writers[i%writerCount]
		w.rows = append(w.rows, item)
	}
	for _, w := range l.writers {
		l.running.Go(func() {
			for ; !l.stopped.Load(); time.Sleep(10 * time.Millisecond) {
				if err := w.step(); err != nil {
					t.Errorf("writer %s: %v", w.name, err)
					return
				}
				l.writes.Add(1)
			}
		})
	}
	t.Cleanup(l.stop)
	return l
}

// goOn returns once the writers have written some more.
func (l *load) goOn(t *testing.T) {
	for goal := l.writes.Load() + 4*writerCount; l.writes.Load() < goal && !t.Failed(); {
		time.Sleep(5 * time.Millisecond)
	}
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.running.Wait()
}

func (w *writer) email() (email string) {
	if email, w.freed = w.freed, ""; email != "" {
		return email
	}
	w.serial++
	return fmt.Sprint(w.name, "-", w.serial)
}

func (w *writer) step() error {
	at := rand.IntN(len(w.rows))
	if rand.IntN(2) == 0 { // new rows change most
		at = len(w.rows) - 1 - rand.IntN(min(len(w.rows), 5))
	}
	row := &w.rows[at]
	target := w.db.Model(&Item{ID: row.ID})
	switch choice := rand.IntN(10); {
	case choice < 3 || len(w.rows) < 3:
		item := Item{Owner: rand.Int64N(1000), Email: w.email()}
		err := w.db.Create(&item).Error
		w.rows = append(w.rows, item)
		return err
	case choice < 5:
		gone := *row
		w.freed, w.rows = gone.Email, slices.Delete(w.rows, at, at+1)
		return changedOne(w.db.Delete(&gone))
	case choice == 5:
		fresh := w.email()
		row.Email, w.freed = fresh, row.Email
		return changedOne(target.Update("email", row.Email))
	case choice == 6:
		return w.transfer(row, &w.rows[(at+1)%len(w.rows)])
	case choice == 7 && w.wide:
		row.Variant = row.Variant%3 + 1
		return changedOne(w.db.Exec("UPDATE items SET "+assignVariant(row.Variant)+" WHERE id = ?", row.ID))
	}
	if err := expect(w.db, *row); err != nil {
		return err
	}
	row.Version++
	return changedOne(target.Update("version", gorm.Expr("version + 1")))
}

// transfer reads and then writes, so a cut-over can overtake it.
func (w *writer) transfer(from, to *Item) error {
	if from.ID > to.ID { // a repair locks a batch of rows in the order of their IDs
		from, to = to, from
	}
	err := shard.Transaction(w.db, func(tx *gorm.DB) error {
		if err := expect(tx, *from); err != nil {
			return err
		}
		if err := changedOne(tx.Model(&Item{ID: from.ID}).Update("version", gorm.Expr("version - 1"))); err != nil {
			return err
		}
		return changedOne(tx.Model(&Item{ID: to.ID}).Update("version", gorm.Expr("version + 1")))
	})
	from.Version--
	to.Version++
	return err
}

func expect(db *gorm.DB, want Item) error {
	var got Item
	err := db.Select("id", "owner", "email", "version", "variant").Take(&got, want.ID).Error
	if err == nil && got != want {
		err = fmt.Errorf("read %+v; want %+v", got, want)
	}
	return err
}

func changedOne(result *gorm.DB) error {
	if result.Error == nil && result.RowsAffected != 1 {
		return fmt.Errorf("a write changed %d rows", result.RowsAffected)
	}
	return result.Error
}

var liveShard = regexp.MustCompile(`^items_(?:g\d+_)?(\d+)$`)

// check compares the writers' record with the physical tables, which it finds by their names.
func (l *load) check(t *testing.T, servers []*sql.DB, shards int, byOwner bool) {
	t.Helper()
	columns, variants := "0", map[string][]string{}
	if l.writers[0].wide {
		_, columns = wideColumns()
		for _, row := range rowsOf(t, servers[0], "SELECT variant, "+columns+" FROM variants") {
			variants[row[0]] = row[1:]
		}
	}
	recorded := map[string]Item{}
	for _, w := range l.writers {
		for _, item := range w.rows {
			if _, twice := recorded[fmt.Sprint(item.ID)]; twice {
				t.Fatalf("the ID %d was issued twice", item.ID)
			}
			recorded[fmt.Sprint(item.ID)] = item
		}
	}
	for server, db := range servers {
		for _, table := range rowsOf(t, db, "SHOW TABLES") {
			name := liveShard.FindStringSubmatch(table[0])
			if name == nil {
				continue
			}
			number, _ := strconv.Atoi(name[1])
			for _, row := range rowsOf(t, db, "SELECT id, owner, email, version, variant, "+columns+" FROM "+table[0]) {
				want, known := recorded[row[0]]
				key := map[bool]int64{false: want.ID, true: want.Owner}[byOwner]
				switch delete(recorded, row[0]); {
				case !known:
					t.Fatalf("%s has %v, which was deleted or is there twice", table, row[:5])
				case fmt.Sprint(row[:5]) != fmt.Sprint([]any{want.ID, want.Owner, want.Email, want.Version, want.Variant}):
					t.Fatalf("%s has %v; want %+v", table, row[:5], want)
				case int(key)%shards != number || number%len(servers) != server:
					t.Fatalf("%+v is in %s on server %d", want, table, server)
				case len(variants) > 0 && !slices.Equal(row[5:], variants[row[4]]):
					t.Fatalf("row %d has\n%.40q; want\n%.40q", want.ID, row[5:], variants[row[4]])
				}
			}
		}
	}
	for _, item := range recorded {
		t.Fatalf("%d rows are lost, such as %+v", len(recorded), item)
	}
}
