package ddl

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Fill gives every row its entry. Writers may go on, if they keep the lookup too.
// It stops at the first duplicate, with the error that one table would give.
func Fill(ctx context.Context, servers *cluster.Cluster, l *layout.Layout, u layout.Unique) error {
	return (&filler{ctx: ctx, servers: servers, layout: l, sql: lookup.SQL{Unique: u}}).fill()
}

// A filler copies the entries of one lookup from the shards, a batch at a time.
type filler struct {
	ctx     context.Context
	servers *cluster.Cluster
	layout  *layout.Layout
	sql     lookup.SQL
	key     exact.Type // of the shard key
}

func (f *filler) fill() error {
	for shard := range f.layout.Shards {
		if err := f.fillFrom(shard); fault.Is(err, fault.DuplicateKey) {
			return err
		} else if err != nil {
			return fmt.Errorf("shard: table %s: fill the lookup of %s: %w", f.layout.Table, f.sql.Unique.Index, err)
		}
	}
	return nil
}

func (f *filler) fillFrom(shard int) error {
	l, width := f.layout, len(f.sql.Unique.Columns)
	primary, types, err := f.describe(shard)
	if err != nil {
		return err
	}
	// A locking read waits for the rows of transactions that began before the lookup was known.
	query := "SELECT " + exact.ReadAll(types, lookup.Quoted(slices.Concat(f.sql.Unique.Columns, []string{l.Key}, primary))) + " FROM " + sqltext.Quote(l.Name(shard))
	closing := fmt.Sprintf(" ORDER BY %s LIMIT %d LOCK IN SHARE MODE", lookup.Columns(primary), lookup.BatchSize)
	var after exact.Expr
	for {
		rows, err := f.retry(l.Server(shard), after.Between(query, closing), types...)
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
	l := f.layout
	db := f.servers.Server(l.Server(shard))
	facts, errFacts := cluster.ReadFacts(f.ctx, db)
	table, errTable := describe(sqlrows.Query(f.ctx, db), l.Name(shard))
	typeOf := func(name string) exact.Type { // the query reports a missing column
		return cmp.Or(table.Column(name), &schema.Column{}).Carried(exact.Session{MariaDB: facts.MariaDB})
	}
	f.sql.Types, f.key = lists.Map(f.sql.Unique.Columns, typeOf), typeOf(l.Key).Key()
	types = slices.Concat(f.sql.Types, []exact.Type{f.key}, lists.Map(lists.Map(table.Primary, typeOf), exact.Type.Ordered))
	return table.Primary, types, cmp.Or(errFacts, errTable)
}

// add stores entries. Usually all of them are then there with their own slots, and one count proves it.
func (f *filler) add(entries []lookup.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	if _, err := f.retry(layout.MainServer, f.sql.Offer(entries...)); err != nil {
		return err
	}
	counted, err := f.retry(layout.MainServer, f.sql.Count(entries...))
	if err != nil || counted[0][0] == int64(len(entries)) {
		return err
	}
	for _, entry := range entries {
		if err := f.resolve(entry); err != nil {
			return err
		}
	}
	return nil
}

// resolve stores an entry whose values may be stored with another slot already.
func (f *filler) resolve(entry lookup.Entry) error {
	for {
		if _, err := f.retry(layout.MainServer, f.sql.Offer(entry)); err != nil {
			return err
		}
		if resolved, err := f.tryResolve(entry); resolved || err != nil && !fault.Is(err, fault.LockWaitTimeout, fault.Deadlock) {
			return err
		}
	}
}

// tryResolve locks the stored entry, and looks for the rows of both. If both exist, they are duplicates.
// If only the new entry's does, the stored one is an orphan: it is deleted, and the caller must offer the new one again.
func (f *filler) tryResolve(entry lookup.Entry) (resolved bool, err error) {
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
	l, hasRow := f.layout, map[int]bool{}
	for _, slot := range []int{entry.Slot(), lookup.Entry(stored[0]).Slot()} {
		shard := l.Shard(slot)
		sought := lookup.NewEntry(entry.Values(), slot)
		keys, err := f.retry(l.Server(shard), f.sql.SelectRow(l, f.key, sqltext.Quote(l.Name(shard)), sought, " LOCK IN SHARE MODE"), f.key)
		if err != nil {
			return false, err
		}
		hasRow[slot] = sought.HasRow(l, keys)
	}
	switch ours, theirs := hasRow[entry.Slot()], hasRow[lookup.Entry(stored[0]).Slot()]; {
	case ours && theirs:
		return false, f.duplicate(entry)
	case ours:
		if _, err := f.query(tx, f.sql.Delete(stored[0]), nil); err != nil {
			return false, err
		}
		return false, tx.Commit()
	}
	return true, nil
}

// duplicate words the error as the server does. No other error may show an entry's values.
func (f *filler) duplicate(entry lookup.Entry) error {
	values := entry.Values()
	shown := lists.Map(values, func(value driver.Value) string { return fmt.Sprint(value) })
	return fault.AsServer(fault.DuplicateKey, "23000", "Duplicate entry '%.64s' for key '%s.%s'", strings.Join(shown, "-"), f.layout.Table, f.sql.Unique.Index)
}

// retry runs a statement in a transaction of its own, and again for as long as writers' locks make it fail.
func (f *filler) retry(server string, statement exact.Expr, types ...exact.Type) ([][]driver.Value, error) {
	for {
		if rows, err := f.query(f.servers.Server(server), statement, types); !fault.Is(err, fault.LockWaitTimeout, fault.Deadlock) {
			return rows, err
		}
	}
}

// query returns a statement's rows, with their first values carried by the types.
func (f *filler) query(db sqlrows.Querier, statement exact.Expr, types []exact.Type) ([][]driver.Value, error) {
	rows, err := sqlrows.Query(f.ctx, db)(statement.SQL, statement.Arguments()...)
	for i := 0; i < len(rows) && err == nil; i++ {
		err = exact.CarryRow(types, rows[i])
	}
	return rows, err
}
