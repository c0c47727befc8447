package snowflake

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gormshard/gormshard/idsource/internal/mysqldb"
	"github.com/gormshard/gormshard/internal/idhook"
	"github.com/gormshard/gormshard/internal/sqlrows"
)

const (
	leaseTime = 10 * time.Second
	// maxSkew is how far the local clock may be from MySQL's. A lease taken by a
	// clock far ahead would block its worker until that time came.
	maxSkew          = 5 * time.Minute
	maxLeaseAttempts = 100

	// The row with floorRow as its datacenter and worker holds the lowest tick at which any new lease may start.
	floorRow        = -1
	leaseDefinition = `layout VARCHAR(64) CHARACTER SET ascii NOT NULL, datacenter INT NOT NULL, worker INT NOT NULL,
	next_tick BIGINT NOT NULL, PRIMARY KEY (layout, datacenter, worker)`
)

// A lease is the sole right to the ticks from..until-1 of one worker. It never
// expires: a process that wakes from a pause can only use ticks that are its own.
type lease struct {
	worker                int
	from, until           int64
	serverTime, localTime time.Time // one moment, by both clocks
}

func (l lease) held() bool { return l.until > 0 }

// A leaseTable stores the first tick of each worker that is not yet leased. Its
// writes are single statements, so a paused process holds no lock.
type leaseTable struct {
	server     *mysqldb.Server
	name       string
	layout     Layout
	datacenter int
	workers    []int
	clock      func() time.Time

	checked bool
	floor   int64 // the highest that this process has stored
}

// acquire takes the lease that follows previous. It starts at from or later.
func (t *leaseTable) acquire(ctx context.Context, previous lease, from int64) (lease, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTime) // every other call waits for this one
	defer cancel()
	for range maxLeaseAttempts {
		var next lease
		nextTicks, err := t.read(ctx, &next)
		if err != nil {
			return lease{}, err
		}
		present := t.layout.tickAt(next.serverTime)
		if len(nextTicks) == 0 || nextTicks[previous.worker] < previous.until {
			if from, err = t.afterLoss(ctx, from, present); err != nil {
				return lease{}, err
			}
		}
		if next.worker, err = t.choose(nextTicks, previous, present); err != nil {
			return lease{}, err
		}
		stored, exists := nextTicks[next.worker]
		next.from = max(from, present, stored, nextTicks[floorRow])
		next.until = next.from + t.layout.ticksIn(leaseTime)
		if won, err := t.swap(ctx, next.worker, stored, next.until, exists); won || err != nil {
			return next, err
		}
	}
	return lease{}, fmt.Errorf("other processes won the lease %d times running; allow more Workers", maxLeaseAttempts)
}

// read returns the next tick of each worker that has a row, and sets l's times.
func (t *leaseTable) read(ctx context.Context, l *lease) (map[int]int64, error) {
	nextTicks := map[int]int64{}
	err := t.do(ctx, func(conn *sql.Conn) error {
		var worker int
		var tick, micros int64
		err := sqlrows.Each(ctx, conn, "SELECT worker, next_tick FROM "+mysqldb.Quote(t.name)+" WHERE layout = ? AND datacenter IN (?, ?)",
			[]any{t.layout.key(), t.datacenter, floorRow}, []any{&worker, &tick}, func() { nextTicks[worker] = tick })
		if err != nil {
			return err
		}
		err = conn.QueryRowContext(ctx, "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))").Scan(&micros)
		l.serverTime, l.localTime = time.UnixMicro(micros), t.clock()
		return err
	})
	if err != nil {
		return nil, err
	}
	if skew := l.localTime.Sub(l.serverTime); skew.Abs() > maxSkew {
		return nil, fmt.Errorf("the clocks of this machine and MySQL differ by %s; correct the one that is wrong", skew.Abs().Round(time.Second))
	}
	return nextTicks, nil
}

// afterLoss returns a tick, from or later, that is above the IDs in use. It is for a table
// that is empty or has gone back.
func (t *leaseTable) afterLoss(ctx context.Context, from, present int64) (int64, error) {
	highest, err := idhook.HighestInUse(ctx)
	if err != nil {
		return 0, fmt.Errorf("find the highest ID in use: %w", err)
	}
	return max(from, t.layout.tickOf(highest)+1), t.layout.checkLead(highest, present)
}

