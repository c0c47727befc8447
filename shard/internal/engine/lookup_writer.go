package engine

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
)

const (
	forUpdate = " FOR UPDATE"
	forShare  = " LOCK IN SHARE MODE"
)

// A lookupWriter keeps one lookup of the table that a Request writes. Package lookup defines entries and images.
type lookupWriter struct {
	r       *Request
	sql     lookup.SQL
	uniques []layout.Unique // the lookups whose columns the statement's images have
	n       int             // which of them this is
}

// lookupWriters returns one for each lookup.
func lookupWriters(r *Request, uniques []layout.Unique) (writers []lookupWriter) {
	for n, u := range uniques {
		sql := lookup.SQL{Unique: u, Prefix: r.Plan.HomePrefix(), Types: r.Plan.Target.Types(r.Env.Session(), u.Columns)}
		writers = append(writers, lookupWriter{r, sql, uniques, n})
	}
	return writers
}

// entryOf returns the entry of the row with an image, or nil if it has none.
func (w lookupWriter) entryOf(image []driver.Value) (lookup.Entry, error) {
	return lookup.ImageEntry(w.r.Plan.Target, w.uniques, w.n, image)
}

// entriesOf returns the entries of those rows that have one.
func (w lookupWriter) entriesOf(images [][]driver.Value) (entries []lookup.Entry, err error) {
	for _, image := range images {
		entry, err := w.entryOf(image)
		if err != nil {
			return nil, err
		}
		entries = appendEntry(entries, entry)
	}
	return entries, nil
}

func appendEntry(entries []lookup.Entry, entry lookup.Entry) []lookup.Entry {
	if entry == nil {
		return entries
	}
	return append(entries, entry)
}

// same reports whether two entries surely are equal. The server may find more to be.
func same(a, b lookup.Entry) bool {
	return slices.EqualFunc(a, b, func(x, y driver.Value) bool { return comparableOf(x) == comparableOf(y) })
}

// comparableOf lets a stored value be compared with one that the caller has bound.
func comparableOf(value driver.Value) driver.Value {
	carried, ok := value.(exact.Value)
	if !ok {
		return exact.Printed(value)
	}
	if plain, ok := carried.Plain(); ok {
		return plain
	}
	return carried
}

func (w lookupWriter) exec(ctx context.Context, e exact.Expr) error {
	_, err := w.r.Session.Exec(ctx, statementOf(e, ""))
	return err
}

func (w lookupWriter) query(ctx context.Context, e exact.Expr) ([]lookup.Entry, error) {
	found, err := w.r.fetch(ctx, statementOf(e, "", w.sql.Types...))
	return lists.Map(found, func(row []driver.Value) lookup.Entry { return row }), err
}

