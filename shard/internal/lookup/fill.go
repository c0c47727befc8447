package lookup

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Fill gives every row its entry. Writers may go on, if they keep the lookup too.
// It stops at the first duplicate, with the error that one table would give.
func Fill(ctx context.Context, servers *cluster.Cluster, l *layout.Layout, u layout.Unique) error {
	f := &filler{ctx: ctx, servers: servers, layout: l, sql: SQL{Unique: u}}
	for shard := range l.Shards {
		if err := f.fillFrom(shard); fault.Is(err, fault.DuplicateKey) {
			return err
		} else if err != nil {
			return fmt.Errorf("shard: table %s: fill the lookup of %s: %w", l.Table, u.Index, err)
		}
	}
	return nil
}

type filler struct {
	ctx     context.Context
	servers *cluster.Cluster
	layout  *layout.Layout
	sql     SQL
}

func (f *filler) fillFrom(shard int) error {
	l, width := f.layout, len(f.sql.Columns)
	primary, err := f.primaryKey(shard)
	if err != nil {
		return err
	}
	// A locking read waits for the rows of transactions that began before the lookup was known.
	query := "SELECT " + Columns(slices.Concat(f.sql.Columns, []string{l.Key}, primary)) + " FROM " + sqltext.Quote(l.Name(shard))
	closing := fmt.Sprintf(" ORDER BY %s LIMIT %d LOCK IN SHARE MODE", Columns(primary), Batch)
	var after string
	var position []driver.Value
	for {
		rows, err := f.run(l.Server(shard), query+after+closing, position)
		if err != nil || len(rows) == 0 {
			return err
		}
		var entries []Entry
		for _, row := range rows {
			slot, err := l.RowSlot(row[width])
			if err != nil {
				return err
			}
			if !slices.Contains(row[:width], nil) {
				entries = append(entries, append(row[:width:width], int64(slot)))
			}
		}
		if err := f.add(entries); err != nil {
			return err
		}
		after, position = beyond(primary, rows[len(rows)-1][width+1:])
	}
}

// beyond is a condition for the rows after one. MariaDB uses no index for its short form.
func beyond(columns []string, last []driver.Value) (where string, values []driver.Value) {
	var cases []string
	for i, column := range columns {
		condition := sqltext.Quote(column) + ">?"
		if i > 0 {
			condition = Match(columns[:i]) + " AND " + condition
		}
		cases, values = append(cases, condition), append(values, last[:i+1]...)
	}
	return " WHERE " + strings.Join(cases, " OR "), values
}

func (f *filler) primaryKey(shard int) (columns []string, err error) {
	rows, err := f.run(f.layout.Server(shard), "SELECT column_name FROM information_schema.statistics "+
		"WHERE table_schema = DATABASE() AND table_name = ? AND index_name = 'PRIMARY' ORDER BY seq_in_index", []driver.Value{f.layout.Name(shard)})
	for _, row := range rows {
		columns = append(columns, fmt.Sprintf("%s", row[0]))
	}
	return columns, err
}

func (f *filler) add(entries []Entry) error {
	if len(entries) == 0 {
		return nil
	}
	values := slices.Concat(entries...)
	if _, err := f.run(layout.MainServer, f.sql.Offer(len(entries)), values); err != nil {
		return err
	}
	counted, err := f.run(layout.MainServer, f.sql.Count(len(entries)), values)
	if err != nil || counted[0][0] == int64(len(entries)) {
		return err
	}
	for _, entry := range entries {
		if err := f.contest(entry); err != nil {
			return err
		}
	}
	return nil
}

// contest settles an entry that may be stored with another slot.
func (f *filler) contest(entry Entry) error {
	for {
		if _, err := f.run(layout.MainServer, f.sql.Offer(1), entry); err != nil {
			return err
		}
		if settled, err := f.tryContest(entry); settled || err != nil && !fault.Is(err, fault.LockWaitTimeout, fault.Deadlock) {
			return err
		}
	}
}

func (f *filler) tryContest(entry Entry) (settled bool, err error) {
	main, err := f.servers.Main().DB()
	if err != nil {
		return false, err
	}
	tx, err := main.BeginTx(f.ctx, nil)
	if err != nil {
		return false, err
	}
	defer tx.Rollback() //nolint:errcheck // it has only locked, or is committed
	stored, err := rowsOf(tx.QueryContext(f.ctx, f.sql.Select(1)+" FOR UPDATE", arguments(entry.Values())...))
	if err != nil || len(stored) == 0 || Entry(stored[0]).Slot() == entry.Slot() {
		return len(stored) > 0, err
	}
	l, holders := f.layout, map[int]bool{}
	for _, slot := range []int{entry.Slot(), Entry(stored[0]).Slot()} {
		shard := l.Shard(slot)
		keys, err := f.run(l.Server(shard), "SELECT "+sqltext.Quote(l.Key)+" FROM "+sqltext.Quote(l.Name(shard))+
			" WHERE "+Match(f.sql.Columns)+" LOCK IN SHARE MODE", entry.Values())
		if err != nil {
			return false, err
		}
		holders[slot] = slices.ContainsFunc(keys, func(key []driver.Value) bool { return l.InSlot(key[0], slot) })
	}
	switch ours, theirs := holders[entry.Slot()], holders[Entry(stored[0]).Slot()]; {
	case ours && theirs:
		return false, f.duplicate(entry)
	case ours:
		if _, err = tx.ExecContext(f.ctx, f.sql.Delete(1), arguments(stored[0])...); err == nil {
			err = tx.Commit()
		}
		return false, err
	}
	return true, nil
}

// duplicate words the error as the server does. No other error may show an entry's values.
func (f *filler) duplicate(entry Entry) error {
	values := entry.Values()
	shown := make([]string, len(values))
	for i, value := range values {
		if raw, ok := value.([]byte); ok {
			value = string(raw)
		}
		shown[i] = fmt.Sprint(value)
	}
	return &mysql.MySQLError{
		Number: fault.DuplicateKey, SQLState: [5]byte([]byte("23000")),
		Message: fmt.Sprintf("Duplicate entry '%.64s' for key '%s.%s'", strings.Join(shown, "-"), f.layout.Table, f.sql.Index),
	}
}

// run runs a statement in a transaction of its own, again for as long as it loses to writers.
func (f *filler) run(server, query string, values []driver.Value) ([][]driver.Value, error) {
	for {
		db, err := f.servers.Server(server).DB()
		if err != nil {
			return nil, err
		}
		if rows, err := rowsOf(db.QueryContext(f.ctx, query, arguments(values)...)); !fault.Is(err, fault.LockWaitTimeout, fault.Deadlock) {
			return rows, err
		}
	}
}

func arguments(values []driver.Value) []any {
	args := make([]any, len(values))
	for i, value := range values {
		args[i] = value
	}
	return args
}

func rowsOf(rows *sql.Rows, err error) (all [][]driver.Value, _ error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	for err == nil && rows.Next() {
		scanned, targets, row := make([]any, len(columns)), make([]any, len(columns)), make([]driver.Value, len(columns))
		for i := range targets {
			targets[i] = &scanned[i]
		}
		err = rows.Scan(targets...)
		for i, value := range scanned {
			row[i] = value
		}
		all = append(all, row)
	}
	if err != nil {
		return nil, err
	}
	return all, rows.Err()
}
