package keyspace

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/vtgate"
)

// LoadOnReplica is Load for a Gate that leads to replicas. They share the VSchema with their primaries, but may
// not have all of a new lookup's entries yet. It leaves out each table that has such a lookup in some shard.
func (k *Keyspace) LoadOnReplica(ctx context.Context) (map[string]catalog.Entry, error) {
	entries, err := k.Load(ctx)
	hasLookups := func(e catalog.Entry) bool { return e.Layout != nil && len(e.Layout.Vitess.Lookups) > 0 }
	if err != nil || !slices.ContainsFunc(slices.Collect(maps.Values(entries)), hasLookups) {
		return entries, err
	}
	// A lookup that a shard lacks altogether needs no check, as the read then fails.
	filling, err := sqlrows.Strings(vtgate.AtShards(ctx, "-"), k.Gate.DB(),
		"SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name LIKE '"+ours+"%' AND table_comment = '"+unfilled+"'")
	if err != nil {
		return nil, fmt.Errorf("shard: ask the replicas about their lookups: %w", err)
	}
	entries = maps.Clone(entries)
	maps.DeleteFunc(entries, func(_ string, e catalog.Entry) bool {
		return hasLookups(e) && slices.ContainsFunc(e.Layout.Vitess.Lookups, func(l layout.Lookup) bool {
			return slices.ContainsFunc(filling, func(table string) bool { return strings.EqualFold(table, l.Table) })
		})
	})
	return entries, nil
}