// choose keeps the previous worker if nobody has leased it since. Otherwise it
// takes a free one at random, so that processes that start together seldom meet,
// or else the one that is free soonest.
func (t *leaseTable) choose(nextTicks map[int]int64, previous lease, present int64) (int, error) {
	if previous.held() && nextTicks[previous.worker] == previous.until {
		return previous.worker, nil
	}
	freeAt := func(worker int) int64 { return max(nextTicks[worker], present) }
	rand.Shuffle(len(t.workers), func(i, j int) { t.workers[i], t.workers[j] = t.workers[j], t.workers[i] })
	worker := slices.MinFunc(t.workers, func(a, b int) int { return cmp.Compare(freeAt(a), freeAt(b)) })
	if freeAt(worker) > present+t.layout.ticksIn(maxLead) {
		return 0, fmt.Errorf("every worker number is leased until %s or later; wait, allow more workers, or check whether MySQL's clock went back",
			t.layout.timeOf(freeAt(worker)).Format(time.RFC3339))
	}
	return worker, nil
}

// swap raises the worker's next tick, unless another process has changed it first.
func (t *leaseTable) swap(ctx context.Context, worker int, old, next int64, exists bool) (won bool, err error) {
	var result sql.Result
	err = t.server.Do(ctx, func(conn *sql.Conn) error {
		if exists {
			result, err = t.set(ctx, conn, worker, old, next)
		} else {
			result, err = conn.ExecContext(ctx, "INSERT INTO "+mysqldb.Quote(t.name)+" (next_tick, layout, datacenter, worker) VALUES (?, ?, ?, ?)",
				next, t.layout.key(), t.datacenter, worker)
		}
		return err
	})
	if mysqldb.Is(err, mysqldb.DuplicateKey, mysqldb.NoSuchTable) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows == 1, err
}

func (t *leaseTable) set(ctx context.Context, conn *sql.Conn, worker int, old, next int64) (sql.Result, error) {
	return conn.ExecContext(ctx, "UPDATE "+mysqldb.Quote(t.name)+" SET next_tick = ? WHERE layout = ? AND datacenter = ? AND worker = ? AND next_tick = ?",
		next, t.layout.key(), t.datacenter, worker, old)
}

// raiseFloor makes every later lease start at tick or above.
func (t *leaseTable) raiseFloor(ctx context.Context, tick int64) error {
	if tick <= t.floor {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, leaseTime)
	defer cancel()
	err := t.do(ctx, func(conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, "INSERT INTO "+mysqldb.Quote(t.name)+` (layout, datacenter, worker, next_tick) VALUES (?, ?, ?, ?)
			ON DUPLICATE KEY UPDATE next_tick = GREATEST(next_tick, ?)`, t.layout.key(), floorRow, floorRow, tick, tick)
		return err
	})
	if err == nil {
		t.floor = tick
	}
	return err
}

// giveBack frees the ticks of l from unused on. If that fails they are only wasted.
// It is never sent twice: the row may by then hold the same value for another lease.
func (t *leaseTable) giveBack(ctx context.Context, l lease, unused int64) {
	unused = max(unused, l.from)
	if unused >= l.until {
		return
	}
	_ = t.server.Once(ctx, func(conn *sql.Conn) error {
		_, err := t.set(ctx, conn, l.worker, l.until, unused)
		return err
	})
}

// do runs work, after making the table if it is missing.
func (t *leaseTable) do(ctx context.Context, work func(*sql.Conn) error) error {
	if t.checked {
		if err := t.server.Do(ctx, work); !mysqldb.Is(err, mysqldb.NoSuchTable) {
			return err
		}
	}
	table, err := t.server.Ensure(ctx, t.name, leaseDefinition)
	if err != nil {
		return err
	}
	t.checked = slices.Equal(table.UniqueKeys["PRIMARY"], []string{"layout", "datacenter", "worker"})
	if !t.checked {
		return fmt.Errorf("table %s lacks the primary key (layout, datacenter, worker); name another in Options.Table", t.name)
	}
	return t.server.Do(ctx, work)
}
