package split

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/gate"
	"github.com/gormshard/gormshard/shard/split/internal/move"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
	"github.com/gormshard/gormshard/shard/split/internal/throttle"
)

// maxListed is how many duplicates, and how many orphans, Repair describes. Someone must see to each of them.
const maxListed = 10_000

// A repair has the table's lock throughout, so the shards stay the same. It takes the migration lock only to change lookups.
type repair struct {
	admin   *Admin
	name    string
	options Options

	holds      []*ddl.Hold // the main server's first
	done       []string
	duplicated []string // indexes
	duplicates Problem
	viewErr    error // why the view could not be renewed
}

func (r *repair) run(ctx context.Context, confirm func(*Verdict) error) (*Verdict, error) {
	if err := r.hold(ctx, r.admin.fleet.Main); err != nil {
		return nil, err
	}
	endDoubt, err := r.beginDoubt(ctx)
	if err != nil {
		return nil, err
	}
	v, err := r.verify(ctx)
	if err != nil || !v.whole {
		return v.verdict, err
	}
	if v.counter != (lowCounter{}) && !slices.Contains(v.verdict.Repairs, v.counter.step()) {
		v.verdict.Repairs = append(v.verdict.Repairs, v.counter.step())
	}
	if len(v.verdict.Repairs) > 0 {
		if confirm != nil {
			if err := confirm(v.verdict); err != nil {
				return nil, err
			}
		}
		if err := r.mend(ctx, v); err != nil {
			return nil, err
		}
		if slices.Contains(v.verdict.Repairs, trustStep) {
			if err := endDoubt(ctx); err != nil {
				return nil, err
			}
			r.done = append(r.done, trustStep)
		}
		if v, err = r.verify(ctx); err != nil {
			return nil, err
		}
	}
	v.verdict.Repaired = r.done
	if len(r.duplicated) > 0 {
		v.verdict.Problems = append(v.verdict.Problems, r.duplicates)
	}
	if r.viewErr != nil {
		v.verdict.addRow("view", fmt.Sprintf("renewing it needs CREATE VIEW and DROP, and has failed: %v", r.viewErr))
	}
	return v.verdict, r.findOrphans(ctx, v)
}

func (r *repair) hold(ctx context.Context, on *server.Server) error {
	if slices.ContainsFunc(r.holds, func(h *ddl.Hold) bool { return h.Server == on.Name }) {
		return nil
	}
	hold := on.Hold(r.name)
	r.holds = append(r.holds, hold)
	return hold.Take(ctx)
}

func (r *repair) release() {
	for _, hold := range r.holds {
		hold.Release()
	}
}

// known refuses a table with a split that has stopped, whose cut-over would list the lookups as they were at its start.
func (r *repair) known(ctx context.Context) (known, error) {
	k, err := loadKnown(ctx, r.admin.fleet.Main)
	if err == nil && k.jobs[r.name] != nil {
		err = fmt.Errorf("a split of it is unfinished; run %s first", advice.Command("abort", r.name))
	}
	return k, err
}

// beginDoubt comes before the rows are read, so that commits which are lost after that are not taken for repaired.
func (r *repair) beginDoubt(ctx context.Context) (end func(context.Context) error, err error) {
	k, err := r.known(ctx)
	if err != nil {
		return nil, err
	}
	l, err := k.sharded(r.name)
	if err == nil {
		err = r.admin.fleet.Cluster.Require(l)
	}
	if err != nil {
		return nil, err
	}
	return gate.BeginRepair(ctx, r.admin.fleet.Cluster, l)
}

func (r *repair) verify(ctx context.Context) (*verification, error) {
	v := &verification{admin: r.admin, options: r.options, duplicated: r.duplicated}
	k, err := r.known(ctx)
	if err != nil {
		return v, err
	}
	return v, v.run(ctx, r.name, k)
}

func (r *repair) mend(ctx context.Context, v *verification) error {
	if v.counter != (lowCounter{}) {
		if err := v.counter.raise(ctx, r.admin.fleet.Main, r.name); err != nil {
			return err
		}
		r.done = append(r.done, v.counter.step())
	}
	if v.badView { // the rest matters more, so a failure does not stop it
		r.viewErr = r.holds[0].UnderLock(ctx, func() error { return r.mendView(ctx) })
		if r.viewErr == nil {
			r.done = append(r.done, renewViewStep)
		}
	}
	if len(v.lookups.Steps()) == 0 {
		return nil
	}
	for _, on := range table.Servers(v.parts) {
		if err := r.hold(ctx, on); err != nil {
			return err
		}
	}
	err := r.holds[0].UnderLock(ctx, func() error { return r.mendLookups(ctx, v) })
	if err != nil {
		return fmt.Errorf("%w; until the same repair has run to its end, reads may do without a lookup, and programs that start refuse to insert and update", err)
	}
	return nil
}

func (r *repair) mendView(ctx context.Context) error {
	k, err := r.known(ctx)
	if err != nil {
		return err
	}
	l, err := k.sharded(r.name)
	if err != nil {
		return err
	}
	return r.admin.renewView(ctx, r.holds[0], l)
}

// mendLookups plans again, as a migration may have run since the table was verified.
func (r *repair) mendLookups(ctx context.Context, v *verification) error {
	k, err := r.known(ctx)
	if err != nil {
		return err
	}
	l, err := k.sharded(r.name)
	if err != nil {
		return err
	}
	if l.Generation != v.layout.Generation {
		return errors.New("it has been dropped and created again meanwhile")
	}
	plan, err := ddl.PlanLookupRepair(ctx, r.admin.fleet.Cluster, l, v.suspects, v.options.UniquePerShard)
	if err != nil {
		return err
	}
	r.options.report(move.Progress{Step: "repair", Note: strings.Join(plan.Steps(), ", ")})
	r.duplicated, err = plan.Run(ctx, r.admin.fleet.Cluster, r.holds, l, r.watch(ctx, &r.duplicates))
	r.done = append(r.done, plan.Steps()...)
	return err
}

func (r *repair) findOrphans(ctx context.Context, v *verification) error {
	orphans := &Problem{Kind: "entry without a row"}
	for _, u := range v.layout.Uniques {
		if !v.whole || slices.Contains(v.suspects, u.Index) { // it may not even have the index's columns
			continue
		}
		if err := ddl.FindOrphans(ctx, r.admin.fleet.Cluster, v.layout, u, r.watch(ctx, orphans)); err != nil {
			return err
		}
	}
	if orphans.Count > 0 {
		v.verdict.Orphans = orphans
	}
	return nil
}

// watch keeps a pass to the rate of the options, and lists what it finds.
func (r *repair) watch(ctx context.Context, found *Problem) ddl.Watcher {
	pace := throttle.New(throttle.Limits{RowsPerSecond: r.options.RowsPerSecond}, nil)
	return ddl.Watcher{
		Found: func(description string) { found.count(description, maxListed) },
		AfterBatch: func(rows int) (err error) {
			for ; rows > 0 && err == nil; rows -= pace.ChunkRows() {
				err = pace.Wait(ctx, min(rows, pace.ChunkRows()))
			}
			return err
		},
	}
}
