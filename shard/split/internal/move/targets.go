package move

import (
	"context"
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// createTargets makes each target like the first source, and proves that it is.
func (s *Session) createTargets(ctx context.Context) error {
	model, err := s.sources[0].ExactDefinition(ctx)
	if err != nil {
		return err
	}
	shape, err := table.Describe(ctx, s.sources[0])
	if err != nil {
		return err
	}
	model = model.Logical(s.Job.From, 0)
	if shape.NumbersRows() && s.Job.To.ID == "" { // the plugin numbers only an ID
		model = model.NumberingRows()
	}
	for shard, p := range s.targets {
		_, err := p.Server.DB.ExecContext(ctx, model.Create(s.Job.To, shard))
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
