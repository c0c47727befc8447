package protocol_test

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

// A fuse breaks the connection that sends the nth packet from now.
type fuse struct {
	left atomic.Int64
	// If late, the server runs the command and its answer is lost. Otherwise nothing is sent,
	// which the driver reports as driver.ErrBadConn, so database/sql runs the statement again.
	late bool
}

func (f *fuse) fit(config *mysql.Config) {
	config.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return &fusedConn{Conn: conn, fuse: f}, err
	}
}

// sweep calls attempt with the fuse at each packet in turn, until it no longer blows.
func (f *fuse) sweep(t *testing.T, attempt func() error, verify func(packet int64, err error)) {
	t.Helper()
	for packet := int64(1); ; packet++ {
		check(t, attempt()) // so that each attempt starts connected and prepared
		verify(0, nil)
		f.left.Store(packet)
		err := attempt()
		blown := f.left.Swap(0) <= 0
		if verify(packet, err); !blown && packet == 1 {
			t.Fatal("no packet was sent")
		} else if !blown {
			return
		}
	}
}

type fusedConn struct {
	net.Conn
	fuse *fuse
	deaf bool
}

func (c *fusedConn) Write(packet []byte) (int, error) {
	if c.fuse.left.Add(-1) == 0 {
		if c.deaf = true; !c.fuse.late {
			_ = c.Close() // the write reports it
		}
	}
	return c.Conn.Write(packet)
}

func (c *fusedConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if c.deaf {
		return 0, net.ErrClosed
	}
	return n, err
}

func eachFuse(t *testing.T, test func(t *testing.T, f *fuse)) {
	t.Run("unsent", func(t *testing.T) { test(t, &fuse{}) })
	t.Run("unanswered", func(t *testing.T) { test(t, &fuse{late: true}) })
}

// database/sql repeats a prepared statement after driver.ErrBadConn even inside a transaction.
func execInTransaction(db *sql.DB, query string) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // fails after a commit
	stmt, err := tx.Prepare(query)
	if err != nil {
		return err
	}
	if _, err := stmt.Exec(1); err != nil {
		return err
	}
	return tx.Commit()
}

func execAlone(db *sql.DB, query string) error {
	_, err := db.Exec(query, 1)
	return err
}

func TestABrokenConnectionNeverRepeatsOrHalvesAWrite(t *testing.T) {
	const shards = 2
	writes := []struct {
		name, sql string
		visits    int // that it adds
	}{
		{"update of one shard", "UPDATE users SET visits = visits + ? WHERE id = 1", 1},
		{"update of two", "UPDATE users SET visits = visits + ? WHERE id IN (1, 2)", 2},
		{"insert of one row", "INSERT INTO users (visits) VALUES (?)", 1},
		{"insert with a lookup", "INSERT INTO users (visits, email) VALUES (?, UUID()), (1, UUID())", 2},
	}
	eachSite(t, func(t *testing.T, s site) {
		fill(t, s.open(t, users(shards)), 2)
		eachFuse(t, func(t *testing.T, f *fuse) {
			db, err := s.open(t, users(shards), f.fit).DB()
			check(t, err)
			for way, exec := range map[string]func(*sql.DB, string) error{"alone": execAlone, "in a transaction": execInTransaction} {
				for _, write := range writes {
					before := s.total(t, shards, "SUM(visits)")
					f.sweep(t, func() error { return exec(db, write.sql) }, func(packet int64, err error) {
						added := s.total(t, shards, "SUM(visits)") - before
						if before += added; added != write.visits && (err == nil || added != 0) {
							t.Errorf("%s %s, broken at packet %d: it added %d visits, not %d, and returned %v", write.name, way, packet, added, write.visits, err)
						}
					})
				}
			}
		})
	})
}

func TestABrokenConnectionNeverRepeatsAnID(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		eachFuse(t, func(t *testing.T, f *fuse) {
			for _, source := range mysqlSources(t, pool(t, d, f.fit)) {
				var ids []int64
				var highest int64
				f.sweep(t, func() (err error) {
					ids, err = source.Reserve(t.Context(), fmt.Sprint("late_", f.late), 3)
					return err
				}, func(packet int64, err error) {
					if err != nil || len(ids) != 3 || ids[0] <= highest {
						t.Fatalf("%T, broken at packet %d: got %v, %v after %d", source, packet, ids, err, highest)
					}
					highest = ids[2]
				})
			}
		})
	})
}

func mysqlSources(t *testing.T, db *sql.DB) []idsource.Source {
	t.Helper()
	counter, err := mysqlid.NewCounter(db, nil)
	check(t, err)
	last, err := mysqlid.NewLastInsertID(db, nil)
	check(t, err)
	ticket, err := mysqlid.NewTicket(db, nil)
	check(t, err)
	t.Cleanup(func() { _, _, _ = counter.Close(), last.Close(), ticket.Close() }) // they fail for a connection that the test has cut
	return []idsource.Source{counter, last, ticket}
}
