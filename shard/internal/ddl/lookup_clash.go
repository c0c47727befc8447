package ddl

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// resolve stores an entry whose place in the lookup may be taken.
func (f *filler) resolve(entry lookup.Entry) error {
	for {
		if resolved, err := f.tryResolve(entry); resolved || err != nil && !fault.Is(err, fault.LockWaitTimeout, fault.Deadlock) {
			return err
		}
		if _, err := f.retry(layout.MainServer, f.sql.Offer(entry)); err != nil {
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
	stored, equal, err := f.lockRival(tx, entry)
	if err != nil || stored == nil || equal && exact.Printed(stored[len(stored)-1]) == strconv.Itoa(entry.Slot()) {
		return stored != nil, err
	}
	ours, err := f.rowOf(entry)
	if err != nil || ours == "" {
		return err == nil, err
	}
	switch theirs, err := f.rowOf(stored); {
	case err != nil:
		return false, err
	case theirs == ours: // the stored slot is negative, which Slot does not tell
	case theirs != "" && f.onDuplicate != nil:
		f.onDuplicate(fmt.Sprintf("%s has %s twice: in %s and in %s", f.sql.Unique.Index, quoted(entry), theirs, ours))
		return true, nil
	case theirs != "": // in the server's words, as no other error may show an entry's values
		return false, fault.AsServer(fault.DuplicateKey, "23000", "Duplicate entry '%.64s' for key '%s.%s'", shown(entry.Values(), "-"), f.layout.Table, f.sql.Unique.Index)
	}
	if _, err := f.query(tx, f.sql.Delete(stored), nil); err != nil {
		return false, err
	}
	return false, tx.Commit()
}

// lockRival locks the stored entry that has the place of another, if there is one.
// Under an index on a prefix, its values need not be equal to the other's.
func (f *filler) lockRival(tx *sql.Tx, entry lookup.Entry) (stored lookup.Entry, equal bool, err error) {
	found, err := f.query(tx, f.sql.Select(" FOR UPDATE", entry), f.sql.Types)
	equal = len(found) > 0
	if samePrefix, has := f.samePrefix(entry); has && !equal && err == nil {
		if found, err = f.query(tx, f.selectEntries(samePrefix.Between(" WHERE ", "")), f.sql.Types); len(found) > 0 && err == nil {
			found, err = f.query(tx, f.sql.Select(" FOR UPDATE", found[0]), f.sql.Types)
		}
	}
	if err != nil || len(found) == 0 {
		return nil, false, err
	}
	return found[0], equal, nil
}

// samePrefix is the condition that an entry agrees with this one in as much of each column as the index has.
func (f *filler) samePrefix(entry lookup.Entry) (condition exact.Expr, hasPrefix bool) {
	at := slices.IndexFunc(f.table.Indexes, func(x schema.Index) bool { return x.Name == f.sql.Unique.Index })
	if at < 0 {
		return condition, false
	}
	var parts []exact.Expr
	for i, p := range f.table.Indexes[at].Parts {
		column := sqltext.Quote(p.Column)
		part := exact.Compare(column, exact.Same, entry[i])
		if length := fmt.Sprintf(",%d)", p.Prefix); p.Prefix > 0 {
			part, hasPrefix = exact.Write(entry[i]).Between("LEFT("+column+length+"=LEFT(", length), true
		}
		parts = append(parts, part)
	}
	return exact.Join(" AND ", parts...), hasPrefix
}

// selectEntries reads the entries that some clauses pick, each followed by more expressions.
func (f *filler) selectEntries(clauses exact.Expr, more ...string) exact.Expr {
	u := f.sql.Unique
	list := append([]string{exact.ReadAll(f.sql.Types, lookup.Quoted(u.Columns)), lookup.SlotColumn}, more...)
	return clauses.Between("SELECT "+strings.Join(list, ",")+" FROM "+sqltext.Quote(u.Table), "")
}

// rowOf names the row of an entry, or is empty if there is none. It gives up on a lock after a second: the
// row's writer may be waiting for the entry that the caller has locked, and no server sees that deadlock.
func (f *filler) rowOf(entry lookup.Entry) (string, error) {
	l, shard := f.layout, f.layout.Shard(entry.Slot())
	types := append([]exact.Type{f.key}, lists.Map(f.table.Primary, func(name string) exact.Type { return f.table.Column(name).Carried(f.key.Session) })...)
	list := exact.ReadAll(types, lookup.Quoted(append([]string{l.Key}, f.table.Primary...)))
	query := lookup.Match(f.sql.Unique.Columns, entry).Between("SELECT "+list+" FROM "+sqltext.Quote(l.Name(shard))+" WHERE ", " LOCK IN SHARE MODE")
	rows, err := f.query(f.servers.Server(l.Server(shard)), query, types)
	if err != nil || !entry.HasRow(l, rows) {
		return "", err
	}
	return fmt.Sprintf("row %s of %s", shown(rows[0][1:], ", "), l.Name(shard)), nil
}

func shown(values []driver.Value, separator string) string {
	return strings.Join(lists.Map(values, func(value driver.Value) string { return fmt.Sprint(value) }), separator)
}

// quoted shows an entry's values so that no byte of them can disturb a terminal.
func quoted(entry lookup.Entry) string {
	return strings.Join(lists.Map(entry.Values(), func(value driver.Value) string { return fmt.Sprintf("%.200q", fmt.Sprint(value)) }), ", ")
}
