package move

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/family"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// create makes the targets, unless an earlier run has. It notes where the binlogs are before any row is read.
func (r *Runner) create(ctx context.Context) error {
	s := r.Session
	if s.Job.Phase != job.Creating {
		return nil
	}
	s.note("create", "")
	for _, t := range r.family.Members {
		if err := r.createTargets(ctx, t); err != nil {
			return err
		}
		if err := r.createLookups(ctx, t); err != nil {
			return err
		}
	}
	return r.startCopying(ctx)
}

// startCopying ends the phase in which the targets are made.
func (r *Runner) startCopying(ctx context.Context) error {
	s, positions := r.Session, map[string]binlog.Position{}
	sources, _ := r.family.Parts()
	for _, on := range table.Servers(sources) {
		if s.Job.Offline {
			break
		}
		end, err := binlog.End(ctx, on)
		if err != nil {
			return err
		}
		positions[on.Name] = end
	}
	return s.update(ctx, func(j *job.Job) { j.Phase, j.Positions = job.Copying, positions })
}

// A model is what the targets of a member are made from.
type model struct {
	table *family.Table
	// definition is the logical one of the first source, without foreign keys.
	definition ddl.TableDefinition
	// links are those within the family. The others wait for the cut-over, as a stale copy would keep a live parent from being deleted.
	links  []*family.Link
	source table.Part
}

func (r *Runner) modelOf(ctx context.Context, t *family.Table) (model, error) {
	m := model{table: t, source: r.family.Now(t)[0]}
	m.links = slices.DeleteFunc(r.family.LinksOf(t), func(l *family.Link) bool { return l.Parent.Member == nil })
	d, err := m.source.ExactDefinition(ctx)
	if err != nil {
		return m, err
	}
	d = d.Unretired(t.Sources[0].Name).Logical(t.From, 0)
	switch id := t.Member.To.ID; {
	case id == "" && t.Schema.NumbersRows(): // the plugin numbers only an ID
		d = d.NumberingRows()
	case id != "" && t.Member.Plain && d.CanNumber(id):
		d = d.Numbering(id)
	}
	m.definition = d.WithoutForeignKeys()
	return m, nil
}

// unlike returns the test of whether a member's targets are still as they were made.
func (r *Runner) unlike(ctx context.Context, t *family.Table) (func(context.Context) (string, error), error) {
	if r.arrival != nil {
		return func(ctx context.Context) (string, error) { return r.arrival.unlike(ctx, t) }, nil
	}
	m, err := r.modelOf(ctx, t)
	return m.unlikeTarget, err
}

func (m model) statement(shard int) string {
	d := m.definition
	if m.table.To != nil {
		d = d.OfShard(m.table.From, m.table.To, shard)
	}
	for _, l := range m.links {
		d = d.With(l.OfTarget(shard).Clause())
	}
	return d.CreateAs(m.table.Targets[shard].Name)
}

// unlikeTarget says how the first target that differs from the model does so, or is empty.
func (m model) unlikeTarget(ctx context.Context) (string, error) {
	for shard, p := range m.table.Targets {
		made, err := p.ExactDefinition(ctx)
		if err != nil {
			return "", err
		}
		// The two products print the actions of a foreign key differently, so those are compared by themselves.
		comparable := func(d ddl.TableDefinition) ddl.TableDefinition {
			return d.Logical(nil, 0).WithoutForeignKeys().Current()
		}
		difference := comparable(made).Difference(comparable(ddl.TableDefinition(m.statement(shard))))
		for _, l := range m.links {
			if wanted := l.OfTarget(shard); !slices.ContainsFunc(made.ForeignKeys(), wanted.Like) {
				difference = "lacks " + wanted.Clause()
			}
		}
		if difference != "" {
			return fmt.Sprintf("%s is unlike %s: it %s", p, m.source, difference), nil
		}
	}
	return "", nil
}

// createTargets makes each target like the first source, and proves that it is.
func (r *Runner) createTargets(ctx context.Context, t *family.Table) error {
	m, err := r.modelOf(ctx, t)
	if err != nil {
		return err
	}
	for shard, p := range t.Targets {
		_, err := p.Server.DB.ExecContext(ctx, m.statement(shard))
		if fault.Server(err) != nil {
			return r.refuse(ctx, fmt.Errorf("create %s: %w", p, err))
		} else if err != nil {
			return fmt.Errorf("create %s: %w", p, err)
		}
	}
	unlike, err := m.unlikeTarget(ctx)
	if unlike != "" {
		return r.refuse(ctx, errors.New(unlike))
	}
	return err
}

// ErrUnfit reports a table that cannot be split as it is.
var ErrUnfit = errors.New("a check failed")

// refuse undoes a job whose targets cannot be made like the source. Only making them can tell.
func (r *Runner) refuse(ctx context.Context, cause error) error {
	if err := r.Session.Abort(ctx); err != nil {
		return errors.Join(cause, err)
	}
	return fmt.Errorf("%w: definition: %w; nothing was copied, and the split is undone; "+
		"give the servers the same version, settings and tablespaces, or take that part out of the table", ErrUnfit, cause)
}

// createLookups may find one that an earlier layout had. Its old entries are overwritten, or harmless.
func (r *Runner) createLookups(ctx context.Context, t *family.Table) error {
	s := r.Session
	if len(t.Member.NewLookups()) == 0 {
		return nil
	}
	needed, err := ddl.Needed(ctx, t.Sources[0].Server.DB, t.Sources[0].Name, t.To)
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

// dropCopies drops every table that the job makes.
func (r *Runner) dropCopies(ctx context.Context) error {
	for _, m := range r.Session.Job.Members {
		copies, err := r.Session.copies(m)
		if err != nil {
			return err
		}
		if err := drop(ctx, copies...); err != nil {
			return err
		}
	}
	return nil
}
