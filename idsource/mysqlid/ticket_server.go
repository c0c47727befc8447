package mysqlid

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormshard/gormshard/idsource/internal/marks"
	"github.com/gormshard/gormshard/idsource/internal/mysqldb"
	"github.com/gormshard/gormshard/internal/sqlrows"
)

const (
	ticketDefinition = "id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY"

	pruneEvery = 500             // rows inserted
	pruneLimit = 2 * ticketBatch // rows deleted, so that a large old table shrinks by steps

	// What MariaDB and MySQL say when AUTO_INCREMENT has run out.
	errAutoIncrementRange = 167
	errOutOfRange         = 1264
	errAutoIncrementRead  = 1467

	errNotSupported = 1235
)

// A ticketServer takes tickets, the numbers that AUTO_INCREMENT gives to new rows, from one server.
type ticketServer struct {
	server       *mysqldb.Server
	index        int
	offsets      *offsets
	backoffUntil atomic.Pointer[time.Time]
	tables       sync.Map      // by name, each *ticketTable that has been checked
	seen         marks.Highest // by table
}

type ticketTable struct {
	name           string
	quoted, column string
	limit          int64
	unpruned       atomic.Int64
}

// take returns n ascending tickets above floor.
func (s *ticketServer) take(ctx context.Context, name string, floor int64, n int) (ids []int64, err error) {
	var wentBack bool
	err = s.withTable(name, func(table *ticketTable, seen int64) (err error) {
		if ids, err = s.insert(ctx, table, n); err != nil {
			return err
		}
		wentBack = len(ids) != n || ids[0] <= seen
		if wentBack || ids[0] <= floor || !s.offsets.match(s.index, ids) {
			s.tables.Delete(name)
			return errLost
		}
		s.seen.Raise(name, ids[n-1])
		s.prune(ctx, table, ids[n-1], n)
		return nil
	}, func() error { return s.repair(ctx, name, floor, wentBack) })
	if err != nil {
		return nil, err
	}
	return ids, nil
}

// raise makes later tickets exceed id, and returns the highest one so far.
func (s *ticketServer) raise(ctx context.Context, name string, id int64) (highest int64, err error) {
	err = s.withTable(name, func(table *ticketTable, seen int64) (err error) {
		if highest, err = s.highest(ctx, table); err != nil {
			return err
		}
		if highest < seen {
			return errLost
		}
		if highest < id {
			if err := s.insertID(ctx, table, id); err != nil {
				return err
			}
			highest = id
			s.prune(ctx, table, id, 1)
		}
		return nil
	}, func() error { return s.repair(ctx, name, 0, false) })
	if err != nil {
		return 0, err
	}
	s.seen.Raise(name, highest)
	return highest, nil
}

// withTable is repairing for work that needs the checked table, and the highest ticket seen before it began.
func (s *ticketServer) withTable(name string, work func(table *ticketTable, seen int64) error, repair func() error) error {
	return repairing(func() error {
		table, checked := s.tables.Load(name)
		if !checked {
			return errLost
		}
		return work(table.(*ticketTable), s.seen.Of(name))
	}, repair)
}

func (s *ticketServer) insert(ctx context.Context, table *ticketTable, n int) (ids []int64, err error) {
	// A duplicate key has two causes. AdvancePast may have inserted a number just as it was drawn,
	// and a retry gets past that. Or the column is full, and MySQL draws its maximum every time.
	for range maxRepairs {
		err = s.server.Do(ctx, func(conn *sql.Conn) error {
			ids, err = table.insert(ctx, conn, n)
			return err
		})
		if !mysqldb.Is(err, mysqldb.DuplicateKey) {
			break
		}
	}
	if mysqldb.Is(err, mysqldb.DuplicateKey, errAutoIncrementRange, errOutOfRange, errAutoIncrementRead) || len(ids) > 0 && ids[0] < 0 {
		s.tables.Delete(table.name) // the column may be widened before the next call
		return nil, exhausted(table.name, table.limit)
	}
	return ids, err
}

