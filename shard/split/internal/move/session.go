// Package move takes a table from one layout to another.
//
// The sources are the physical tables that have its rows now, and the targets are the shards of the new
// layout. A move creates the targets, has package mirror fill and compare them, and then cuts over:
// it raises a fence (see ddl.Fence), copies the last changes, and flips the catalog to the new layout.
// The job (see package job) records how far it has come.
//
// The invariant is that the sources hold the truth for as long as the job exists. The commit that flips
// the catalog also removes the job, so the targets of a job have never been live and may be dropped.
package move

import (
	"context"
	"errors"
	"sync"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// Progress is one report. Package split documents it.
type Progress struct {
	Step        string
	Done, Total int64
	Note        string
}

// A Session has the sole right to work on one table.
type Session struct {
	Fleet *server.Fleet
	Table string
	Job   *job.Job // nil if no split is unfinished
	// Fenced is true if Recover has left the fence of an offline split up.
	Fenced bool

	sources, targets []table.Part
	holds            map[*server.Server]*ddl.Hold
	fence            *ddl.Fence

	jobMu    sync.Mutex // guards Job while rows are copied
	reportMu sync.Mutex
	progress func(Progress)
}

// Begin takes the table's lock, and loads its job. Progress may be nil.
func Begin(ctx context.Context, fleet *server.Fleet, name string, progress func(Progress)) (*Session, error) {
	s := &Session{Fleet: fleet, Table: name, holds: map[*server.Server]*ddl.Hold{}, progress: progress}
	err := s.hold(fleet.Main).Take(ctx)
	if err == nil {
		s.Job, err = job.Load(ctx, fleet.Main, name)
	}
	if err == nil && s.Job != nil {
		err = s.locate(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// locate finds the job's sources, and takes the lock wherever one may be renamed.
func (s *Session) locate(ctx context.Context) (err error) {
	if s.sources, err = table.Parts(s.Fleet, s.Table, s.Job.From); err != nil {
		return err
	}
	for _, on := range append([]*server.Server{s.Fleet.Main}, table.Servers(s.sources)...) {
		if err := s.hold(on).Take(ctx); err != nil {
			return err
		}
	}
	move := ddl.Move{Table: s.Table, From: s.Job.From, Sources: map[ddl.Holder][]string{}}
	for _, p := range s.sources {
		hold := s.hold(p.Server)
		move.Sources[hold] = append(move.Sources[hold], p.Name)
	}
	s.fence = &ddl.Fence{Moves: []ddl.Move{move}, Main: s.main(), CheckOwner: s.checkOwner, Report: s.note}
	return nil
}

// checkOwner fails unless the stored job is still this one. Another run can replace it while the lock's connection is down.
func (s *Session) checkOwner(ctx context.Context) error {
	stored, err := job.Load(ctx, s.Fleet.Main, s.Table)
	if err != nil || stored == nil || stored.To.Generation != s.Job.To.Generation {
		return errors.Join(err, errors.New("another run has taken over"))
	}
	return nil
}

// findTargets is apart from locate so that a fence can be lifted while a target's server is down or not named.
func (s *Session) findTargets() (err error) {
	s.targets, err = table.Parts(s.Fleet, s.Table, s.Job.To)
	return err
}

// hold returns the table's lock on a server, and has Close release it.
func (s *Session) hold(on *server.Server) *ddl.Hold {
	if s.holds[on] == nil {
		s.holds[on] = on.Hold(s.Table)
	}
	return s.holds[on]
}

func (s *Session) main() *ddl.Hold { return s.holds[s.Fleet.Main] }

// Close frees the table.
func (s *Session) Close() {
	for _, hold := range s.holds {
		hold.Release()
	}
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
