package move

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// Old returns the retired tables that may be dropped.
func (s *Session) Old(ctx context.Context) (parts []table.Part, err error) {
	if s.Job != nil {
		return nil, fmt.Errorf("a split is unfinished; finish it, or run %s", advice.Command("abort", s.Table))
	}
	unreadable := map[string]error{}
	retired, err := job.Retired(ctx, s.Fleet.Main, unreadable)
	if err = cmp.Or(err, unreadable[s.Table]); err != nil {
		return nil, err
	}
	entries, err := catalog.Load(ctx, s.Fleet.Main.DB)
	if err != nil {
		return nil, err
	}
	for _, old := range retired[s.Table] {
		on, err := s.Fleet.Find(old.Server)
		if err != nil {
			return nil, err
		}
		if !inUse(entries, old) {
			parts = append(parts, table.Part{Server: on, Name: old.Name})
		}
	}
	return parts, s.checkLive(ctx, entries[s.Table])
}

// inUse is true of a lookup that a later migration has taken up again.
func inUse(entries map[string]catalog.Entry, old job.Old) bool {
	for _, entry := range entries {
		if l := entry.Layout; l != nil {
			names := l.Names()
			for _, u := range l.Uniques {
				names = append(names, u.Table)
			}
			if slices.Contains(names, old.Name) {
				return true
			}
		}
	}
	return false
}

// checkLive keeps the old tables while they may have the only copy of some rows.
func (s *Session) checkLive(ctx context.Context, entry catalog.Entry) error {
	if entry.Layout == nil {
		return entry.Err
	}
	shards, err := table.Parts(s.Fleet, s.Table, entry.Layout)
	if err != nil {
		return err
	}
	present, err := table.Existing(ctx, shards)
	if err == nil && len(present) < len(shards) {
		err = fmt.Errorf("%d of its shards are missing, so the old tables are kept; see %s", len(shards)-len(present), advice.Command("status", s.Table))
	}
	return err
}

// Drop drops tables that Old has returned.
func (s *Session) Drop(ctx context.Context, old []table.Part) error {
	for _, p := range old {
		if err := drop(ctx, p); err != nil {
			return err
		}
		if err := job.Forget(ctx, s.main(), p); err != nil {
			return err
		}
	}
	return nil
}
