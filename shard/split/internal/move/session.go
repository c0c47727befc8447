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
	"fmt"
	"sync"

	"github.com/gormshard/gormshard/shard/internal/catalog"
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

	sources, targets []table.Part
	holds            map[*server.Server]*server.Hold
	fence            *ddl.Fence

	jobMu    sync.Mutex // guards Job while rows are copied
	reportMu sync.Mutex
	progress func(Progress)
}

// Begin takes the table's lock, and loads its job. Progress may be nil.
func Begin(ctx context.Context, fleet *server.Fleet, name string, progress func(Progress)) (*Session, error) {
	s := &Session{Fleet: fleet, Table: name, holds: map[*server.Server]*server.Hold{}, progress: progress}
	err := s.hold(ctx, fleet.Main)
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
		if err := s.hold(ctx, on); err != nil {
			return err
		}
	}
	move := ddl.Move{Table: s.Table, From: s.Job.From}
	for _, p := range s.sources {
		move.Sources = append(move.Sources, ddl.Source{Hold: s.holds[p.Server], Name: p.Name})
	}
	report := func(step, note string) { s.report(Progress{Step: step, Note: note}) }
	s.fence = ddl.NewFence([]ddl.Move{move}, s.main(), s.Fleet.Main.DB, s.checkOwner, report)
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

// hold takes the lock on a server, again if its connection has ended.
func (s *Session) hold(ctx context.Context, on *server.Server) error {
	if known := s.holds[on]; known != nil {
		return known.Renew(ctx)
	}
	taken, err := on.Hold(ctx, s.Table)
	if err == nil {
		s.holds[on] = taken
	}
	return err
}

func (s *Session) main() *server.Hold { return s.holds[s.Fleet.Main] }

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

func (s *Session) note(step, format string, args ...any) {
	s.report(Progress{Step: step, Note: fmt.Sprintf(format, args...)})
}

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

func (s *Session) enter(ctx context.Context, phase job.Phase) error {
	return s.update(ctx, func(j *job.Job) { j.Phase = phase })
}

// locked runs body under the migration lock.
func (s *Session) locked(ctx context.Context, body func() error) error {
	return ddl.UnderLock(ctx, s.main(), body)
}

func (s *Session) entry(ctx context.Context) (catalog.Entry, error) {
	return catalog.Get(ctx, s.Fleet.Main.DB, s.Table)
}
