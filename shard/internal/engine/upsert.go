package engine

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// An upsert writes one row of a table with lookups by INSERT IGNORE, REPLACE or ON DUPLICATE KEY UPDATE.
// A rival is a stored row that it clashes with, which may be in any shard. The upsert
// runs in the rival's shard, where the shard's own index has the server do the rest.
type upsert struct {
	in      *insertion
	row     int
	writers []lookupWriter
	// By lookup: the row's entry if its values are known and not NULL, and the locked entry that has those values.
	offered, held []lookup.Entry
	guessed       bool           // some value is not known beforehand
	converted     []int          // the lookups whose values are bound, but which a column may change as it stores them
	tried         []driver.Value // the image that the row had on trial, if it was taken back
	primary       []driver.Value
	before        [][]driver.Value // images of the rows that it may change or delete
}

func (u *upsert) shard() int { return u.in.rows.Rows[u.row].Shard }

func (u *upsert) run(ctx context.Context) error {
	identity, err := u.in.identity(ctx, u.row)
	if err != nil {
		return err
	}
	u.primary = identity[1:]
	if err := u.lockEntries(ctx); err != nil {
		return err
	}
	if err := u.chooseShard(ctx); err != nil {
		return err
	}
	// Where an ID tells which row was changed, an old image only serves to remove
	// entries afterwards. So it need not take locks that one table would not.
	lock := ""
	if u.in.r.IDs == nil {
		lock = forUpdate
	}
	u.in.r.Session.NoteSnapshot()
	rivals, err := u.rivals(ctx, u.offered, lock)
	if err != nil {
		return err
	}
	var after [][]driver.Value
	if u.converted == nil {
		after, err = u.store(ctx, rivals)
	} else {
		after, u.tried, err = u.storeOnTrial(ctx, rivals)
	}
	if err != nil {
		return err
	}
	if u.converted != nil && u.tried != nil {
		return u.run(ctx)
	}
	u.before = append(u.before, rivals...)
	return u.updateEntries(ctx, after)
}

// lockEntries adds an entry for each offered value, or locks the entry that has it.
func (u *upsert) lockEntries(ctx context.Context) error {
	u.offered, u.held = make([]lookup.Entry, len(u.writers)), make([]lookup.Entry, len(u.writers))
	u.guessed, u.converted = false, nil
	for n, w := range u.writers {
		if _, bound := u.in.rows.Offered(u.row, w.sql.Unique.Columns); !bound {
			u.guessed = true
			continue
		}
		known, err := u.lockEntry(ctx, n)
		if err != nil && (u.tried != nil || !rejectsValue(err)) {
			return err
		}
		if err != nil || !known {
			u.offered[n], u.guessed, u.converted = nil, true, append(u.converted, n)
		}
	}
	return nil
}

func (u *upsert) lockEntry(ctx context.Context, n int) (known bool, err error) {
	w := u.writers[n]
	if u.tried != nil {
		u.offered[n], err = w.entryOf(u.tried)
	} else {
		var values []driver.Value
		if values, known, err = u.in.asStored(ctx, u.row, w.sql.Unique.Columns); !known {
			return false, err
		}
		u.offered[n] = lookup.NewEntry(values, u.in.rows.Slot(u.row))
	}
	if err == nil && u.offered[n] != nil {
		u.held[n], err = w.insertOrLock(ctx, u.offered[n])
	}
	return true, err
}

// chooseShard goes by the first index that clashes, as the server does. REPLACE removes every rival instead.
func (u *upsert) chooseShard(ctx context.Context) error {
	for n, held := range u.held {
		if held == nil || u.in.table.Layout.Shard(held.Slot()) == u.shard() {
			continue
		}
		if u.in.rows.Conflict == plan.Replace {
			if err := u.deleteRival(ctx, n); err != nil {
				return err
			}
			continue
		}
		earlier, err := u.rivals(ctx, u.offered[:n], forUpdate)
		if err != nil || len(earlier) > 0 {
			return err
		}
		return u.in.rows.Redirect(u.row, held.Slot())
	}
	return nil
}

// rivals returns the images of the rows in the row's shard that have its primary key or one of the entries' values.
func (u *upsert) rivals(ctx context.Context, entries []lookup.Entry, lock string) ([][]driver.Value, error) {
	var conditions []exact.Expr
	if !u.in.rows.Rows[u.row].NeedsID {
		conditions = append(conditions, lookup.Match(u.in.table.Primary, u.primary))
	}
	for n, entry := range entries {
		if entry != nil {
			conditions = append(conditions, lookup.Match(u.writers[n].sql.Unique.Columns, entry))
		}
	}
	if conditions == nil {
		return nil, nil
	}
	return readImages(ctx, u.in.r, u.in.table.Uniques, u.shard(), exact.Join(" OR ", conditions...), lock)
}

// deleteRival deletes the row, in another shard, that has the values of lookup n.
func (u *upsert) deleteRival(ctx context.Context, n int) error {
	r, table := u.in.r, u.in.table
	shard, match := table.Layout.Shard(u.held[n].Slot()), lookup.Match(u.writers[n].sql.Unique.Columns, u.held[n])
	images, err := readImages(ctx, r, table.Uniques, shard, match, forUpdate)
	if err != nil {
		return err
	}
	counts, err := r.Session.Exec(ctx, statementOf(match.Between("DELETE FROM "+r.Plan.InHome(table, shard)+" WHERE ", ""), table.Layout.Server(shard)))
	u.before, u.in.affected = append(u.before, images...), u.in.affected+counts.Affected
	return err
}

