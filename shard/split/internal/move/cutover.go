package move

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/mirror"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

const (
	firstPatience = 100 * time.Millisecond
	mostPatience  = 2 * time.Second
	retryPause    = 500 * time.Millisecond
	// With mostPatience, drainTimeout stays well under the 10 s that the plugin waits.
	drainTimeout = 4 * time.Second
	drainPause   = 2 * time.Millisecond
	// A round of catching up this short leaves little to do behind the fence.
	shortRound = 50 * time.Millisecond
	maxRounds  = 20
)

// persist repeats an attempt on the fence until it is not told to wait, or time is up.
func (s *Session) persist(ctx context.Context, timeout time.Duration, attempt func(patience time.Duration) error) error {
	for deadline, patience := time.Now().Add(timeout), firstPatience; ; {
		err := attempt(patience)
		if !errors.Is(err, errNotNow) {
			return err
		}
		// More patience helps with short transactions. With an old one it would only stall the writers for longer.
		if old := s.oldTransactions(ctx); old != "" {
			err = fmt.Errorf("%w; open for long: %s", err, old)
		} else {
			patience = min(patience*3/2, mostPatience)
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%w; the table is in service as before, so run the command again later", err)
		}
		s.note("cutover", "%v", err)
		if err := pause.For(ctx, retryPause); err != nil {
			return err
		}
	}
}

func (s *Session) oldTransactions(ctx context.Context) string {
	var all []string
	for _, on := range table.Servers(s.sources) {
		old, _ := on.OldTransactions(ctx, int(mostPatience.Seconds())+1) // the checks have warned if they cannot be seen
		all = append(all, old...)
	}
	return strings.Join(all, ", ")
}

// cutOver makes one attempt. Whatever happens, it leaves no fence up.
func (s *Session) cutOver(ctx context.Context, m *mirror.Mirror, patience time.Duration) error {
	return s.locked(ctx, func() error {
		if err := s.closeIn(ctx, m); err != nil {
			return err
		}
		if err := s.checkUnchanged(ctx, s.sources); err != nil {
			return err
		}
		err := s.intend(ctx)
		if err == nil {
			_, err = m.CatchUp(ctx)
		}
		if err == nil {
			err = s.raise(ctx, patience)
		}
		if err == nil {
			m.ReadFrom(table.Retired(s.sources))
			err = s.finish(ctx, m)
		}
		if err == nil {
			return nil
		}
		m.ReadFrom(s.sources)
		return s.retreat(ctx, err)
	})
}

// retreat lifts the fence after a failure. If that fails too, there is no trying again.
func (s *Session) retreat(ctx context.Context, cause error) error {
	if err := s.lift(ctx); err != nil {
		return fmt.Errorf("%s; %w", cause.Error(), err)
	}
	return cause
}

// closeIn catches up until little is left for the time behind the fence.
func (s *Session) closeIn(ctx context.Context, m *mirror.Mirror) error {
	for round := 1; ; round++ {
		began := time.Now()
		left, err := m.CatchUp(ctx)
		switch took := time.Since(began); {
		case err != nil:
			return err
		case took < shortRound && (left == 0 || round > 2), round == maxRounds && took < drainTimeout/4:
			return nil
		case round == maxRounds:
			return fmt.Errorf("%w: rows change about as fast as they are copied", errNotNow)
		}
	}
}

// finish runs behind the fence.
func (s *Session) finish(ctx context.Context, m *mirror.Mirror) error {
	if err := drain(ctx, m); err != nil {
		return err
	}
	s.report(Progress{Step: "drain"})
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := steady(ctx)
	defer cancel()
	to := *s.Job.To
	// Under another key or rule, the IDs that there are name no shard.
	if from := s.Job.From; to.ID != "" && (from == nil || from.Key != to.Key || from.Rule != to.Rule || from.PlainIDs != to.PlainIDs) {
		stored, counter, err := table.Highest(ctx, table.Retired(s.sources), to.ID)
		if err != nil {
			return err
		}
		if max(stored, counter) >= math.MaxInt64 {
			return fmt.Errorf("%s has reached 2^63, so no new ID can be above it", to.ID)
		}
		to.Floor = int64(max(stored, counter, 1)) // with 0, a negative ID would be taken to carry a slot
	}
	old := table.Retired(s.sources)
	if s.Job.From != nil && to.Shards == 1 {
		old = append(old, lookupParts(s.Fleet.Main, s.Job.From.Uniques)...)
	}
	return s.flip(ctx, catalog.Entry{Table: s.Table, State: catalog.Ready, Layout: &to}, old)
}

func drain(ctx context.Context, m *mirror.Mirror) error {
	bounded, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	for {
		left, err := m.CatchUp(bounded)
		if err == nil && left == 0 {
			return nil
		} else if err == nil {
			err = pause.For(bounded, drainPause)
		}
		if bounded.Err() != nil && ctx.Err() == nil {
			return fmt.Errorf("%w: the last changes took over %s to copy; see whether XA RECOVER lists a transaction", errNotNow, drainTimeout)
		} else if err != nil {
			return err
		}
	}
}

// flip is one commit, so a job that still exists has never been live.
func (s *Session) flip(ctx context.Context, entry catalog.Entry, old []table.Part) error {
	tx, err := s.main().BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // the first error is the cause
	if err := catalog.Store(ctx, tx, entry); err != nil {
		return err
	}
	if err := job.Retire(ctx, tx, s.Table, old); err != nil {
		return err
	}
	if err := s.Job.Remove(ctx, tx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("the cut-over may or may not have been stored; run the command again to find out: %w", err)
	}
	s.report(Progress{Step: "flip"})
	return nil
}