// insert adds n rows and reads their numbers back. Computing them from the first would
// depend on innodb_autoinc_lock_mode and auto_increment_increment. The snapshot is from
// before the INSERT, so the only rows that it shows from the first number on are our own.
func (t *ticketTable) insert(ctx context.Context, conn *sql.Conn, n int) ([]int64, error) {
	if n > 1 {
		if _, err := conn.ExecContext(ctx, "START TRANSACTION WITH CONSISTENT SNAPSHOT"); err != nil {
			return nil, err
		}
	}
	result, err := conn.ExecContext(ctx, "INSERT INTO "+t.quoted+" VALUES (NULL)"+strings.Repeat(",(NULL)", n-1))
	if err != nil {
		return nil, err
	}
	id, err := result.LastInsertId()
	if err != nil || n == 1 {
		return []int64{id}, err
	}
	ids := make([]int64, 0, n)
	err = sqlrows.Each(ctx, conn, fmt.Sprintf("SELECT CAST(%[2]s AS SIGNED) FROM %[1]s WHERE %[2]s >= %[3]d ORDER BY 1", t.quoted, t.column, id),
		nil, []any{&id}, func() { ids = append(ids, id) })
	if err != nil {
		return nil, err
	}
	_, err = conn.ExecContext(ctx, "COMMIT")
	return ids, err
}

// insertID moves AUTO_INCREMENT past id by inserting it, which needs no ALTER.
func (s *ticketServer) insertID(ctx context.Context, table *ticketTable, id int64) error {
	if id > table.limit {
		s.tables.Delete(table.name)
		return exhausted(table.name, table.limit)
	}
	_, err := s.server.Exec(ctx, "INSERT INTO "+table.quoted+" VALUES (?)", id)
	if mysqldb.Is(err, mysqldb.DuplicateKey) {
		return nil
	}
	return err
}

func (s *ticketServer) highest(ctx context.Context, table *ticketTable) (highest int64, err error) {
	err = s.server.Do(ctx, func(conn *sql.Conn) error {
		return conn.QueryRowContext(ctx, "SELECT "+mysqldb.Fresh+" LEAST(COALESCE(MAX("+table.column+"), 0), 9223372036854775807) FROM "+table.quoted).Scan(&highest)
	})
	return highest, err
}

// prune now and then deletes the rows below keep. The highest row always stays,
// so that a dump and restore carries the sequence.
func (s *ticketServer) prune(ctx context.Context, table *ticketTable, keep int64, inserted int) {
	if table.unpruned.Add(int64(inserted)) < pruneEvery {
		return
	}
	table.unpruned.Store(0)
	_, err := s.server.Exec(ctx, fmt.Sprintf("DELETE FROM %[1]s WHERE %[2]s < ? ORDER BY %[2]s LIMIT ?", table.quoted, table.column), keep, pruneLimit)
	if err != nil && ctx.Err() == nil {
		s.server.Logger().WarnContext(ctx, "gormshard: old tickets could not be deleted, so their table grows", "table", table.name, "error", err)
	}
}

// repair checks the table and moves it past floor and, if it is empty or has
// gone back, past every ID known to be issued.
func (s *ticketServer) repair(ctx context.Context, name string, floor int64, wentBack bool) error {
	table, err := s.describe(ctx, name)
	if err != nil {
		return err
	}
	seen := s.seen.Of(name)
	highest, err := s.highest(ctx, table)
	if err != nil {
		return err
	}
	if wentBack || highest == 0 || highest < seen {
		if floor, err = resumePoint(ctx, &s.seen, name, floor); err != nil {
			return err
		}
	}
	if highest < floor {
		if err := s.insertID(ctx, table, floor); err != nil {
			return err
		}
	}
	s.tables.Store(name, table)
	return nil
}

func (s *ticketServer) describe(ctx context.Context, name string) (*ticketTable, error) {
	err := s.server.Do(ctx, func(conn *sql.Conn) error { return s.offsets.check(ctx, conn, s.index) })
	if mysqldb.Is(err, errNotSupported) && strings.Contains(err.Error(), "auto_increment_") {
		return nil, fmt.Errorf("vtgate takes no auto_increment setting in a DSN, so its tickets cannot have an offset; "+
			"use a Ticket without Peers or a Counter, which Vitess fails over: %w", err)
	} else if err != nil {
		return nil, err
	}
	described, err := s.server.Ensure(ctx, name, ticketDefinition)
	if err != nil {
		return nil, err
	}
	for column, about := range described.Columns {
		if len(described.Columns) == 1 && about.AutoIncrement && about.MaxInt > 0 {
			table := &ticketTable{name: name, quoted: mysqldb.Quote(name), column: mysqldb.Quote(column), limit: about.MaxInt}
			table.unpruned.Store(pruneEvery) // or short-lived programs would never prune
			return table, nil
		}
	}
	return nil, fmt.Errorf("table %s must have one column, an AUTO_INCREMENT integer, since its rows get deleted; name another in TicketOptions.Tables", name)
}