// store writes the row, and returns the images of the rows that this can have written.
func (u *upsert) store(ctx context.Context, rivals [][]driver.Value) ([][]driver.Value, error) {
	in, table := u.in, u.in.table
	form, _ := in.formOf(u.row)
	if err := in.storeGroup(ctx, group{[]int{u.row}, form}); err != nil {
		return nil, err
	}
	columns, rows := table.Primary, [][]driver.Value{u.primary}
	switch stored := in.outcomes[u.row].stored; {
	case in.r.IDs != nil && stored.Abs == 0:
		return nil, nil
	case in.r.IDs != nil:
		columns, rows = []string{table.Layout.ID}, [][]driver.Value{{stored.Value()}}
	case in.rows.Conflict == plan.Update && (u.guessed || table.LocalUniques() > len(u.writers) || in.rows.UpdatesPrimaryKey()):
		return nil, fault.New(fault.ErrUnsupported, "insert %s: without an integer ID, the row that this upsert changes cannot be told, "+
			"and a global unique index needs it; read the row, then update or create it", table.Name)
	default:
		for _, image := range rivals {
			rows = append(rows, image[1:])
		}
	}
	return readImages(ctx, in.r, table.Uniques, u.shard(), lookup.Match(columns, rows...), forUpdate)
}

// updateEntries gives the stored row its entries, and removes those that no row has any more.
func (u *upsert) updateEntries(ctx context.Context, after [][]driver.Value) error {
	for n, w := range u.writers {
		old, errOld := w.entriesOf(u.before)
		now, errNow := w.entriesOf(after)
		if err := cmp.Or(errOld, errNow); err != nil {
			return err
		}
		spare := append(appendEntry(nil, u.held[n]), old...)
		for _, entry := range now {
			spare = slices.DeleteFunc(spare, func(e lookup.Entry) bool { return same(e, entry) })
			if same(entry, u.held[n]) {
				continue
			}
			if err := u.ensureEntry(ctx, w, entry); err != nil {
				return err
			}
		}
		if err := w.pruneOrphans(ctx, spare); err != nil {
			return err
		}
	}
	return nil
}

// ensureEntry gives a stored row an entry that it may have already.
func (u *upsert) ensureEntry(ctx context.Context, w lookupWriter, entry lookup.Entry) error {
	held, err := w.insertOrLock(ctx, entry)
	if err != nil || held.Slot() == entry.Slot() {
		return err
	}
	if u.guessed || u.in.rows.Ignores() {
		return fault.New(fault.ErrUnsupported, "insert %s: the row clashes on %s with one in another shard, by a value that the server worked out; "+
			"bind the index's values, or read the row and then update it", u.in.table.Name, w.sql.Unique.Index)
	}
	return w.insertEntries(ctx, []lookup.Entry{entry}) // for the server's own error
}

// What a column makes of a bound value cannot always be told beforehand: it may pick an
// ENUM's member by number, round the value, or replace it under IGNORE. Such a row is
// stored on trial in its own shard. If what was stored is taken in another shard, the
// row is taken back and written again, now that its values are known.

const trialSavepoint = "SAVEPOINT gormshard_row"

// rejectsValue reports whether a lookup would not store a value, or not find it again.
func rejectsValue(err error) bool {
	const truncated, mixedCollations, wrongForField, wrongValue, notConvertible, notCoercible = 1265, 1267, 1366, 1525, 3854, 3988
	if server := fault.Server(err); server != nil && string(server.SQLState[:2]) == "22" {
		return true
	}
	return errors.Is(err, fault.ErrUnsupported) || fault.Is(err, truncated, mixedCollations, wrongForField, wrongValue, notConvertible, notCoercible)
}

// storeOnTrial is like store for a row with such values. If it has taken the row back, it returns the image that the row had.
func (u *upsert) storeOnTrial(ctx context.Context, rivals [][]driver.Value) (after [][]driver.Value, takenBack []driver.Value, err error) {
	in := u.in
	server, affected, setID := in.table.Layout.Server(u.shard()), in.affected, in.setID
	if _, err := in.r.Session.Exec(ctx, plan.Statement{SQL: trialSavepoint, Server: server}); err != nil {
		return nil, nil, err
	}
	if after, err = u.store(ctx, rivals); err != nil || len(after) != 1 || !in.outcomes[u.row].inserted {
		return after, nil, err
	}
	for _, n := range u.converted {
		entry, err := u.writers[n].entryOf(after[0])
		if err == nil && entry != nil {
			u.held[n], err = u.writers[n].insertOrLock(ctx, entry)
		}
		if err != nil {
			return nil, nil, err
		}
		if entry != nil && u.held[n].Slot() != entry.Slot() {
			in.affected, in.setID, in.outcomes[u.row] = affected, setID, rowOutcome{}
			_, err := in.r.Session.Exec(ctx, plan.Statement{SQL: "ROLLBACK TO " + trialSavepoint, Server: server})
			return nil, after[0], err
		}
	}
	return after, nil, nil
}
