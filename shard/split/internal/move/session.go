// Package move takes a family of tables, or just one, to other layouts.
//
// The sources are the physical tables that have the rows now, and the targets are the shards of the new
// layouts, or the plain tables of an unsplit. A move creates the targets, has package mirror fill and compare them, and then cuts over:
// it raises a fence (see ddl.Fence), copies the last changes, and flips the catalog to the new layouts.
// The job (see package job) records how far it has come.
//
// The invariant is that the sources hold the truth for as long as the job exists. The commit that decides
// the flip also removes the job, so the targets of a job have never been live and may be dropped.
package move

import (
	"cmp"
	"slices"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/catalog"

	"context"
	"errors"
	"sync"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

// Progress is one report. Package split documents it.
type Progress struct {
	Step, Table string
	Done, Total int64
	Note        string
}

// A Session has the sole right to work on some tables.
type Session struct {
	Fleet *server.Fleet
	Table string   // the one that it was begun for
	Job   *job.Job // nil if no split is unfinished
	// Fenced is true if Recover has left the fence of an offline split up.
	Fenced bool

	locked []string
	holds  map[*server.Server]*ddl.Hold
	fence  *ddl.Fence

	jobMu    sync.Mutex // guards Job while rows are copied
	reportMu sync.Mutex
	progress func(Progress)
}

// Begin takes the locks of a table, of any others, and of those that share a job with them. It loads that job. Progress may be nil.
func Begin(ctx context.Context, fleet *server.Fleet, name string, progress func(Progress), others ...string) (*Session, error) {
	s, err := lock(ctx, fleet, name, progress, others)
	if err == nil && s.Job != nil && s.Job.Destination != nil {
		s.Close()
		return nil, ErrHandover
	}
	return s, err
}

// ErrHandover refuses work on single tables of a database that is being handed over, or has been.
var ErrHandover = errors.New("the database has a hand-over to Vitess; see `shardctl status`, and finish it with `shardctl handover` or undo it with --abort")

func lock(ctx context.Context, fleet *server.Fleet, name string, progress func(Progress), others []string) (*Session, error) {
	s := &Session{Fleet: fleet, Table: name, locked: append([]string{name}, others...), holds: map[*server.Server]*ddl.Hold{}, progress: progress}
	for {
		settled, err := s.begin(ctx)
		if settled && err == nil {
			return s, nil
		}
		s.Close()
		if err = cmp.Or(err, pause.For(ctx, releasePause)); err != nil {
			return nil, err
		}
	}
}

// releasePause lets the server notice that a connection has been closed, and free its locks.
const releasePause = 50 * time.Millisecond

// begin reports false if it must be called again: what it needs to lock, or to heal, is certain only under the locks.
func (s *Session) begin(ctx context.Context) (settled bool, err error) {
	if err := s.heal(ctx); err != nil {
		return false, err
	}
	if err := s.hold(s.Fleet.Main).Take(ctx); err != nil {
		return false, err
	}
	if s.Job, err = job.Load(ctx, s.Fleet.Main, s.locked...); err != nil {
		return false, err
	}
	entries, err := catalog.Load(ctx, s.Fleet.Main.DB, s.locked...)
	for name, entry := range entries {
		if entry.State == catalog.Moving && s.Job.Member(name) == nil {
			return false, err
		}
	}
	if err != nil || s.Job == nil {
		return true, err
	}
	if all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.locked, s.Job.Tables())))); len(all) > len(s.locked) {
		s.locked = all
		return false, nil
	}
	return true, s.locate(ctx)
}

// heal finishes the cut-overs that were decided by a process which has died. They have no job that would tell
// their families, so it looks at every table. Only a failure with one of the session's own is an error.
func (s *Session) heal(ctx context.Context) error {
	entries, err := catalog.Load(ctx, s.Fleet.Main.DB)
	if err != nil {
		return err
	}
	unreadable := map[string]error{}
	jobs, err := job.All(ctx, s.Fleet.Main, unreadable)
	if err != nil {
		return err
	}
	for name, entry := range entries {
		if jobs[name] != nil || unreadable[name] != nil || entry.Err != nil {
			continue
		}
		if _, err := ddl.Heal(ctx, s.Fleet.Cluster, entry.State, name); err != nil && !errors.Is(err, ddl.ErrBusy) && slices.Contains(s.locked, name) {
			return err
		}
	}
	return nil
}

// locate finds the job's sources, and takes the locks wherever one may be renamed.
// It needs no target, so a fence can be lifted while a target's server is down or not named.
func (s *Session) locate(ctx context.Context) error {
	s.fence = &ddl.Fence{Main: s.main(), CheckOwner: s.checkOwner, Report: s.note}
	for _, m := range s.Job.Members {
		sources, err := m.Sources(s.Fleet)
		if err != nil {
			return err
		}
		move := ddl.Move{Table: m.Table, From: m.From, Sources: map[ddl.Holder][]string{}}
		for _, p := range sources {
			hold := s.hold(p.Server)
			move.Sources[hold] = append(move.Sources[hold], p.Name)
		}
		s.fence.Moves = append(s.fence.Moves, move)
	}
	for _, on := range s.Fleet.All {
		if hold := s.holds[on]; hold != nil {
			if err := hold.Take(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkOwner fails unless the stored job is still this one. Another run can replace it while the lock's connection is down.
func (s *Session) checkOwner(ctx context.Context) error {
	stored, err := job.Load(ctx, s.Fleet.Main, s.Job.Tables()...)
	for _, m := range s.Job.Members {
		if other := stored.Member(m.Table); other == nil || other.To.Generation != m.To.Generation {
			return errors.Join(err, errors.New("another run has taken over"))
		}
	}
	return nil
}

// hold returns the tables' locks on a server, and has Close release them.
func (s *Session) hold(on *server.Server) *ddl.Hold {
	if s.holds[on] == nil {
		s.holds[on] = on.Hold(s.locked...)
	}
	return s.holds[on]
}

func (s *Session) main() *ddl.Hold { return s.holds[s.Fleet.Main] }

// Close frees the tables.
func (s *Session) Close() {
	for _, hold := range s.holds {
		hold.Release()
	}
	clear(s.holds)
}

func (s *Session) report(p Progress) {
	if s.progress != nil {
		s.reportMu.Lock()
		defer s.reportMu.Unlock()
		s.progress(p)
	}
}

func (s *Session) note(step, note string) { s.report(Progress{Step: step, Note: note}) }

// keepHolds keeps idle connections from timing out. The main one is busy with checkpoints.
func (s *Session) keepHolds(ctx context.Context) error {
	ctx, cancel := ddl.Uninterrupted(ctx)
	defer cancel()
	for on, hold := range s.holds {
		if on == s.Fleet.Main {
			continue
		}
		if err := hold.PingContext(ctx); err != nil {
			return on.Failed(err)
		}
	}
	return nil
}

// update changes the job, and stores it over the connection that has the lock.
func (s *Session) update(ctx context.Context, change func(*job.Job)) error {
	ctx, cancel := ddl.Uninterrupted(ctx)
	defer cancel()
	s.jobMu.Lock()
	defer s.jobMu.Unlock()
	change(s.Job)
	return s.Job.Save(ctx, s.main())
}

// enter returns the step that stores a new phase.
func (s *Session) enter(phase job.Phase) func(context.Context) error {
	return func(ctx context.Context) error { return s.update(ctx, func(j *job.Job) { j.Phase = phase }) }
}

// inOrder runs steps until one fails.
func inOrder(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}
