// Package move takes a table from one layout to another: it creates the targets,
// has them filled and compared, and cuts over.
package move

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// stepTimeout bounds a step that must not be cut short by the caller.
const stepTimeout = 30 * time.Second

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
	return nil
}

// findTargets comes after any lifting of the fence, which so works while a new server is down.
func (s *Session) findTargets() (err error) {
	s.targets, err = table.Parts(s.Fleet, s.Table, s.Job.To)
	return err
}

// hold takes the lock on a server, again if its connection has ended.
func (s *Session) hold(ctx context.Context, on *server.Server) error {
	if known := s.holds[on]; known != nil {
		if known.PingContext(ctx) == nil {
			return nil
		}
		known.Release()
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

// steady returns a context that outlives ctx. A cancelled statement would take its connection's locks with it.
func steady(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
}

// update changes the job, and stores it over the connection that has the lock.
func (s *Session) update(ctx context.Context, change func(*job.Job)) error {
	ctx, cancel := steady(ctx)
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
	unlock, err := catalog.Lock(ctx, s.main().Conn)
	if err != nil {
		return err
	}
	defer unlock() //nolint:errcheck // it fails only if the connection is gone, and the lock with it
	return body()
}

func (s *Session) entry(ctx context.Context) (catalog.Entry, error) {
	return catalog.Get(ctx, s.Fleet.Main.DB, s.Table)
}

func lookupParts(main *server.Server, uniques []layout.Unique) []table.Part {
	parts := make([]table.Part, len(uniques))
	for i, u := range uniques {
		parts[i] = table.Part{Server: main, Name: u.Table}
	}
	return parts
}
