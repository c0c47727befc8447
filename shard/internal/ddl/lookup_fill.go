package ddl

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Fill gives every row its entry. Writers may go on, if they keep the lookup too.
// It stops at the first duplicate, with the error that one table would give.
func Fill(ctx context.Context, servers *cluster.Cluster, l *layout.Layout, u layout.Unique) error {
	f := &filler{ctx: ctx, servers: servers, layout: l, sql: lookup.SQL{Unique: u}}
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
	sql     lookup.SQL
	key     exact.Type
}

func (f *filler) fillFrom(shard int) error {
	l, width := f.layout, len(f.sql.Columns)
	primary, types, err := f.describe(shard)
	if err != nil {
		return err
	}
	// A locking read waits for the rows of transactions that began before the lookup was known.
	query := "SELECT " + exact.ReadAll(types, lookup.Quoted(slices.Concat(f.sql.Columns, []string{l.Key}, primary))) + " FROM " + sqltext.Quote(l.Name(shard))
	closing := fmt.Sprintf(" ORDER BY %s LIMIT %d LOCK IN SHARE MODE", lookup.Columns(primary), lookup.BatchSize)
	var after exact.Expr
	for {
		rows, err := f.run(l.Server(shard), after.Between(query, closing), types...)
		if err != nil || len(rows) == 0 {
			return err
		}
		var entries []lookup.Entry
		for _, row := range rows {
			slot, err := l.RowSlot(row[width])
			if err != nil {
				return err
			}
			if entry := lookup.NewEntry(row[:width], slot); entry != nil {
				entries = append(entries, entry)
			}
		}
		if err := f.add(entries); err != nil {
			return err
		}
		after = lookup.Beyond(lookup.Quoted(primary), exact.Greater, rows[len(rows)-1][width+1:]).Between(" WHERE ", "")
	}
}

// describe returns a shard's primary key, and the types of the index's columns, the shard key and the primary key.
func (f *filler) describe(shard int) (primary []string, types []exact.Type, err error) {
	server, table := f.layout.Server(shard), []driver.Value{f.layout.Name(shard)}
	const ofTable = " WHERE table_schema = DATABASE() AND table_name = ?"
	parts, errParts := f.run(server, exact.Expr{SQL: "SELECT column_name FROM information_schema.statistics" + ofTable +
		" AND index_name = 'PRIMARY' ORDER BY seq_in_index", Args: table})
	columns, errColumns := f.run(server, exact.Expr{SQL: "SELECT column_name, column_type, IFNULL(collation_name, 'binary'), " +
		"VERSION() LIKE '%MariaDB%' FROM information_schema.columns" + ofTable, Args: table})
	text := func(value driver.Value) string { return fmt.Sprintf("%s", value) }
	byName := map[string]exact.Type{}
	for _, c := range columns {
		byName[strings.ToLower(text(c[0]))] = exact.Session{MariaDB: c[3] == int64(1)}.Column(text(c[1]), text(c[2]))
	}
	for _, name := range f.sql.Columns {
		types = append(types, byName[strings.ToLower(name)])
	}
	f.sql.Types, f.key = slices.Clone(types), byName[strings.ToLower(f.layout.Key)].Key()
	types = append(types, f.key)
	for _, part := range parts {
		primary, types = append(primary, text(part[0])), append(types, byName[strings.ToLower(text(part[0]))].Ordered())
	}
	return primary, types, cmp.Or(errParts, errColumns)
}

func (f *filler) add(entries []lookup.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	if _, err := f.run(layout.MainServer, f.sql.Offer(entries...)); err != nil {
		return err
	}
	counted, err := f.run(layout.MainServer, f.sql.Count(entries...))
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
func (f *filler) contest(entry lookup.Entry) error {
	for {
		if _, err := f.run(layout.MainServer, f.sql.Offer(entry)); err != nil {
			return err
		}
		if settled, err := f.tryContest(entry); settled || err != nil && !fault.Is(err, fault.LockWaitTimeout, fault.Deadlock) {
			return err
		}
	}
}

func (f *filler) tryContest(entry lookup.Entry) (settled bool, err error) {
	main, err := f.servers.Main().DB()
	if err != nil {
		return false, err
	}
	tx, err := main.BeginTx(f.ctx, nil)
	if err != nil {
		return false, err
	}
	defer tx.Rollback() //nolint:errcheck // it has only locked, or is committed
	stored, err := f.query(tx, f.sql.Select(" FOR UPDATE", entry), f.sql.Types)
	if err != nil || len(stored) == 0 || lookup.Entry(stored[0]).Slot() == entry.Slot() {
		return len(stored) > 0, err
	}
	l, holders := f.layout, map[int]bool{}
	for _, slot := range []int{entry.Slot(), lookup.Entry(stored[0]).Slot()} {
		shard := l.Shard(slot)
		sought := lookup.NewEntry(entry.Values(), slot)
		keys, err := f.run(l.Server(shard), f.sql.SelectRow(l, f.key, sqltext.Quote(l.Name(shard)), sought, " LOCK IN SHARE MODE"), f.key)
		if err != nil {
			return false, err
		}
		holders[slot] = sought.HasRow(l, keys)
	}
	switch ours, theirs := holders[entry.Slot()], holders[lookup.Entry(stored[0]).Slot()]; {
	case ours && theirs:
		return false, f.duplicate(entry)
	case ours:
		if _, err = f.query(tx, f.sql.Delete(stored[0]), nil); err == nil {
			err = tx.Commit()
		}
		return false, err
	}
	return true, nil
}

// duplicate words the error as the server does. No other error may show an entry's values.
func (f *filler) duplicate(entry lookup.Entry) error {
	values := entry.Values()
	shown := make([]string, len(values))
	for i, value := range values {
		shown[i] = fmt.Sprint(value)
	}
	return &mysql.MySQLError{
		Number: fault.DuplicateKey, SQLState: [5]byte([]byte("23000")),
		Message: fmt.Sprintf("Duplicate entry '%.64s' for key '%s.%s'", strings.Join(shown, "-"), f.layout.Table, f.sql.Index),
	}
}

// run runs a statement in a transaction of its own, again for as long as it loses to writers.
func (f *filler) run(server string, statement exact.Expr, types ...exact.Type) ([][]driver.Value, error) {
	for {
		db, err := f.servers.Server(server).DB()
		if err != nil {
			return nil, err
		}
		if rows, err := f.query(db, statement, types); !fault.Is(err, fault.LockWaitTimeout, fault.Deadlock) {
			return rows, err
		}
	}
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// query returns a statement's rows, with their first values carried by the types.
func (f *filler) query(db querier, statement exact.Expr, types []exact.Type) (all [][]driver.Value, _ error) {
	rows, err := db.QueryContext(f.ctx, statement.SQL, statement.Arguments()...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	for err == nil && rows.Next() {
		row, targets := make([]driver.Value, len(columns)), make([]any, len(columns))
		for i := range targets {
			targets[i] = (*any)(&row[i])
		}
		if err = rows.Scan(targets...); err == nil {
			all, err = append(all, row), exact.CarryRow(types, row)
		}
	}
	if err != nil {
		return nil, err
	}
	return all, rows.Err()
}
