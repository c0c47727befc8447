package router

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/telemetry"
)

// Plans are cached in two sizes, which bounds their memory without weighing each.
const (
	shortText, shortPlans = 2 << 10, 4096
	longText, longPlans   = 128 << 10, 64
)

type plans struct{ short, long *lru.Cache[planKey, *planned] }

type planKey struct {
	sql string
	env plan.Env
}

// planned is a plan, or the refusal in its place, with all that it was made from.
type planned struct {
	*plan.Plan
	err     error
	version uint64
	tables  []tableUse // the configured tables that it names, sharded or not
	schemas []*knownSchema
}

type tableUse struct {
	*table
	*tableState
}

// superseded reports whether the table has got another layout since it was used.
func (use tableUse) superseded() bool { return use.state.Load().Layout != use.Layout }

func newPlans() plans {
	// New fails only for a size below 1.
	short, _ := lru.New[planKey, *planned](shortPlans)
	long, _ := lru.New[planKey, *planned](longPlans)
	return plans{short, long}
}

// plan returns how to run sql in this session.
func (c *conn) plan(ctx context.Context, sql string) *planned {
	r := c.router
	cache, key, version := r.plans.short, planKey{sql, c.env}, r.schemas.version.Load()
	if len(sql) > shortText {
		cache = r.plans.long
	}
	if len(sql) <= longText {
		if p, ok := cache.Get(key); ok && p.version == version && !slices.ContainsFunc(p.tables, tableUse.superseded) {
			r.Telemetry.Looked(ctx, telemetry.Plans, true)
			return p
		}
	}
	r.Telemetry.Looked(ctx, telemetry.Plans, false)
	p := &planned{version: version}
	if p.Plan, p.err = plan.Build(sql, c.env, planner{c, ctx, p}); p.err == nil && len(sql) <= longText {
		cache.Add(key, p)
	}
	return p
}

// planner answers the questions of plan.Build, and notes what was asked.
type planner struct {
	*conn
	ctx     context.Context
	planned *planned
}

// state gives one plan the same answer each time, whatever is reloaded meanwhile.
func (p planner) state(name string) *tableState {
	t := p.router.tables.find(p.env, name)
	if t == nil {
		return &tableState{}
	}
	at := slices.IndexFunc(p.planned.tables, func(use tableUse) bool { return use.table == t })
	if at < 0 {
		at, p.planned.tables = len(p.planned.tables), append(p.planned.tables, tableUse{t, t.state.Load()})
	}
	return p.planned.tables[at].tableState
}

// Sharded is also true of a table whose entry cannot be understood, so that Describe refuses it.
func (p planner) Sharded(name string) bool {
	state := p.state(name)
	return state.Layout != nil || state.Err != nil
}

func (p planner) Describe(database, name string) (*schema.Table, error) {
	key := schemaKey{cmp.Or(database, p.env.Current), name}
	var l *layout.Layout
	if p.env.AtHome(database) {
		state := p.state(name)
		switch l = state.Layout; {
		case state.problem != nil:
			return nil, state.problem
		case state.State == catalog.Creating:
			return nil, fmt.Errorf("shard: table %s: %w: its shards are not all created; run AutoMigrate", name, errUnfinished)
		case state.State == catalog.Dropping:
			return nil, fmt.Errorf("shard: table %s: %w: it is partly dropped; run DropTable again", name, errUnfinished)
		case l != nil:
			key = schemaKey{p.env.Home, l.Table}
		}
	}
	at := slices.IndexFunc(p.planned.schemas, func(s *knownSchema) bool { return s.key == key })
	if at < 0 {
		s, err := p.schemaOf(p.ctx, key, l)
		if err != nil {
			return nil, err
		}
		at, p.planned.schemas = len(p.planned.schemas), append(p.planned.schemas, s)
	}
	return p.planned.schemas[at].table, nil
}

// ids returns the sequence of the table that the plan writes.
func (p *planned) ids() *sequence {
	for _, use := range p.tables {
		if use.Layout == p.Target.Layout {
			return use.ids
		}
	}
	return nil
}
