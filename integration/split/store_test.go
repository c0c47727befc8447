package split_test

import (
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// The models of the store's family. Only their keys matter, as the tests write in SQL.
type (
	Buyer    struct{ ID int64 }
	Purchase struct{ ID, BuyerID int64 }
	Position struct{ ID, BuyerID int64 }
)

var (
	storeFamily = []string{"buyers", "purchases", "positions"}
	storeKeys   = map[string]string{"purchases": "buyer_id", "positions": "buyer_id"}
	storePlain  = []string{"makers", "goods", "coupons", "carriers"}
)

const clerks = 4

// A store is a family of three tables with four plain ones, and a twin of them that is never split. The column clerk says whose a row is.
type store struct {
	d, twin *testdb.Database
	servers []*sql.DB
}

// newStore makes the foreign keys to the plain tables only if outward is true, as they keep the family on the main server.
func newStore(t *testing.T, d *testdb.Database, outward bool) *store {
	s := &store{d: d, twin: testdb.New(t, d.Kind), servers: []*sql.DB{d.Direct}}
	const own = "(id BIGINT AUTO_INCREMENT PRIMARY KEY, clerk INT NOT NULL"
	var toCoupons, toGoods string
	if outward {
		toCoupons = ", CONSTRAINT discount FOREIGN KEY (coupon_id) REFERENCES coupons (id) ON DELETE SET NULL, FOREIGN KEY (carrier_id) REFERENCES carriers (id)"
		toGoods = ", CONSTRAINT sold FOREIGN KEY (good_id) REFERENCES goods (id) ON DELETE CASCADE"
	}
	s.both(t, "CREATE TABLE makers "+own+")", "CREATE TABLE coupons "+own+")", "CREATE TABLE carriers "+own+")", "CREATE TABLE buyers "+own+")",
		"CREATE TABLE goods "+own+", maker_id BIGINT NOT NULL, stock INT NOT NULL DEFAULT 0, FOREIGN KEY (maker_id) REFERENCES makers (id) ON DELETE CASCADE)",
		"CREATE TABLE purchases "+own+", buyer_id BIGINT NOT NULL, coupon_id BIGINT, carrier_id BIGINT, number INT NOT NULL, UNIQUE KEY numbers (number), "+
			"UNIQUE KEY owned (buyer_id, id), CONSTRAINT counted CHECK (number >= 0), FOREIGN KEY (buyer_id) REFERENCES buyers (id) ON DELETE CASCADE"+toCoupons+")",
		"CREATE TABLE positions "+own+", buyer_id BIGINT NOT NULL, purchase_id BIGINT NOT NULL, good_id BIGINT NOT NULL, number INT NOT NULL, UNIQUE KEY numbers (number), "+
			"CHECK (number >= 0), CONSTRAINT part_of FOREIGN KEY (buyer_id, purchase_id) REFERENCES purchases (buyer_id, id) ON DELETE CASCADE ON UPDATE CASCADE"+toGoods+")")
	// Row n of each table belongs with row n of the others.
	const rows = 40
	values := make([]string, rows)
	for i := range values {
		values[i] = fmt.Sprintf("(%d, %d)", i+1, (i+1)%clerks)
	}
	s.both(t, "INSERT INTO makers VALUES "+strings.Join(values, ","), "INSERT INTO coupons SELECT * FROM makers", "INSERT INTO carriers SELECT * FROM makers",
		"INSERT INTO buyers SELECT * FROM makers", "INSERT INTO goods SELECT id, clerk, id, 0 FROM makers",
		"INSERT INTO purchases SELECT id, clerk, id, id, id, id FROM makers", "INSERT INTO positions SELECT id, clerk, id, id, id, id FROM makers")
	return s
}

// both runs statements without the plugin.
func (s *store) both(t testing.TB, statements ...string) {
	t.Helper()
	run(t, s.d.Direct, statements...)
	run(t, s.twin.Direct, statements...)
}

var storeTables = []shard.Table{{Model: &Buyer{}, Shards: 2}, {Model: &Purchase{}, Shards: 2, Key: "buyer_id"}, {Model: &Position{}, Shards: 2, Key: "buyer_id"}}

func (s *store) application(t *testing.T, servers map[string]*sql.DB) *gorm.DB {
	return application(t, s.d, servers, storeTables...)
}

// liveRows reads the physical tables that hold a table's rows now.
func liveRows(t testing.TB, servers []*sql.DB, table string) (rows []string) {
	t.Helper()
	live := regexp.MustCompile("^" + table + `(_(g\d+_)?\d+)?$`)
	for _, db := range servers {
		for _, name := range rowsOf(t, db, "SHOW FULL TABLES WHERE Table_type = 'BASE TABLE'") {
			if !live.MatchString(name[0]) {
				continue
			}
			for _, row := range rowsOf(t, db, "SELECT * FROM "+name[0]) {
				rows = append(rows, strings.Join(row, " "))
			}
		}
	}
	slices.Sort(rows)
	return rows
}

func wantLikeTwin(t testing.TB, servers []*sql.DB, twin *sql.DB, tables ...string) {
	t.Helper()
	for _, table := range tables {
		got, want := liveRows(t, servers, table), liveRows(t, []*sql.DB{twin}, table)
		if !slices.Equal(got, want) || len(want) == 0 {
			without := func(rows, others []string) []string {
				return slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return slices.Contains(others, row) })
			}
			t.Fatalf("%s has %d rows and its twin %d; it has %q, and lacks %q", table, len(got), len(want), without(got, want), without(want, got))
		}
	}
}

func (s *store) check(t testing.TB) {
	t.Helper()
	wantLikeTwin(t, s.servers, s.twin.Direct, slices.Concat(storeFamily, storePlain)...)
}

