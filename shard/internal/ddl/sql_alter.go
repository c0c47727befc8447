package ddl

import (
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// An alteration gives the caller's ALTER TABLE, CREATE INDEX or DROP INDEX to each shard of a table, exactly once.
//
// On one table an interrupted statement has either not happened or happened whole. So one that has changed a shard is
// finished by the next migration of the table, whatever that is. If the same statement comes again, that is its answer.
type alteration struct {
	runner   *Runner
	table    string
	affected int64
}

func (a *alteration) layout() *layout.Layout { return a.runner.entries[a.table].Layout }

func (a *alteration) journal() journal { return journal{a.runner.onMain().query} }

func (a *alteration) run(d *sqltext.DDL) error {
	digest := digestOf(d.Text)
	rec, err := a.settle(digest)
	if err == nil && rec == nil {
		rec, err = a.begin(d, digest)
	}
	if err == nil && rec != nil {
		err = a.complete(rec)
	}
	if err != nil {
		return err
	}
	if d.Has("DROP", "PARTITION") || d.Has("TRUNCATE", "PARTITION") {
		if err := (lifecycle{a.runner, a.table}).prune(); err != nil {
			return err
		}
	}
	if err := a.runner.startSequence(a.layout(), "AUTO_INCREMENT="+d.Counter()); err != nil {
		return err
	}
	return a.journal().remove(a.table, digest)
}

// FinishInterrupted finishes an ALTER of a table that was interrupted, if there is one.
func FinishInterrupted(r *Runner, table string) error {
	l, err := r.WholeLayout(table)
	if err != nil || r.Entry(table).State != catalog.Ready {
		return err
	}
	_, err = (&alteration{runner: r, table: l.Table}).settle("")
	return err
}

// settle finishes the interrupted statements other than the one with that digest. It returns the record of that one, if it has begun.
func (a *alteration) settle(digest string) (own *record, err error) {
	records, err := a.journal().load(a.table)
	if err != nil || len(records) == 0 {
		return nil, err
	}
	// This commits a transaction of the caller's, whose locks would hold the shards up.
	if err := a.runner.onMain().exec(createJournal); err != nil {
		return nil, err
	}
	for _, rec := range records {
		current, err := a.isCurrent(rec)
		switch {
		case err != nil:
		case !current:
			err = errors.Join(a.journal().remove(a.table, rec.digest), a.followPastDuplicates())
		case rec.digest == digest:
			own = rec
		case !rec.finished:
			err = a.finishForAnother(rec)
		}
		if err != nil {
			return nil, err
		}
	}
	return own, nil
}

// isCurrent is false for a statement that has changed no shard, and for a finished one if the table has been changed since.
func (a *alteration) isCurrent(rec *record) (current bool, err error) {
	l, p := a.layout(), rec.progress
	if p.Generation != l.Generation || 0 < p.Shard && !rec.finished {
		return p.Generation == l.Generation, nil
	}
	t, err := a.runner.Target(l, min(p.Shard, l.Shards-1))
	if err != nil {
		return false, err
	}
	err = onShard(t, p.Settings, func(definition string) error {
		current = (definition == p.Definition) == rec.finished
		return nil
	})
	return current, err
}

// followPastDuplicates leaves duplicates to the statement at hand, which may be their remedy and otherwise reports them.
func (a *alteration) followPastDuplicates() error {
	if err := (lifecycle{a.runner, a.table}).follow(); !fault.Is(err, fault.DuplicateKey) {
		return err
	}
	return nil
}

func (a *alteration) finishForAnother(rec *record) error {
	err := a.complete(rec)
	switch duplicates := fault.Is(err, fault.DuplicateKey); {
	case duplicates && rec.progress.Undo != nil: // it is undone, as one table would have refused it
		return nil
	case err != nil && (!duplicates || rec.progress.Shard < a.layout().Shards):
		return fmt.Errorf("shard: table %s: an earlier ALTER was interrupted, and must be finished first (its text is in %s): %w", a.table, journalTable, err)
	}
	rec.finished = true
	return a.journal().store(rec)
}

// begin tries a new statement, and returns its record. One that changes no definition can be repeated, and is run without.
func (a *alteration) begin(d *sqltext.DDL, digest string) (*record, error) {
	r, l := a.runner, a.layout()
	first, err := r.Target(l, 0)
	if err != nil {
		return nil, err
	}
	d = first.spellOut(d)
	var o outcome
	err = r.announcing(l, func() (err error) {
		o, err = trial{first: first, statement: d}.run()
		return err
	})
	if err != nil {
		return nil, err
	}
	if Fingerprint(o.before.definition) == Fingerprint(o.after.definition) {
		if err := o.checkRepeatable(l); err != nil {
			return nil, errors.Join(err, a.followPastDuplicates())
		}
		if err := r.EachShard(l, func(t Target) error { return a.give(t, d) }); err != nil {
			return nil, err
		}
		return nil, lifecycle{r, a.table}.follow()
	}
	rec := &record{table: a.table, digest: digest, statement: d.Text.SQL, progress: progress{Generation: l.Generation, Undo: o.onlyNewUniques(), Mode: d.Text.Mode}}
	rec.progress.Settings, err = readSettings(first.query, decisive...)
	return rec, err
}

// complete takes a statement through the remaining shards, and has the lookups follow.
func (a *alteration) complete(rec *record) error {
	r, l := a.runner, a.layout()
	d := readDDL(rec.statement, rec.progress.Mode)
	err := r.EachShard(l, func(t Target) error {
		if t.Shard < rec.progress.Shard {
			return nil
		}
		return onShard(t, rec.progress.Settings, func(definition string) error { return a.advance(rec, t, d, definition) })
	})
	if err == nil {
		err = lifecycle{r, a.table}.follow()
	}
	switch {
	case fault.Is(err, fault.DuplicateKey) && rec.progress.Undo != nil:
		if errUndo := r.dropIndexes(a.layout(), rec.progress.Undo); errUndo != nil {
			return errors.Join(err, errUndo)
		}
		return firstOrJoined(bare(err), a.journal().remove(a.table, rec.digest))
	case fault.Server(err) != nil && rec.progress.Shard == 0: // the reads of some lookups may have been stopped for nothing
		_, errSettle := a.settle(rec.digest)
		return firstOrJoined(err, errSettle)
	}
	return err
}

// bare takes a server's error out of the advice to go on, for a statement that has been undone.
func bare(err error) error {
	if server := fault.Server(err); server != nil {
		return server
	}
	return err
}

// firstOrJoined keeps a server's error bare if it can, for callers that test its type.
func firstOrJoined(err, next error) error {
	if next == nil {
		return err
	}
	return errors.Join(err, next)
}

// advance gives one shard the statement, unless its definition shows that it has had it.
func (a *alteration) advance(rec *record, t Target, d *sqltext.DDL, definition string) (err error) {
	p := &rec.progress
	if t.Shard > p.Shard || p.Definition == "" {
		p.Shard, p.Definition = t.Shard, definition
		if err := a.journal().store(rec); err != nil {
			return err
		}
	}
	if definition == p.Definition {
		err = a.give(t, d)
	} else if len(d.Parents) > 0 {
		err = t.nameIndexes()
	}
	if err != nil || t.Shard < t.Layout.Shards-1 {
		return err
	}
	after, err := t.fingerprint()
	if err != nil {
		return err
	}
	p.Shard, p.Definition = t.Layout.Shards, after
	return a.journal().store(rec)
}

func (a *alteration) give(t Target, d *sqltext.DDL) error {
	return t.AtOneTime(d.Text.SQL, func() error {
		affected, err := t.run(d)
		a.affected += affected
		return err
	})
}
