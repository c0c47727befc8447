package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/engine"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/session"
	"github.com/gormshard/gormshard/shard/internal/telemetry"
)

// Plans are cached in two sizes, which bounds their memory without weighing each.
const (
	shortText, shortPlans = 2 << 10, 4096
	longText, longPlans   = 128 << 10, 64
)

type planKey struct {
	sql string
	env plan.Env
}

// planned is a plan, or the refusal in its place, with all that it was made from.
type planned struct {
	plan    *plan.Plan
	err     error
	version uint64          // of the schemas
	tables  []*catalog.View // the configured tables that it names, sharded or not
	schemas []*cachedSchema
	written []*catalog.View // those of the tables that are sharded, and that it writes
	memory  *engine.Memory
	ids     *engine.Sequence // of the plan's Target; it may be nil
}

// writesValues reports whether the statement can give a sharded table values that it did not have.
func (p *planned) writesValues(table *catalog.View) bool {
	return slices.Contains(p.written, table) && (p.plan.Kind == plan.Insert || p.plan.Updates())
}

// moved tells whether one of the tables has another layout or state by now, and names one that is in a cut-over.
func (p *planned) moved() (changed bool, moving string) {
	for _, table := range p.tables {
		now := table.Current()
		if now.State == catalog.Moving {
			moving = table.Name
		}
		changed = changed || now.Layout != table.Layout || now.State != catalog.Moving && now.State != table.State
	}
	return changed, moving
}

// lostPeriods reports whether one of the tables is placed by time, and has fewer shards by now.
func (p *planned) lostPeriods() bool {
	return slices.ContainsFunc(p.tables, func(table *catalog.View) bool {
		was, now := table.Layout, table.Current().Layout
		return was != nil && now != nil && was.ByTime() && now.Shards < was.Shards
	})
}

// plan returns how to run a text. If that is not cached, it reads the tables' columns through the session.
func (r *Router) plan(ctx context.Context, s *session.Session, key planKey) *planned {
	cache, version := r.shortPlans, r.schemas.version.Load()
	if len(key.sql) > shortText {
		cache = r.longPlans
	}
	p, cached := cache.Get(key)
	cached = cached && p.version == version && !slices.ContainsFunc(p.tables, (*catalog.View).Superseded)
	r.Config.Telemetry.Looked(ctx, telemetry.Plans, cached)
	if cached {
		return p
	}
	p = &planned{version: version}
	if p.plan, p.err = plan.Build(key.sql, key.env, planSource{ctx, r, s, key.env, p}); p.err != nil {
		return p
	}
	p.memory = engine.NewMemory(p.plan)
	for _, table := range p.tables {
		if table.Layout == nil || !p.plan.Writes(table.Layout) {
			continue
		}
		p.written = append(p.written, table)
		if p.plan.Target != nil && table.Layout == p.plan.Target.Layout {
			p.ids = r.sequence(table)
		}
	}
	if len(key.sql) <= longText {
		cache.Add(key, p)
	}
	return p
}

// A planSource answers the questions of one plan.Build, and notes what was asked.
type planSource struct {
	ctx     context.Context
	router  *Router
	session *session.Session
	env     plan.Env
	planned *planned
}

// view gives one plan the same answer each time, whatever is reloaded meanwhile.
func (p planSource) view(name string) *catalog.View {
	table := p.router.catalog.Find(name, p.env.FoldCase)
	if table == nil {
		return &catalog.View{}
	}
	if at := slices.IndexFunc(p.planned.tables, func(known *catalog.View) bool { return known.Name == table.Name }); at >= 0 {
		return p.planned.tables[at]
	}
	p.planned.tables = append(p.planned.tables, table)
	return table
}

// Sharded is also true of a table whose entry cannot be understood, so that Describe refuses it.
func (p planSource) Sharded(name string) bool {
	table := p.view(name)
	return table.Layout != nil || table.Err != nil
}

// Zone is read once for each zone that a session has.
func (p planSource) Zone() (layout.Zone, error) {
	zone, known := p.router.zones.Get(p.env.TimeZone)
	if known {
		return zone, nil
	}
	zone, err := p.session.Zone(p.ctx)
	if err == nil {
		p.router.zones.Add(p.env.TimeZone, zone)
	}
	return zone, err
}

var errUnfinished = errors.New("a migration is unfinished")

func (p planSource) Describe(database, name string) (*schema.Table, error) {
	key, table := schemaKey{cmp.Or(database, p.env.Current), name}, &catalog.View{}
	if p.env.AtHome(database) {
		table = p.view(name)
	}
	switch {
	case table.Problem != nil:
		return nil, table.Problem
	case table.State == catalog.Creating:
		return nil, fmt.Errorf("shard: table %s: %w: its shards are not all created; run AutoMigrate or its CREATE TABLE again", name, errUnfinished)
	case table.State == catalog.Dropping:
		return nil, fmt.Errorf("shard: table %s: %w: it is partly dropped; run DropTable or DROP TABLE again", name, errUnfinished)
	case table.Layout != nil:
		key = schemaKey{p.env.Home, table.Layout.Table}
	}
	if at := slices.IndexFunc(p.planned.schemas, func(s *cachedSchema) bool { return s.key == key }); at >= 0 {
		return p.planned.schemas[at].table, nil
	}
	s, err := p.router.schemas.get(p.ctx, p.session.Table, key, table.Layout)
	if err != nil {
		return nil, err
	}
	p.planned.schemas = append(p.planned.schemas, s)
	return s.table, nil
}