// A trade is clerks that write through the plugin, and then to the twin. Each write must end alike on both.
type trade struct {
	store   *store
	db      *gorm.DB
	writes  atomic.Int64
	issued  sync.Map
	stopped atomic.Bool
	running sync.WaitGroup
}

func (s *store) open(t *testing.T, db *gorm.DB) *trade {
	tr := &trade{store: s, db: db}
	for clerk := range clerks {
		tr.running.Go(func() {
			for ; !tr.stopped.Load(); time.Sleep(10 * time.Millisecond) {
				if err := tr.step(clerk); err != nil {
					t.Errorf("clerk %d: %v", clerk, err)
					return
				}
				tr.writes.Add(1)
			}
		})
	}
	t.Cleanup(tr.stop)
	return tr
}

func (tr *trade) goOn(t *testing.T) {
	for goal := tr.writes.Load() + 8*clerks; tr.writes.Load() < goal && !t.Failed(); {
		time.Sleep(5 * time.Millisecond)
	}
}

func (tr *trade) stop() {
	tr.stopped.Store(true)
	tr.running.Wait()
}

func (tr *trade) step(clerk int) error {
	// pick gives an SQL value of one of the clerk's rows, mostly a new one, or -1.
	pick := func(table, value string) (picked string) {
		query := fmt.Sprintf("SELECT %s FROM (SELECT * FROM %s WHERE clerk = %d ORDER BY id DESC LIMIT 8) AS newest ORDER BY RAND() LIMIT 1", value, table, clerk)
		if tr.store.twin.Direct.QueryRow(query).Scan(&picked) != nil {
			return strings.Repeat(", -1", strings.Count(value, "_id")+1)[2:]
		}
		return picked
	}
	// There are few numbers, so a deleted row's is soon taken again.
	number := clerk + clerks*rand.IntN(30)
	switch choice := rand.IntN(24); {
	case choice < 5:
		return tr.insert([]string{"buyers", "buyers", "makers", "coupons", "carriers"}[choice], "clerk", fmt.Sprint(clerk), "")
	case choice < 7:
		return tr.insert("goods", "clerk, maker_id", fmt.Sprintf("%d, %s", clerk, pick("makers", "id")), "")
	case choice < 12:
		values := fmt.Sprintf("%d, %s, %s, %s, %d", clerk, pick("buyers", "id"), pick("coupons", "id"), pick("carriers", "id"), number)
		return tr.insert("purchases", "clerk, buyer_id, coupon_id, carrier_id, number", values, "")
	case choice < 18:
		good := pick("goods", "id")
		values := fmt.Sprintf("%d, %s, %s, %d", clerk, pick("purchases", "CONCAT(buyer_id, ', ', id)"), good, number)
		return tr.insert("positions", "clerk, buyer_id, purchase_id, good_id, number", values, "UPDATE goods SET stock = stock WHERE id = "+good)
	case choice < 23:
		table := []string{"buyers", "purchases", "makers", "goods", "coupons"}[choice-18]
		return tr.exec("DELETE FROM " + table + " WHERE id = " + pick(table, "id"))
	}
	// No stale copy of these purchases may keep their carrier from being deleted.
	carrier := pick("carriers", "id")
	remove := "DELETE FROM carriers WHERE id = " + carrier
	return errors.Join(tr.exec(remove), tr.exec("DELETE FROM purchases WHERE carrier_id = "+carrier), tr.exec(remove))
}

// outcome runs a write, again if it loses a deadlock. It returns the number of the server's error, if that is about a key.
func outcome(write func() error) (uint16, error) {
	for {
		err := write()
		cause, _ := errors.AsType[*mysql.MySQLError](err)
		switch {
		case cause != nil && cause.Number == 1213:
		case cause != nil && slices.Contains([]uint16{1062, 1451, 1452}, cause.Number):
			return cause.Number, nil
		default:
			return 0, err
		}
	}
}

func (tr *trade) alike(write func() error, onTwin func() string) error {
	got, err := outcome(write)
	if err != nil {
		return fmt.Errorf("%s: %w", onTwin(), err)
	}
	want, err := outcome(func() error {
		_, err := tr.store.twin.Direct.Exec(onTwin())
		return err
	})
	if err == nil && (got == 0) != (want == 0) { // a row that breaks two keys may be refused for either
		err = fmt.Errorf("%s gave the error %d, and on the twin %d", onTwin(), got, want)
	}
	return err
}

func (tr *trade) exec(statement string) error {
	return tr.alike(func() error { return tr.db.Exec(statement).Error }, func() string { return statement })
}

// insert can first run another statement in the same transaction, which then holds a plain table when it meets the fence.
func (tr *trade) insert(table, columns, values, first string) error {
	id := "NULL"
	write := func(tx *gorm.DB) error {
		if first != "" {
			if err := tx.Exec(first).Error; err != nil {
				return err
			}
		}
		result, err := tx.Statement.ConnPool.ExecContext(tx.Statement.Context, "INSERT INTO "+table+" ("+columns+") VALUES ("+values+")")
		if err != nil {
			return err
		}
		last, err := result.LastInsertId()
		id = fmt.Sprint(last)
		return err
	}
	err := tr.alike(func() error { return shard.Transaction(tr.db, write) }, func() string {
		return "INSERT INTO " + table + " (id, " + columns + ") VALUES (" + id + ", " + values + ")"
	})
	if _, twice := tr.issued.LoadOrStore(table+id, true); twice && id != "NULL" {
		return fmt.Errorf("the ID %s of %s was issued twice", id, table)
	}
	return err
}
