package router

import (
	"cmp"
	"database/sql/driver"
	"slices"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// storeUnique is store for a table with lookups.
func (in *insertion) storeUnique(groups []group) error {
	lookupWriters := in.lookupWriters(in.table.Uniques)
	if in.Conflict != plan.Fail {
		for i := range in.Rows {
			if err := (&upsert{insertion: in, row: i, lookupWriters: lookupWriters}).run(); err != nil {
				return err
			}
		}
		return in.checkOtherShards()
	}
	// Entries are inserted before the rows are written, so that rivals meet in one place.
	var later []lookupWriter
	for _, w := range lookupWriters {
		entries, known := in.offeredEntries(w)
		if !known {
			later = append(later, w)
		} else if err := w.insertEntries(entries); err != nil {
			return err
		}
	}
	if err := in.storeGroups(groups); err != nil || len(later) == 0 {
		return err
	}
	return in.insertStoredEntries(later)
}

func (in *insertion) offeredEntries(w lookupWriter) (entries []lookup.Entry, known bool) {
	for i := range in.Rows {
		values, known := in.Offered(i, w.sql.Columns)
		if !known {
			return nil, false
		}
		entries = appendEntry(entries, newEntry(values, in.Slot(i)))
	}
	return entries, true
}

// identity returns the key and the primary key of row i.
func (in *insertion) identity(i int) ([]driver.Value, error) {
	values, known, err := in.asStored(i, lookup.ImageColumns(in.table, nil))
	if err == nil && !known {
		return nil, fault.New(fault.ErrUnsupported, "insert %s: a global unique index needs each row's primary key; bind values that fit its columns", in.table.Name)
	}
	return values, err
}

// asStored returns what some columns of row i will hold, if that can be told beforehand.
func (in *insertion) asStored(i int, columns []string) (values []driver.Value, known bool, err error) {
	values, known = in.Offered(i, columns)
	for n := 0; known && n < len(values); n++ {
		var cast string
		if values[n], cast, known = in.table.Column(columns[n]).Stored(in.env.Session(), values[n]); cast == "" {
			continue
		}
		carried, offered := in.env.Session().Column(cast, ""), exact.Write(values[n])
		if carried.Kind == exact.Time { // MySQL would take a bare parameter for a DATETIME
			offered = offered.Between("CONCAT(", ")")
		}
		converted, err := in.fetch(statementOf(offered.Between("SELECT CONVERT(CAST(", " AS "+cast+") USING binary)"), "", carried))
		if err != nil {
			return nil, false, err
		}
		// CAST lets some dates through that a column would replace.
		values[n], known = converted[0][0], converted[0][0] != nil && !exact.Delicate(converted[0][0])
	}
	return values, known, nil
}

// insertStoredEntries adds the entries for values that the server has worked out.
func (in *insertion) insertStoredEntries(lookupWriters []lookupWriter) (err error) {
	rows := make([][]driver.Value, len(in.Rows))
	for i := range rows {
		if rows[i], err = in.identity(i); err != nil {
			return err
		}
	}
	images, err := in.reread(in.table.Uniques, rows)
	if err == nil && len(images) != len(rows) {
		err = fault.New(fault.ErrUnsupported, "insert %s: a row was not stored under the primary key it was given; bind values that fit their columns", in.table.Name)
	}
	for _, w := range lookupWriters {
		var entries []lookup.Entry
		if err == nil {
			entries, err = w.entriesOf(images)
		}
		if err == nil {
			err = w.insertEntries(entries)
		}
	}
	return err
}

// An upsert writes one row that may clash with a row in any shard, by INSERT
// IGNORE, REPLACE or ON DUPLICATE KEY UPDATE. It runs in the shard of the row
// that it clashes with, where the shard's own index has the server do the rest.
type upsert struct {
	*insertion
	row           int
	lookupWriters []lookupWriter
	// By lookup: the row's values if they are known and not NULL, and the locked entry that has them.
	offered, held []lookup.Entry
	guessed       bool           // some value is not known beforehand
	converted     []int          // the lookups for which that is so although the values are bound
	tried         []driver.Value // the image that the row had on trial, if it was taken back
	primary       []driver.Value
	before        [][]driver.Value // images of the rows that it may change or delete
}

func (u *upsert) run() error {
	identity, err := u.identity(u.row)
	if err != nil {
		return err
	}
	u.primary = identity[1:]
	if err := u.lockEntries(); err != nil {
		return err
	}
	if err := u.chooseShard(); err != nil {
		return err
	}
	// An old image only serves to tidy up, so it need not take locks that one table would not.
	lock := ""
	if u.tx.noteSnapshot(); u.ids == nil {
		lock = forUpdate
	}
	rivals, err := u.rivals(u.Rows[u.row].Shard, u.offered, lock)
	if err != nil {
		return err
	}
	var after [][]driver.Value
	if u.converted == nil {
		after, err = u.store(rivals)
	} else {
		after, u.tried, err = u.onTrial(rivals)
	}
	if err != nil {
		return err
	}
	if u.converted != nil && u.tried != nil {
		return u.run()
	}
	u.before = append(u.before, rivals...)
	return u.settle(after)
}

// store writes the row, and returns the images of the rows that this can have written.
func (u *upsert) store(rivals [][]driver.Value) ([][]driver.Value, error) {
	form, _ := u.formOf(u.row)
	if err := u.storeGroup(group{[]int{u.row}, form}); u.clashesOnAssignedID(err, []int{u.row}) {
		return nil, errIDTaken
	} else if err != nil {
		return nil, err
	}
	return u.written(rivals)
}

// lockEntries adds an entry for each offered value, or locks the entry that has it.
func (u *upsert) lockEntries() (err error) {
	u.offered, u.held = make([]lookup.Entry, len(u.lookupWriters)), make([]lookup.Entry, len(u.lookupWriters))
	u.guessed, u.converted = false, nil
	for n, w := range u.lookupWriters {
		if _, bound := u.Offered(u.row, w.sql.Columns); !bound {
			u.guessed = true
			continue
		}
		known, err := u.lockEntry(n)
		if err != nil && (u.tried != nil || !rejectsValue(err)) {
			return err
		}
		if err != nil || !known {
			u.offered[n], u.guessed, u.converted = nil, true, append(u.converted, n)
		}
	}
	return nil
}

func (u *upsert) lockEntry(n int) (known bool, err error) {
	w := u.lookupWriters[n]
	if u.tried != nil {
		u.offered[n], err = w.entryOf(u.tried)
	} else {
		var values []driver.Value
		if values, known, err = u.asStored(u.row, w.sql.Columns); !known {
			return false, err
		}
		u.offered[n] = newEntry(values, u.Slot(u.row))
	}
	if err == nil && u.offered[n] != nil {
		u.held[n], err = w.take(u.offered[n])
	}
	return true, err
}

// take returns the entry that has the same values, which is the given one unless another slot's row holds them.
func (w lookupWriter) take(entry lookup.Entry) (lookup.Entry, error) {
	for {
		if _, err := w.exec(statementOf(w.sql.Offer(entry), "")); err != nil {
			return nil, err
		}
		held, err := w.stored(entry, forUpdate)
		if err == nil && held == nil {
			err = fault.New(fault.ErrUnsupported, "insert %s: a value clashes on %s with one that is not equal to it, as in an index on a prefix; "+
				"read the row, then update or create it", w.planned.Target.Name, w.sql.Index)
		}
		if err != nil || held.Slot() == entry.Slot() {
			return held, err
		}
		if pruned, err := w.prune(held); err != nil || !pruned {
			return held, err
		}
	}
}

// chooseShard goes by the first index that clashes, as the server does. REPLACE removes every rival.
func (u *upsert) chooseShard() error {
	l, own := u.table.Layout, u.Rows[u.row].Shard
	for n, held := range u.held {
		if held == nil || l.Shard(held.Slot()) == own {
			continue
		}
		if u.Conflict == plan.Replace {
			if err := u.remove(n); err != nil {
				return err
			}
			continue
		}
		nearer, err := u.rivals(own, u.offered[:n], forUpdate)
		if err != nil || len(nearer) > 0 {
			return err
		}
		return u.Redirect(u.row, held.Slot())
	}
	return nil
}

// rivals returns the images of a shard's rows that have the primary key or one of the entries' values.
func (u *upsert) rivals(shard int, entries []lookup.Entry, lock string) ([][]driver.Value, error) {
	var conditions []exact.Expr
	if !u.Rows[u.row].NeedsID {
		conditions = append(conditions, lookup.Match(u.table.Primary, u.primary))
	}
	for n, entry := range entries {
		if entry != nil {
			conditions = append(conditions, lookup.Match(u.lookupWriters[n].sql.Columns, entry))
		}
	}
	if conditions == nil {
		return nil, nil
	}
	return u.images(u.table.Uniques, shard, exact.Join(" OR ", conditions...), lock)
}

// remove deletes the row that holds an entry in another shard.
func (u *upsert) remove(n int) error {
	l, held := u.table.Layout, u.held[n]
	shard, match := l.Shard(held.Slot()), lookup.Match(u.lookupWriters[n].sql.Columns, held)
	images, err := u.images(u.table.Uniques, shard, match, forUpdate)
	if err != nil {
		return err
	}
	done, err := u.exec(statementOf(match.Between("DELETE FROM "+u.planned.InHome(u.table, shard)+" WHERE ", ""), l.Server(shard)))
	u.before, u.affected = append(u.before, images...), u.affected+done.affected
	return err
}

// settle gives the stored row its entries, and removes those that no row has any more.
func (u *upsert) settle(after [][]driver.Value) error {
	for n, w := range u.lookupWriters {
		old, errOld := w.entriesOf(u.before)
		now, errNow := w.entriesOf(after)
		if err := cmp.Or(errOld, errNow); err != nil {
			return err
		}
		spare := append(appendEntry(nil, u.held[n]), old...)
		for _, entry := range now {
			if spare = slices.DeleteFunc(spare, func(e lookup.Entry) bool { return same(e, entry) }); same(entry, u.held[n]) {
				continue
			}
			if err := u.ensure(w, entry); err != nil {
				return err
			}
		}
		for _, entry := range spare {
			if _, err := w.prune(entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// written returns the images of the rows that the statement can have written.
func (u *upsert) written(rivals [][]driver.Value) ([][]driver.Value, error) {
	columns, rows := u.table.Primary, [][]driver.Value{u.primary}
	if stored := u.outcomes[u.row].stored; u.ids != nil && stored.Abs == 0 {
		return nil, nil
	} else if u.ids != nil {
		columns, rows = []string{u.table.Layout.ID}, [][]driver.Value{{stored.Value()}}
	} else if u.Conflict == plan.Update && (u.guessed || u.table.LocalUniques() > len(u.lookupWriters) || u.UpdatesPrimaryKey()) {
		return nil, fault.New(fault.ErrUnsupported, "insert %s: without an integer ID, the row that this upsert changes cannot be told, "+
			"and a global unique index needs it; read the row, then update or create it", u.table.Name)
	} else {
		for _, image := range rivals {
			rows = append(rows, image[1:])
		}
	}
	return u.images(u.table.Uniques, u.Rows[u.row].Shard, lookup.Match(columns, rows...), forUpdate)
}

// ensure gives a stored row an entry that it may have already.
func (u *upsert) ensure(w lookupWriter, entry lookup.Entry) error {
	held, err := w.take(entry)
	if err != nil || held.Slot() == entry.Slot() {
		return err
	}
	if u.guessed || u.Ignores() {
		return fault.New(fault.ErrUnsupported, "insert %s: the row clashes on %s with one in another shard, by a value that the server worked out; "+
			"bind the index's values, or read the row and then update it", u.table.Name, w.sql.Index)
	}
	return w.insertEntries([]lookup.Entry{entry}) // for the server's own error
}