// insertEntries adds entries, and fails with a Clash if a value is taken.
func (w lookupWriter) insertEntries(ctx context.Context, entries []lookup.Entry) error {
	for batch := range slices.Chunk(entries, lookup.BatchSize) {
		if err := w.exec(ctx, w.sql.Insert(batch...)); fault.Is(err, fault.DuplicateKey) {
			return &Clash{lookup.Duplicate(fault.Server(err), w.r.Plan.Target.Name, w.sql.Unique.Index, w.r.Env.Mode.MariaDB), w, entries}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// deleteEntries removes the entries of rows that the statement has locked.
func (w lookupWriter) deleteEntries(ctx context.Context, entries []lookup.Entry) (err error) {
	l := w.r.Plan.Target.Layout
	for batch := range slices.Chunk(entries, lookup.BatchSize) {
		// Skip entries that another transaction has locked. It may be waiting for our row on another
		// server, and neither server detects that deadlock. It will delete the entry as an orphan.
		if slices.ContainsFunc(batch, func(e lookup.Entry) bool { return l.Server(l.Shard(e.Slot())) != layout.MainServer }) {
			batch, err = w.query(ctx, w.sql.Exact(forUpdate+" SKIP LOCKED", batch...))
		}
		if err == nil && len(batch) > 0 {
			err = w.exec(ctx, w.sql.Delete(batch...))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lock locks and returns the stored entry that has the same values, or nil.
func (w lookupWriter) lock(ctx context.Context, entry lookup.Entry) (lookup.Entry, error) {
	found, err := w.query(ctx, w.sql.Select(forUpdate, entry))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// insertOrLock returns the locked entry that has the same values. That is the given one, unless a row in another slot has them.
func (w lookupWriter) insertOrLock(ctx context.Context, entry lookup.Entry) (lookup.Entry, error) {
	for {
		if err := w.exec(ctx, w.sql.Offer(entry)); err != nil {
			return nil, err
		}
		held, err := w.lock(ctx, entry)
		if err == nil && held == nil {
			err = fault.New(fault.ErrUnsupported, "insert %s: a value clashes on %s with one that is not equal to it, as in an index on a prefix; "+
				"read the row, then update or create it", w.r.Plan.Target.Name, w.sql.Unique.Index)
		}
		if err != nil || held.Slot() == entry.Slot() {
			return held, err
		}
		if pruned, err := w.pruneOrphan(ctx, held); err != nil || !pruned {
			return held, err
		}
	}
}

// hasRow reports whether an entry's row exists.
func (w lookupWriter) hasRow(ctx context.Context, entry lookup.Entry, lock string) (bool, error) {
	table := w.r.Plan.Target
	l := table.Layout
	shard := l.Shard(entry.Slot())
	key := lookup.ImageTypes(table, w.r.Env.Session(), nil)[0]
	keys, err := w.r.fetch(ctx, statementOf(w.sql.SelectRow(l, key, w.r.Plan.InHome(table, shard), entry, lock), l.Server(shard), key))
	return entry.HasRow(l, keys), err
}

// pruneOrphan removes the stored entry with these values, unless its row exists.
func (w lookupWriter) pruneOrphan(ctx context.Context, entry lookup.Entry) (pruned bool, err error) {
	if entry, err = w.lock(ctx, entry); err != nil || entry == nil {
		return false, err
	}
	if exists, err := w.hasRow(ctx, entry, forShare); err != nil || exists {
		return false, err
	}
	return true, w.exec(ctx, w.sql.Delete(entry))
}

func (w lookupWriter) pruneOrphans(ctx context.Context, entries []lookup.Entry) error {
	for _, entry := range entries {
		if _, err := w.pruneOrphan(ctx, entry); err != nil {
			return err
		}
	}
	return nil
}

// A Clash is a duplicate key in a lookup. It may be with an orphan: an entry whose row is gone.
type Clash struct {
	error   // as one table would word it
	writer  lookupWriter
	entries []lookup.Entry
}

func (c *Clash) Unwrap() error { return c.error }

// PruneOrphans is for after the statement has been undone. If none of the entries that were
// in its way has a row, it removes them and returns true. The statement can then run again.
func (c *Clash) PruneOrphans(ctx context.Context) (pruned bool, err error) {
	w := c.writer
	w.r.Session.NoteSnapshot()
	for batch := range slices.Chunk(c.entries, lookup.BatchSize) {
		taken, err := w.query(ctx, w.sql.Select(forShare, batch...))
		if err != nil {
			return false, err
		}
		if len(taken) == 0 {
			continue
		}
		// Look without a lock first: nearly always the row is there, and its owner may be waiting for the entry.
		// Then wait for a row whose commit has not reached its server yet. Going on to lock the entry
		// would deadlock with the other statements that have clashed with it, as each holds a shared lock.
		for _, lock := range []string{"", forShare} {
			for _, entry := range taken {
				if exists, err := w.hasRow(ctx, entry, lock); err != nil || exists {
					return false, err
				}
			}
		}
		if err := w.r.Session.Atomic(ctx, func() error { return w.pruneOrphans(ctx, taken) }); err != nil {
			return false, err
		}
		pruned = true
	}
	return pruned, nil
}
