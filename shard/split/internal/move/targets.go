package move

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// create makes the targets, unless an earlier run has. It notes where the binlogs are before any row is read.
func (s *Session) create(ctx context.Context) error {
	if s.Job.Phase != job.Creating {
		return nil
	}
	s.note("create", "")
	err := inOrder(ctx, s.createTargets, s.createLookups)
	if err != nil {
		return err
	}
	positions := map[string]binlog.Position{}
	for _, on := range table.Servers(s.sources) {
		if s.Job.Offline {
			break
		}
		if positions[on.Name], err = binlog.End(ctx, on); err != nil {
			return err
		}
	}
	return s.update(ctx, func(j *job.Job) { j.Phase, j.Positions = job.Copying, positions })
}

// createTargets makes each target like the first source, and proves that it is.
func (s *Session) createTargets(ctx context.Context) error {
	model, err := s.sources[0].ExactDefinition(ctx)
	if err != nil {
		return err
	}
	t, err := s.sources[0].Describe(ctx)
	if err != nil {
		return err
	}
	model = model.Logical(s.Job.From, 0)
	if t.NumbersRows() && s.Job.To.ID == "" { // the plugin numbers only an ID
		model = model.NumberingRows()
	}
	for shard, p := range s.targets {
		_, err := p.Server.DB.ExecContext(ctx, model.CreateStatement(s.Job.To, shard))
		if fault.Server(err) != nil {
			return s.refuse(ctx, fmt.Errorf("create %s: %w", p, err))
		} else if err != nil {
			return fmt.Errorf("create %s: %w", p, err)
		}
	}
	unlike, err := s.unlikeTarget(ctx, s.sources[0])
	if unlike != "" {
		return s.refuse(ctx, errors.New(unlike))
	}
	return err
}

// ErrUnfit reports a table that cannot be split as it is.
var ErrUnfit = errors.New("a check failed")

// refuse undoes a job whose targets cannot be made like the source. Only making them can tell.
func (s *Session) refuse(ctx context.Context, cause error) error {
	if err := s.Abort(ctx); err != nil {
		return errors.Join(cause, err)
	}
	return fmt.Errorf("%w: definition: %w; nothing was copied, and the split is undone; "+
		"give the servers the same version, settings and tablespaces, or take that part out of the table", ErrUnfit, cause)
}

// unlikeTarget says how the first target that differs from a source does so, or is empty.
func (s *Session) unlikeTarget(ctx context.Context, source table.Part) (string, error) {
	model, err := source.ExactDefinition(ctx)
	if err != nil {
		return "", err
	}
	model = model.Logical(s.Job.From, 0).Current()
	for shard, p := range s.targets {
		made, err := p.ExactDefinition(ctx)
		if err != nil {
			return "", err
		}
		if difference := made.Logical(nil, 0).Current().Difference(model.OfShard(s.Job.To, shard)); difference != "" {
			return fmt.Sprintf("%s is unlike %s: it %s", p, source, difference), nil
		}
	}
	return "", nil
}

// createLookups may find one that an earlier layout had. Its old entries are overwritten, or harmless.
func (s *Session) createLookups(ctx context.Context) error {
	if len(s.Job.NewLookups()) == 0 {
		return nil
	}
	needed, err := ddl.Needed(ctx, s.sources[0].Server.DB, s.sources[0].Name, s.Job.To)
	if err != nil {
		return err
	}
	for _, d := range needed {
		if err := job.Forget(ctx, s.main(), table.Part{Server: s.Fleet.Main, Name: d.Unique.Table}); err != nil {
			return err
		}
		if err := ddl.BuildLookup(ctx, s.Fleet.Main.DB, d, nil); err != nil {
			return err
		}
	}
	return nil
}

// copies returns every table that the job makes.
func (s *Session) copies() []table.Part {
	return slices.Concat(s.targets, table.LookupParts(s.Fleet.Main, s.Job.NewLookups()))
}

func (s *Session) dropCopies(ctx context.Context) error {
	for _, p := range s.copies() {
		if err := drop(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

func drop(ctx context.Context, p table.Part) error {
	return p.Server.Failed(ddl.DropPhysical(ctx, p.Server.DB, p.Name))
}
