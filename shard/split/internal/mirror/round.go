package mirror

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

const (
	// A row gets strikes each time that it cannot be copied, and maxStrikes end the run. While another
	// row is locked, that row's old copy may be the cause, so a failure costs only one. Otherwise it costs quietStrikes.
	quietStrikes = 100
	// A clash that lasts may be with a copy whose parent is missing.
	sweepStrikes = 3 * quietStrikes
	maxStrikes   = 8 * quietStrikes
)

// A round applies the backlog once, and follows the cascades that come of it to their end. It needs Mirror.copying to itself.
type round struct {
	mirror *Mirror
	// probes is a stack, so that a cascade of many rows is followed to its end a page at a time.
	probes  []probe
	touched map[changeID]bool // nil unless the caller wants to know
	failed  map[*change]error
	locked  bool // some row was still being written
}

func (m *Mirror) newRound() *round { return &round{mirror: m, failed: map[*change]error{}} }

// run returns how much is left for later.
func (r *round) run(ctx context.Context) (left int, err error) {
	if _, err := r.mirror.collect(); err != nil {
		return 0, err
	}
	changes, references, sweeps := r.mirror.backlog.begin()
	for _, l := range sweeps { // at the bottom, so that the copies of their parents are up to date by then
		r.probes = append(r.probes, l.sweep()...)
	}
	for _, c := range changes {
		references = append(references, c.references...)
	}
	for len(changes)+len(references)+len(r.probes) > 0 {
		more, err := r.apply(ctx, changes)
		if err != nil {
			return 0, err
		}
		// The children are looked for after the writes, or one that was read just before its cascade would be missed.
		r.probes, references = append(r.probes, probesFor(append(references, more...))...), nil
		if changes, err = r.probe(ctx); err != nil {
			return 0, err
		}
	}
	return r.end()
}

// apply copies changes again, and returns the references that their copies have lost or gained.
func (r *round) apply(ctx context.Context, changes []*change) (references []reference, err error) {
	m := r.mirror
	for _, t := range m.members {
		own := slices.DeleteFunc(slices.Clone(changes), func(c *change) bool { return c.member != t })
		slices.SortFunc(own, func(x, y *change) int { return x.source - y.source })
		for batch := range slices.Chunk(own, table.BatchSize) {
			done, err := t.applyBatch(ctx, batch)
			if err != nil {
				return nil, err
			}
			for _, l := range m.links {
				if l.spec.Parent == t.spec {
					references = append(references, l.referencesIn(t, done.written)...)
				}
			}
			r.settle(t, batch, done)
		}
	}
	return references, nil
}

// settle takes the changes of a batch that are in place off the backlog, and notes why others have failed.
func (r *round) settle(t *tables, batch []*change, done outcome) {
	b := &r.mirror.backlog
	r.locked = r.locked || len(done.locked) > 0
	for _, c := range batch {
		delete(r.failed, c)
		if r.touched != nil {
			r.touched[c.id()] = true
		}
	}
	for _, f := range done.failures {
		again := t.changeOf(f.difference)
		at := slices.IndexFunc(batch, func(c *change) bool { return c.source == again.source && c.key.Differs(again.key) < 0 })
		if at < 0 { // its key is spelled otherwise by now
			b.add(again)
			continue
		}
		r.failed[b.adopt([]*change{again})[0]] = f.cause
	}
	if r.mirror.linked && len(done.written) > 0 {
		b.adopt(lists.Map(done.written, t.changeOf)) // for the targets that they are in now
		return
	}
	b.remove(slices.DeleteFunc(batch, func(c *change) bool { return r.failed[c] != nil || slices.Contains(done.locked, c) }))
}

// probe runs the probes at the top of the stack, and returns the rows that they find as changes.
func (r *round) probe(ctx context.Context) ([]*change, error) {
	rest := max(len(r.probes)-fanOut, 0)
	top := slices.Clone(r.probes[rest:])
	r.probes = r.probes[:rest]
	found := make([][]*change, len(top))
	err := inParallel(len(top), func(i int) (err error) {
		found[i], err = top[i].page(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, p := range top {
		if len(found[i]) == probeRows {
			p.after = found[i][probeRows-1].key
			r.probes = append(r.probes, p)
		}
	}
	return r.mirror.backlog.adopt(slices.Concat(found...)), nil
}

func (r *round) end() (left int, err error) {
	strikes := quietStrikes
	if r.locked {
		strikes = 1
	}
	var sweeps []*link
	for c, cause := range r.failed {
		if c.strikes < sweepStrikes && c.strikes+strikes >= sweepStrikes {
			sweeps = r.mirror.links
		}
		c.strikes += strikes
		if c.strikes >= maxStrikes {
			return 0, fmt.Errorf("%w; mend the row in %s, and run the command again", cause, c.member.spec.Name)
		}
	}
	return r.mirror.backlog.end(sweeps), nil
}
