package router

import (
	"cmp"
	"database/sql/driver"
	"slices"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

const (
	forUpdate = " FOR UPDATE"
	forShare  = " LOCK IN SHARE MODE"
)

// A lookupWriter keeps one lookup of the table that a job writes.
type lookupWriter struct {
	*job
	sql lookup.SQL
	at  int // of the lookup's first column in an image
}

// lookupWriters returns one for each lookup, in the order of their columns in an image.
func (j *job) lookupWriters(uniques []layout.Unique) []lookupWriter {
	lookupWriters, at := make([]lookupWriter, len(uniques)), 1+len(j.planned.Target.Primary)
	for i, u := range uniques {
		lookupWriters[i] = lookupWriter{j, lookup.SQL{Unique: u, Prefix: j.planned.HomePrefix(), Types: j.planned.Target.Types(j.env.Session(), u.Columns)}, at}
		at += len(u.Columns)
	}
	return lookupWriters
}

// entryOf returns the entry of the row with an image, or nil if it has none.
func (w lookupWriter) entryOf(image []driver.Value) (lookup.Entry, error) {
	if image == nil {
		return nil, nil
	}
	slot, err := w.slotOf(image)
	if err != nil {
		return nil, err
	}
	return newEntry(image[w.at:w.at+len(w.sql.Columns)], slot), nil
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

// slotOf returns the slot of a row that starts with its key.
func (j *job) slotOf(row []driver.Value) (int, error) {
	table := j.planned.Target
	slot, err := table.Layout.RowSlot(row[0])
	if err != nil {
		return slot, fault.New(fault.ErrNoKey, "table %s: %v", table.Name, err)
	}
	return slot, nil
}

func newEntry(values []driver.Value, slot int) lookup.Entry {
	if slices.ContainsFunc(values, isNull) {
		return nil
	}
	return append(slices.Clip(values), int64(slot))
}

func isNull(value driver.Value) bool {
	raw, isBytes := value.([]byte)
	return value == nil || isBytes && raw == nil
}

// same reports whether two entries surely are equal. The server may find more to be.
func same(a, b lookup.Entry) bool {
	return slices.EqualFunc(a, b, func(x, y driver.Value) bool { return comparableOf(x) == comparableOf(y) })
}

// comparableOf lets a stored value be compared with one that the caller has bound.
func comparableOf(value driver.Value) driver.Value {
	carried, ok := value.(exact.Value)
	if !ok {
		return text(value)
	}
	if plain, ok := carried.Plain(); ok {
		return plain
	}
	return carried
}

// entries runs a query on the lookup.
func (w lookupWriter) entries(query exact.Expr) (entries []lookup.Entry, err error) {
	found, err := w.fetch(statementOf(query, "", w.sql.Types...))
	for _, row := range found {
		entries = append(entries, row)
	}
	return entries, err
}

// A clash is a duplicate key in a lookup. It may be with an entry whose row is gone.
type clash struct {
	error
	lookupWriter lookupWriter
	entries      []lookup.Entry
}

func (c *clash) Unwrap() error { return c.error }

// insertEntries adds entries, and fails as one table would if a value is taken.
func (w lookupWriter) insertEntries(entries []lookup.Entry) error {
	for batch := range slices.Chunk(entries, lookup.BatchSize) {
		_, err := w.exec(statementOf(w.sql.Insert(batch...), ""))
		if fault.Is(err, fault.DuplicateKey) {
			return &clash{lookup.Duplicate(fault.Server(err), w.planned.Target.Name, w.sql.Index, w.env.Mode.MariaDB), w, entries}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// release removes the entries of rows that the job has locked.
func (w lookupWriter) release(entries []lookup.Entry) (err error) {
	for batch := range slices.Chunk(entries, lookup.BatchSize) {
		if batch, err = w.unlocked(batch); err == nil && len(batch) > 0 {
			_, err = w.exec(statementOf(w.sql.Delete(batch...), ""))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// unlocked leaves out the entries that a rival holds while it waits for their
// rows on another server. Neither server would see that deadlock. The rival tidies up.
func (w lookupWriter) unlocked(entries []lookup.Entry) ([]lookup.Entry, error) {
	l := w.planned.Target.Layout
	if !slices.ContainsFunc(entries, func(e lookup.Entry) bool { return l.Server(l.Shard(e.Slot())) != layout.MainServer }) {
		return entries, nil
	}
	return w.entries(w.sql.Exact(forUpdate+" SKIP LOCKED", entries...))
}

// stored returns the entry that has the same values, or nil.
func (w lookupWriter) stored(entry lookup.Entry, lock string) (lookup.Entry, error) {
	found, err := w.entries(w.sql.Select(lock, entry))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// hasRow reports whether an entry's row exists.
func (w lookupWriter) hasRow(entry lookup.Entry, lock string) (bool, error) {
	table := w.planned.Target
	l := table.Layout
	shard := l.Shard(entry.Slot())
	key := lookup.ImageTypes(table, w.env.Session(), nil)[0]
	query := "SELECT " + key.Read(sqltext.Quote(l.Key)) + " FROM " + w.planned.InHome(table, shard) + " WHERE "
	keys, err := w.fetch(statementOf(lookup.Match(w.sql.Columns, entry).Between(query, lock), l.Server(shard), key))
	return slices.ContainsFunc(keys, func(key []driver.Value) bool { return l.InSlot(key[0], entry.Slot()) }), err
}

// prune removes the stored entry with these values, unless its row exists.
func (w lookupWriter) prune(entry lookup.Entry) (pruned bool, err error) {
	if entry, err = w.stored(entry, forUpdate); err != nil || entry == nil {
		return false, err
	}
	if exists, err := w.hasRow(entry, forShare); err != nil || exists {
		return false, err
	}
	_, err = w.exec(statementOf(w.sql.Delete(entry), ""))
	return true, err
}

// afterClash reports whether to run a statement again that has clashed and been undone.
// If it cannot tell whether a row has the value, the cause of that replaces the duplicate key.
func (j *job) afterClash(c *clash) (again bool, err error) {
	pruned, failure := c.pruneOrphans()
	if failure == nil {
		return pruned, nil
	}
	if again, err = j.outdated(failure); again || err != nil {
		return again, err
	}
	return false, j.logical(failure)
}

// pruneOrphans removes the entries that were in a statement's way, if none of them has a row.
func (c *clash) pruneOrphans() (pruned bool, err error) {
	w := c.lookupWriter
	w.tx.noteSnapshot()
	for batch := range slices.Chunk(c.entries, lookup.BatchSize) {
		taken, err := w.entries(w.sql.Select(forShare, batch...))
		if err != nil {
			return false, err
		}
		if len(taken) == 0 {
			continue
		}
		for _, entry := range taken {
			// Without a lock first: nearly always the row is there, and its owner may be waiting for the entry.
			if exists, err := w.hasRow(entry, ""); err != nil || exists {
				return false, err
			}
		}
		if err := w.atomically(func() error { return w.pruneAll(taken) }); err != nil {
			return false, err
		}
		pruned = true
	}
	return pruned, nil
}

func (w lookupWriter) pruneAll(entries []lookup.Entry) error {
	for _, entry := range entries {
		if _, err := w.prune(entry); err != nil {
			return err
		}
	}
	return nil
}

// images reads the rows of a shard that match a condition.
func (j *job) images(uniques []layout.Unique, shard int, condition exact.Expr, lock string) ([][]driver.Value, error) {
	table := j.planned.Target
	types := lookup.ImageTypes(table, j.env.Session(), uniques)
	query := "SELECT " + exact.ReadAll(types, lookup.Quoted(lookup.ImageColumns(table, uniques))) + " FROM " + j.planned.InHome(table, shard) + " WHERE "
	return j.fetch(statementOf(condition.Between(query, lock), table.Layout.Server(shard), types...))
}

// reread returns the present images of rows that the job has written, given their key and primary key.
func (j *job) reread(uniques []layout.Unique, rows [][]driver.Value) (images [][]driver.Value, err error) {
	table := j.planned.Target
	byShard := map[int][][]driver.Value{}
	for _, row := range rows {
		slot, err := j.slotOf(row)
		if err != nil {
			return nil, err
		}
		byShard[table.Layout.Shard(slot)] = append(byShard[table.Layout.Shard(slot)], row[1:1+len(table.Primary)])
	}
	for shard, keys := range byShard {
		for batch := range slices.Chunk(keys, lookup.BatchSize) {
			found, err := j.images(uniques, shard, lookup.Match(table.Primary, batch...), forUpdate)
			if err != nil {
				return nil, err
			}
			images = append(images, found...)
		}
	}
	return images, nil
}

// changeWithLookups runs the steps of an UPDATE or a DELETE, and has the lookups follow.
func (j *job) changeWithLookups(lookups *plan.LookupChange, picked [][]driver.Value, steps func() error) error {
	width := 1 + len(j.planned.Target.Primary)
	// A delicate value is stored under other settings than those that the caller's values need.
	delicate := func(image []driver.Value) bool { return slices.ContainsFunc(image[width:], exact.Delicate) }
	known := lookups.Deletes || lookups.Sets != nil && !slices.ContainsFunc(picked, delicate)
	var before [][]driver.Value
	after, seen := map[string][]driver.Value{}, map[string]bool{}
	for _, image := range picked {
		if identity := plan.Identity(image[1:width]); !seen[identity] { // a join can give a row twice
			seen[identity], before = true, append(before, image)
			if !lookups.Deletes && known {
				after[identity] = slices.Clone(image)
				for at, value := range lookups.Sets {
					after[identity][at] = value
				}
			}
		}
	}
	follow := func() error {
		for _, w := range j.lookupWriters(lookups.Uniques) {
			var gone, come []lookup.Entry
			for _, image := range before {
				old, errOld := w.entryOf(image)
				now, errNow := w.entryOf(after[plan.Identity(image[1:width])])
				if err := cmp.Or(errOld, errNow); err != nil {
					return err
				}
				if !same(old, now) {
					gone, come = appendEntry(gone, old), appendEntry(come, now)
				}
			}
			if err := w.release(gone); err != nil {
				return err
			}
			if err := w.insertEntries(come); err != nil {
				return err
			}
		}
		return nil
	}
	// Where the new values are known their entries are inserted first, so that rivals meet in one place.
	if known {
		if err := follow(); err != nil {
			return err
		}
		return steps()
	}
	if err := steps(); err != nil {
		return err
	}
	images, err := j.reread(lookups.Uniques, before)
	if err != nil {
		return err
	}
	if len(images) != len(before) {
		return fault.New(fault.ErrUnsupported, "update %s: the primary key changed together with a global unique index; use two statements", j.planned.Target.Name)
	}
	for _, image := range images {
		after[plan.Identity(image[1:width])] = image
	}
	return follow()
}

func appendEntry(entries []lookup.Entry, entry lookup.Entry) []lookup.Entry {
	if entry == nil {
		return entries
	}
	return append(entries, entry)
}
