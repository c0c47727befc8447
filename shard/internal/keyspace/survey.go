package keyspace

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/vtgate"
)

// survey compares the VSchema with what a definition wants. It changes nothing.
func survey(ctx context.Context, k *Keyspace, definition, current *schema.Table) (_ *reconciliation, err error) {
	name, config := definition.Name, k.configured(definition.Name)
	r := &reconciliation{keyspace: k, current: current, ahead: definition != current}
	if k.Gate.Keyspace.Unsharded {
		return r, nil
	}
	if r.stored, err = vschema.Read(ctx, k.Gate.DB(), name); err != nil {
		return nil, err
	}
	if config == nil && len(r.stored) > 0 && !vschema.Pinned(r.stored) {
		return nil, fmt.Errorf("shard: table %s: it is sharded in this keyspace, but not in this program; add its model to Config.Tables", name)
	}
	if slots := slotsOf(r.stored); slots > 0 {
		own, l := *config, *config.Wanted
		l.Slots, own.Wanted, config = slots, &l, &own
	}
	if r.placement, err = placementOf(definition, config); err != nil {
		return nil, err
	}
	if err := r.surveyPrimary(ctx); err != nil {
		return nil, err
	}
	serving := map[string]bool{}
	for _, w := range r.lookups {
		b, err := r.surveyLookup(ctx, w)
		if err != nil {
			return nil, err
		}
		if b.vindex != nil {
			serving[b.vindex.Name] = true
		}
		if b.vindex == nil || !b.filled || w.routes && !routes(*b.vindex) && isOurs(*b.vindex) {
			r.builds = append(r.builds, b)
		}
	}
	for _, v := range r.stored {
		if v.Owner == name && isOurs(v) && !serving[v.Name] {
			r.obsolete = append(r.obsolete, v)
		}
	}
	return r, nil
}

func isOurs(v vschema.Vindex) bool { return strings.HasPrefix(v.Name, ours) }

// surveyPrimary refuses to place a table anew once it has rows. Only rows that are all in the first shard can be pinned.
func (r *reconciliation) surveyPrimary(ctx context.Context) error {
	name, pins := r.table.Name, r.primary.Type == "null"
	if len(r.stored) > 0 {
		contradiction := checkPrimary(name, r.stored[0], r.primary)
		if contradiction == nil && r.table.Column(r.stored[0].Columns[0]) != nil || contradiction != nil && !vschema.Pinned(r.stored) {
			return contradiction
		}
	}
	r.replacesPrimary = true
	shards, err := r.keyspace.Gate.Shards(ctx)
	for i, shard := range shards {
		if r.current == nil || pins && i == 0 {
			continue
		}
		rows, err := sqlrows.Strings(vtgate.AtShard(ctx, shard), r.keyspace.Gate.DB(), "SELECT 1 FROM "+sqltext.Quote(name)+" LIMIT 1")
		if err != nil {
			return err
		} else if len(rows) > 0 {
			return fault.New(fault.ErrUnsupported, "table %s: it has rows that were not placed by %s on %s, as the configuration needs; "+
				"copy them to a table that has had that vindex from the start", name, r.primary.Type, r.primary.Columns[0])
		}
	}
	return err
}

// surveyLookup looks for a vindex that serves, whatever its name. One whose table has other types or another key does not.
func (r *reconciliation) surveyLookup(ctx context.Context, w wantedLookup) (b build, err error) {
	k := r.keyspace
	b.wanted = w
	ctx = vtgate.AtFirstShard(ctx)
	for _, v := range slices.Backward(r.stored) { // of two for one lookup, the later one routes
		if !w.servedBy(v, r.table.Name) {
			continue
		}
		if strings.Contains(v.Params["table"], ".") && !isOurs(v) { // its owner has put it in some keyspace, and vouches for it
			return build{w, &v, true, true}, nil
		}
		t, err := k.describe(ctx, v.Params["table"])
		switch {
		case err != nil:
			return b, err
		case t == nil && isOurs(v):
			b.wanted.table, b.vindex = v.Params["table"], &v
			return b, nil
		case t != nil && hasKeyLike(t, v, w.index):
			definition, err := schema.ReadDefinition(sqlrows.Query(ctx, k.Gate.DB()), sqltext.Quote(t.Name))
			b.wanted.table, b.vindex, b.exists, b.filled = t.Name, &v, true, !strings.Contains(definition, unfilled)
			return b, err
		}
	}
	return b, nil
}

// hasKeyLike reports whether a lookup's table keeps its columns unique, and compares and holds them as the index does.
func hasKeyLike(t *schema.Table, v vschema.Vindex, x lookup.Index) bool {
	from := strings.Split(strings.ReplaceAll(v.Params["from"], " ", ""), ",")
	x.Parts = slices.Clone(x.Parts)
	for i := range min(len(from), len(x.Parts)) {
		x.Parts[i].Column = from[i]
	}
	return slices.ContainsFunc(lookup.IndexesOf(t), x.Like)
}
