package move

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/family"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// vschemaWait is how long vtgate is given to show the VSchema as it has been stored.
const vschemaWait, vschemaPoll = 10 * time.Second, 100 * time.Millisecond

// vindexesOf returns those of a table, as soon as they are the wanted ones.
func (a *arrival) vindexesOf(ctx context.Context, name string) ([]vschema.Vindex, error) {
	for began := time.Now(); ; {
		stored, err := vschema.Read(ctx, a.keyspace.Gate.DB(), name)
		if err != nil || vschema.Same(stored, a.wanted[name]) || time.Since(began) > vschemaWait {
			return stored, err
		}
		if err := pause.For(ctx, vschemaPoll); err != nil {
			return nil, err
		}
	}
}

// unlike says how a member's table or vindexes in the keyspace differ from what they should be, or is empty.
func (a *arrival) unlike(ctx context.Context, t *family.Table) (string, error) {
	for _, name := range append(lists.Map(a.wanted[t.Name][1:], func(v vschema.Vindex) string { return v.Params["table"] }), t.Name) {
		stored, err := a.vindexesOf(ctx, name)
		if err != nil {
			return "", err
		} else if !vschema.Same(stored, a.wanted[name]) {
			return fmt.Sprintf("the VSchema has %q where %q is needed", vschema.VSchema{name: stored}, vschema.VSchema{name: a.wanted[name]}), nil
		}
	}
	for _, p := range t.Targets {
		if difference, err := a.difference(ctx, t, p); err != nil {
			return "", err
		} else if difference != "" {
			return fmt.Sprintf("%s is unlike %s: it %s", p, t.Sources[0], difference), nil
		}
	}
	return "", nil
}

func (a *arrival) difference(ctx context.Context, t *family.Table, p table.Part) (string, error) {
	made, err := p.Definition(ctx)
	if err != nil {
		return "", err
	}
	for _, l := range a.family.LinksOf(t) {
		if wanted := l.OfTarget(0); !slices.ContainsFunc(made.ForeignKeys(), wanted.Like) {
			return "lacks " + wanted.Clause(), nil
		}
	}
	if !t.Sources[0].Server.Facts.MariaDB {
		comparable := func(d ddl.TableDefinition) ddl.TableDefinition {
			return d.Logical(nil, 0).WithoutForeignKeys().Current()
		}
		return comparable(made).Difference(comparable(ddl.TableDefinition(logical(t, a.printed[t]).CreateAs(t.Name)))), nil
	}
	// MariaDB prints a definition in other words. What decides the rows' values is compared.
	columns, err := schema.ReadColumns(p.Server.Query(ctx), p.Quoted())
	essence := func(c schema.Column) string {
		return fmt.Sprintf("%s %s %s (not null: %t, generated: %t)", c.Name, schema.WithoutWidth(c.Type), c.Collation, c.NotNull, c.Generated)
	}
	has, wanted := lists.Map(columns, essence), lists.Map(t.Schema.Columns, essence)
	if at := slices.IndexFunc(wanted, func(column string) bool { return !slices.Contains(has, column) }); at >= 0 && err == nil {
		return "lacks " + wanted[at], nil
	}
	return "", err
}

// checkAlike fails if a table or a vindex has been changed since the comparison.
func (a *arrival) checkAlike(ctx context.Context) error {
	for _, t := range a.family.Members {
		if unlike, err := a.unlike(ctx, t); err != nil {
			return err
		} else if unlike != "" {
			return fmt.Errorf("%s; %w", unlike, binlog.ErrBroken)
		}
	}
	return nil
}

// checkKept fails unless the keyspace is still the job's, with the same shards.
func (a *arrival) checkKept(ctx context.Context) error {
	owner, err := a.keyspace.Owner(ctx)
	if err != nil {
		return err
	}
	shards, err := a.keyspace.Gate.Shards(ctx)
	if to := a.job.Destination; err == nil && (owner != to.Token || !slices.Equal(shards, to.Shards)) {
		return fmt.Errorf("the keyspace has been resharded or emptied; %w", binlog.ErrBroken)
	}
	return err
}
