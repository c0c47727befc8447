package handover_test

import (
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/repo"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

// A writer changes rows of its own, and remembers what has been acknowledged.
type writer struct {
	db     *gorm.DB
	number int
	users  map[int64]User
	// freed is a unique value that one of its users has given up, for another to take.
	freed  *string
	serial int64
}

func (w *writer) step() error {
	w.serial++
	name := fmt.Sprint("w", w.number, "-", w.serial)
	ids := slices.Collect(maps.Keys(w.users))
	choice := rand.IntN(10)
	if len(ids) < 5 || choice < 2 {
		user := User{Email: &name, Orders: []Order{{Total: w.serial}}}
		err := w.db.Create(&user).Error
		if err == nil {
			w.users[user.ID] = user
		}
		return err
	}
	user := w.users[ids[rand.IntN(len(ids))]]
	switch choice {
	case 2: // which cascades
		err := w.db.Delete(&User{}, user.ID).Error
		if err == nil {
			delete(w.users, user.ID)
			w.freed = user.Email
		}
		return err
	case 3:
		return w.db.Create(&Ticket{Tenant: name, Serial: w.serial*10 + int64(w.number)}).Error
	case 4:
		return errors.Join(w.db.Create(&Note{Author: w.serial}).Error, w.db.Delete(&Note{}, "author = ?", w.serial/2+10).Error)
	case 5:
		country := Country{Code: name, Cities: []City{{}}}
		if err := w.db.Create(&country).Error; err != nil || w.serial%2 == 0 {
			return err
		}
		return w.db.Delete(&Country{}, country.ID).Error
	}
	old := user.Email
	if user.Email, user.Version = &name, user.Version+1; w.freed != nil {
		user.Email = w.freed
	}
	err := w.db.Model(&User{ID: user.ID}).Updates(map[string]any{"email": user.Email, "version": user.Version}).Error
	if err == nil {
		w.users[user.ID], w.freed = user, old
	}
	return err
}

// A load is some writers. While a fence is up their statements fail, and they go on trying.
type load struct {
	writers []*writer
	written atomic.Int64
	stop    func()
}

func startLoad(t *testing.T, db *gorm.DB) *load {
	l := &load{}
	var stopped atomic.Bool
	var group sync.WaitGroup
	for number := range 3 {
		w := &writer{db: db, number: number, users: map[int64]User{}}
		l.writers = append(l.writers, w)
		group.Go(func() {
			for !stopped.Load() {
				began := time.Now()
				if w.step() == nil {
					l.written.Add(1)
				}
				time.Sleep(min(10*time.Millisecond+8*time.Since(began), time.Second)) // so that a starved machine gets fewer writes to copy
			}
		})
	}
	l.stop = func() {
		stopped.Store(true)
		group.Wait()
	}
	t.Cleanup(l.stop)
	return l
}

// goesOn waits for further writes.
func (l *load) goesOn(t *testing.T) {
	t.Helper()
	goal := l.written.Load() + 20
	eventually(t, "the writers are at work", func() bool { return l.written.Load() >= goal })
}

func TestNoWriteIsLostThroughKills(t *testing.T) {
	t.Parallel()
	d, other := testdb.New(t, devserver.MySQL), testdb.NewOn(t, testdb.Own(t, devserver.MySQL))
	to := testdb.OwnVitess(t, devserver.KeyspaceOptions{})
	config := shop(t, other)
	old := seed(t, d, config, 200)
	first := firstPage(t, old)
	task := child{DSN: d.DSN, To: to.Database.DSN, Servers: map[string]string{"eu": other.DSN}}
	admin := open(t, d, task.Servers)
	status := func() *split.HandoverStatus {
		status, err := admin.Status(t.Context())
		check(t, err)
		return status.Handover
	}
	writers := startLoad(t, old)
	for _, step := range []string{"create", "copy"} {
		task.kill(t, step)
		writers.goesOn(t)
	}
	task.kill(t, "fence")
	if s := status(); !s.Fenced || s.Phase != "cutting over" {
		t.Fatalf("after a kill behind the fence the status is %+v", s)
	}
	task.kill(t, "compare")
	writers.goesOn(t)
	task.kill(t, "decided")
	_, err := start(t, to.Database.DSN, config)
	refused(t, err, "has not finished")
	_, err = admin.AbortHandover(t.Context(), task.To)
	refused(t, err, "cannot be undone")
	for range 2 {
		_, err = admin.Handover(t.Context(), task.To, split.Options{})
		check(t, err)
	}
	writers.stop()
	t.Logf("%d acknowledged writes", writers.written.Load())

	var users, orders []string
	for _, w := range writers.writers {
		for _, user := range w.users {
			users, orders = append(users, fmt.Sprint(user.ID, " ", *user.Email, " ", user.Version)), append(orders, fmt.Sprint(user.Orders[0].ID, user.ID))
		}
	}
	same(t, "acknowledged users", rows(t, "SELECT id, email, version FROM users WHERE email LIKE 'w%'", to.Shards...), slices.Sorted(slices.Values(users)))
	same(t, "acknowledged orders", rows(t, "SELECT o.id, user_id FROM orders o JOIN users u ON u.id = user_id WHERE email LIKE 'w%'", to.Shards...), slices.Sorted(slices.Values(orders)))
	wantFenced(t, old, d, config)
	wantArrived(t, to, config, first, d.Direct, other.Direct)
	if s := status(); s.Phase != "handed over" || s.Keyspace.Name != devserver.KeyspaceName {
		t.Fatalf("at the end the status is %+v", s)
	}
}

var byID = repo.Query{PageSize: 25}

// firstPage returns the cursor after the first page of the users, and those of the second.
func firstPage(t *testing.T, db *gorm.DB) (p page) {
	t.Helper()
	_, p.cursor = usersAfter(t, db, "")
	p.next, _ = usersAfter(t, db, p.cursor)
	return p
}

type page struct {
	cursor string
	next   []string
}

func usersAfter(t *testing.T, db *gorm.DB, cursor string) (ids []string, next string) {
	t.Helper()
	users, err := repo.New[User, int64](db)
	check(t, err)
	found, next, err := users.Page(t.Context(), byID, cursor)
	check(t, err)
	return lists.Map(found, func(u User) string { return fmt.Sprint(u.ID) }), next
}

// wantFenced checks what a process meets that is left with the old DSN.
func wantFenced(t *testing.T, old *gorm.DB, d *testdb.Database, config shard.Config) {
	t.Helper()
	const gone = "over to Vitess"
	before := everything(t, d.Direct)
	_, err := start(t, d.DSN, config)
	refused(t, err, gone)
	eventually(t, "the program has read the catalog", func() bool { return strings.Contains(fmt.Sprint(old.First(&User{}).Error), "start the program with") })
	refused(t, old.AutoMigrate(&User{}), gone)
	for _, err := range []error{
		old.Create(&User{}).Error, old.Create(&Note{Author: 1}).Error, old.First(&Ticket{}).Error, old.Delete(&Order{}, "user_id = 1").Error, old.First(&Country{}).Error,
		old.AutoMigrate(&Note{}), old.Migrator().DropTable(&Ticket{}),
	} {
		refused(t, err, gone)
	}
	for _, err := range []error{old.Create(&Country{Code: "late"}).Error, old.Exec("DELETE FROM cities").Error, old.AutoMigrate(&Country{})} {
		refused(t, err, "")
	}
	for _, table := range []string{"users", "users_0", "notes", "countries", "auto_id"} {
		_, err := d.Direct.Exec("SELECT id FROM " + table + " WHERE id = 1")
		refused(t, err, gone)
	}
	same(t, "the old database", everything(t, d.Direct), before)
}

// wantArrived compares the shards' databases with the fenced tables, and then runs the program on the keyspace.
func wantArrived(t *testing.T, to *testdb.Keyspace, config shard.Config, first page, sources ...*sql.DB) {
	t.Helper()
	for _, table := range []string{"users", "orders", "tickets", "notes", "countries", "cities", "auto_id"} {
		same(t, table, rows(t, "SELECT * FROM "+table, to.Shards...), retired(t, table, "*", sources...))
	}
	// Each lookup has an entry for every row, and no other.
	for prefix, query := range map[string]string{
		"unique_users": "email FROM users WHERE email IS NOT NULL", "ids1024_orders": "id FROM orders",
		"ids768_tickets": "id FROM tickets", "unique_tickets": "serial FROM tickets", "ids1024_notes": "id FROM notes",
	} {
		lookup := rows(t, "SHOW TABLES LIKE 'gormshard_"+prefix+"%'", to.Shards[0])
		same(t, prefix, rows(t, "SELECT c1 FROM "+strings.Join(lookup, ","), to.Shards...), rows(t, "SELECT "+query, to.Shards...))
	}
	before, vindexes := everything(t, to.Shards...), rows(t, "SHOW VSCHEMA VINDEXES", to.Database.Direct)
	db := program(t, to.Database.DSN, config)
	check(t, db.AutoMigrate(models...))
	same(t, "the tables after AutoMigrate", everything(t, to.Shards...), before)
	same(t, "the vindexes after AutoMigrate", rows(t, "SHOW VSCHEMA VINDEXES", to.Database.Direct), vindexes)

	for _, by := range [][2]string{{"users", "id"}, {"users", "email"}, {"orders", "user_id"}, {"orders", "id"}, {"tickets", "tenant"}, {"tickets", "id"}, {"tickets", "serial"}, {"notes", "author"}, {"notes", "id"}} {
		stored := " FROM " + by[0] + " WHERE " + by[1] + " IS NOT NULL"
		var found []string
		for values := range slices.Chunk(slices.Compact(rows(t, "SELECT "+by[1]+stored, to.Shards...)), 4) { // so few that a wrong shard would show
			var ids []string
			check(t, db.Table(by[0]).Where(by[1]+" IN ?", values).Pluck("id", &ids).Error)
			found = append(found, ids...)
		}
		same(t, by[0]+" by "+by[1], slices.Sorted(slices.Values(found)), rows(t, "SELECT id"+stored, to.Shards...))
	}
	next, _ := usersAfter(t, db, first.cursor)
	same(t, "the page after the old cursor", next, first.next)

	var issued int64
	check(t, sources[0].QueryRow("SELECT id FROM auto_id_retired WHERE idname = 'tickets'").Scan(&issued))
	user, ticket, note, country := User{Orders: []Order{{}}}, Ticket{Tenant: "new", Serial: 5}, Note{Author: 3}, Country{Code: "new"}
	check(t, errors.Join(db.Create(&user).Error, db.Create(&ticket).Error, db.Create(&note).Error, db.Create(&country).Error))
	if ticket.ID/768 <= issued || ticket.ID/768 > issued+10_000 || note.ID <= lastNote || country.ID <= lastCountry {
		t.Errorf("new IDs: ticket %d after number %d, note %d, country %d", ticket.ID, issued, note.ID, country.ID)
	}
	refused(t, db.Create(&User{Email: new("SEED1@x")}).Error, "Duplicate")
	refused(t, db.Create(&Order{UserID: user.ID, Total: -1}).Error, "chk_orders_total")
	check(t, db.Delete(&User{}, user.ID).Error)
	same(t, "the orders of a deleted user", rows(t, fmt.Sprint("SELECT id FROM orders WHERE user_id = ", user.ID), to.Shards...), nil)
}
