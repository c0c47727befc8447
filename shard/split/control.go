package split

import (
	"context"
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/move"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

var errNoSplit = errors.New("no split of it is unfinished")

// CutOver tells a running Split that has Postpone to go ahead. It does not wait for that.
func (a *Admin) CutOver(ctx context.Context, name string) error {
	return a.with(ctx, name, func(name string, k known) error {
		if k.jobs[name] == nil {
			return errNoSplit
		}
		running, err := a.fleet.Main.Held(ctx, name)
		if err != nil {
			return err
		}
		if !running {
			return fmt.Errorf("its split is not running; %s finishes it", resuming(k.jobs[name]))
		}
		return job.Order(ctx, a.fleet.Main.DB, name, true)
	})
}

// Abort undoes an unfinished split: the table is in service as before, and the
// copies are dropped. It reports whether there was one.
func (a *Admin) Abort(ctx context.Context, name string) (aborted bool, err error) {
	err = a.with(ctx, name, func(name string, _ known) error {
		session, err := move.Begin(ctx, a.fleet, name, nil)
		if err != nil {
			return err
		}
		defer session.Close()
		if aborted = session.Job != nil; !aborted {
			return nil
		}
		return session.Abort(ctx)
	})
	return aborted && err == nil, err
}

// Cleanup drops the tables that earlier splits have replaced, and returns them.
// If there are any and confirm is not nil, an error from it stops that.
func (a *Admin) Cleanup(ctx context.Context, name string, confirm func([]Shard) error) (dropped []Shard, err error) {
	err = a.with(ctx, name, func(name string, _ known) error {
		session, err := move.Begin(ctx, a.fleet, name, nil)
		if err != nil {
			return err
		}
		defer session.Close()
		old, err := session.Old(ctx)
		if err != nil {
			return err
		}
		existing, err := table.Existing(ctx, old)
		if err != nil {
			return err
		}
		if dropped = measure(ctx, existing); len(dropped) > 0 && confirm != nil {
			if err := confirm(dropped); err != nil {
				return err
			}
		}
		return session.Drop(ctx, old)
	})
	if err != nil {
		return nil, err
	}
	return dropped, nil
}
