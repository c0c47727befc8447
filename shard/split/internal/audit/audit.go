// Package audit reads every row of a sharded table, and finds those that the plugin would miss or see twice.
//
// A fault is what is wrong with one row, and a [Problem] sums up the faults of one kind. An audit takes
// no locks and writes nothing, so it can run while the table is in use.
package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
	"github.com/gormshard/gormshard/shard/split/internal/throttle"
)

const (
	maxExamples = 10
	// Shards and lookups are read one after another, so a write in between can look like a fault. A real one stays.
	looks     = 3
	lookPause = 50 * time.Millisecond
)

// A Problem is one kind of fault. Package split documents it.
type Problem struct {
	Kind     string
	Count    int64
	Examples []string
}

// An Audit is run once.
type Audit struct {
	Main     *server.Server
	Layout   *layout.Layout
	Parts    []table.Part
	Workers  int
	Throttle *throttle.Throttle
	// ShowKeys lets the examples quote primary keys. Those that go into an error must not.
	ShowKeys bool

	shape   *table.Shape
	key     int // where the shard key is in a row
	lookups []*table.Lookup

	mu       sync.Mutex
	problems []Problem
}

// A fault is one row's.
type fault struct {
	kind, detail string
	key          table.Row
}

// Run tells done how many rows each chunk had.
func (a *Audit) Run(ctx context.Context, done func(rows int)) ([]Problem, error) {
	l := a.Layout
	t, err := a.Parts[0].Describe(ctx)
	if err != nil {
		return nil, err
	}
	if len(t.Primary) == 0 || t.Column(l.Key) == nil {
		return nil, fmt.Errorf("%s needs a primary key and the column %s", a.Parts[0], l.Key)
	}
	ready := slices.DeleteFunc(slices.Clone(l.Uniques), func(u layout.Unique) bool { return !u.Ready })
	needed := func(c *schema.Column) bool { return l.Places(c.Name) || table.Indexed(ready, c) }
	a.shape, a.key = table.NewShape(t, a.Parts[0].Server).Only(needed).Placed(l.Key)
	if a.lookups, err = table.Lookups(a.Main, l, ready, a.shape, a.key); err != nil {
		return nil, err
	}
	walk := table.Walk{
		Shape: a.shape, Parts: a.Parts, Workers: a.Workers, MaxRows: a.Throttle.ChunkRows(), Wait: a.Throttle.Wait,
		Visit: a.visit, Done: func(_ table.Row, rows int) { done(rows) },
	}
	err = walk.Run(ctx, nil)
	return a.problems, err
}

func (a *Audit) visit(ctx context.Context, reader *table.Reader, r table.Range) (int, error) {
	faults, rows, err := a.inspect(ctx, reader, a.shape.Within(r))
	for look := 1; look < looks && len(faults) > 0 && err == nil; look++ {
		if err = pause.For(ctx, lookPause); err == nil {
			faults, err = a.again(ctx, faults)
		}
	}
	for _, f := range faults {
		a.add(f)
	}
	return rows, err
}

func (a *Audit) again(ctx context.Context, faults []fault) (lasting []fault, err error) {
	keys := map[string]table.Row{}
	for _, f := range faults {
		keys[f.key.Identity()] = f.key
	}
	for batch := range slices.Chunk(slices.Collect(maps.Values(keys)), table.BatchSize) {
		found, _, err := a.inspect(ctx, &table.Reader{Shape: a.shape}, a.shape.Keys(batch))
		if err != nil {
			return nil, err
		}
		lasting = append(lasting, found...)
	}
	return lasting, nil
}

func (a *Audit) inspect(ctx context.Context, reader *table.Reader, filter table.Filter) (faults []fault, count int, err error) {
	var all []table.Row
	holders := map[string]int{}
	for shard, p := range a.Parts {
		rows, err := reader.ByKey(ctx, p, filter)
		if err != nil {
			return nil, 0, err
		}
		for _, row := range rows {
			key := a.shape.Key(row)
			if kind, detail := a.misplaced(row, shard); kind != "" {
				faults = append(faults, fault{kind, fmt.Sprintf("row %s of %s %s", a.name(row), p, detail), key})
			}
			if other, taken := holders[key.Identity()]; taken && a.Layout.ID != "" {
				faults = append(faults, fault{"duplicate ID", fmt.Sprintf("%s is in %s and in %s", a.name(row), a.Parts[other], p), key})
			}
			holders[key.Identity()] = shard
		}
		all = append(all, rows...)
	}
	for _, lookup := range a.lookups {
		unserved, err := lookup.Unserved(ctx, all)
		if err != nil {
			return nil, 0, err
		}
		for _, row := range unserved {
			key := a.shape.Key(row)
			faults = append(faults, fault{"lookup", fmt.Sprintf("the lookup of %s does not lead to row %s", lookup.Index, a.name(row)), key})
		}
	}
	return faults, len(all), nil
}

func (a *Audit) name(row table.Row) string {
	if a.ShowKeys {
		return a.shape.Key(row).String()
	}
	return a.shape.Name(row)
}

func (a *Audit) misplaced(row table.Row, shard int) (kind, detail string) {
	l := a.Layout
	slot, ok := l.KeySlot(row[a.key])
	switch {
	case !ok:
		return "misplaced row", "has no " + l.Key
	case l.Shard(slot) != shard:
		return "misplaced row", "belongs in " + a.Parts[l.Shard(slot)].String()
	case !l.IDsCarrySlot():
		return "", ""
	}
	id, _ := layout.ParseInt(row[a.shape.Index(l.ID)])
	if carried, carries := l.IDSlot(id); carries && carried != slot {
		return "ID with the wrong slot", fmt.Sprintf("is in slot %d, and its ID names slot %d", slot, carried)
	}
	return "", ""
}

func (a *Audit) add(f fault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	at := slices.IndexFunc(a.problems, func(p Problem) bool { return p.Kind == f.kind })
	if at < 0 {
		at, a.problems = len(a.problems), append(a.problems, Problem{Kind: f.kind})
	}
	p := &a.problems[at]
	p.Count++
	if len(p.Examples) < maxExamples {
		p.Examples = append(p.Examples, f.detail)
	}
}
