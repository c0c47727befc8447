package lookup

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// A Difference is one way in which a table's lookups do not match its shards' unique indexes.
type Difference struct {
	Kind  Kind
	Index string
	// Problem gives the cause and the remedy. It does not name the logical table.
	Problem string
}

// Kind is a kind of Difference.
type Kind int

// The kinds.
const (
	// Unserved is an index without a lookup. That is as intended under Table.UniquePerShard,
	// which the catalog does not record.
	Unserved Kind = iota
	// Stale is a lookup that is gone, or that matches no index of a shard.
	Stale
	// Unfilled is a lookup that a migration has not finished.
	Unfilled
)

// Compare finds where the lookups that l lists differ from the unique indexes of some
// shards, or of all if none is given. It passes over a shard that does not exist. While
// a migration runs they do differ, so check catalog.Locked before you report the result.
func Compare(ctx context.Context, servers *cluster.Cluster, l *layout.Layout, shards ...int) (found []Difference, err error) {
	tables, err := readTables(ctx, servers, l, shards)
	if err != nil {
		return nil, err
	}
	// holders returns a shard that has an index like x, and one that has none.
	holders := func(x index) (with, without string) {
		for _, shard := range tables.shards {
			if slices.ContainsFunc(tables.indexes[shard], x.like) {
				with = shard
			} else {
				without = shard
			}
		}
		return with, without
	}
	add := func(kind Kind, index, problem string, args ...any) {
		found = append(found, Difference{kind, index, fmt.Sprintf(problem, args...)})
	}
	const uneven = "the unique index %s is not the same on %s and on %s; finish the migration that changed it, " +
		"or make it the same on every shard, and run AutoMigrate"

	var known []index
	for _, u := range l.Uniques {
		keys := tables.indexes[u.Table]
		if len(keys) != 1 {
			add(Stale, u.Index, "the lookup %s of the unique index %s is missing or has other keys; run AutoMigrate, which builds it again", u.Table, u.Index)
			continue
		}
		known = append(known, keys[0])
		switch with, without := holders(keys[0]); {
		case with != "" && without != "":
			add(Stale, u.Index, uneven, u.Index, with, without)
		case without != "":
			add(Stale, u.Index, "the unique index %s was dropped or changed on the shards, and its lookup was not; run AutoMigrate, which has the lookups follow", u.Index)
		case !u.Ready:
			add(Unfilled, u.Index, "a migration has left the lookup of the unique index %s unfinished; run AutoMigrate", u.Index)
		}
	}
	for _, shard := range tables.shards {
		for _, x := range tables.indexes[shard] {
			reported := slices.ContainsFunc(found, func(d Difference) bool { return d.Index == x.name() })
			if reported || !x.needsLookup(l) || slices.ContainsFunc(known, x.like) {
				continue
			}
			if with, without := holders(x); without != "" {
				add(Unserved, x.name(), uneven, x.name(), with, without)
			} else {
				add(Unserved, x.name(), "the unique index %s has no lookup, so it holds only within each shard; "+
					"run AutoMigrate, which builds one, or set Table.UniquePerShard", x.name())
			}
		}
	}
	return found, nil
}

// physicalTables has the unique indexes of a layout's lookups, and of those of some shards that exist.
type physicalTables struct {
	shards  []string
	indexes map[string][]index
}

func readTables(ctx context.Context, servers *cluster.Cluster, l *layout.Layout, shards []int) (physicalTables, error) {
	var asked []string
	onServer := map[string][]string{}
	for shard := range l.Shards {
		if shards == nil || slices.Contains(shards, shard) {
			asked = append(asked, l.Name(shard))
			onServer[l.Server(shard)] = append(onServer[l.Server(shard)], l.Name(shard))
		}
	}
	for _, u := range l.Uniques {
		onServer[layout.MainServer] = append(onServer[layout.MainServer], u.Table)
	}
	tables := physicalTables{indexes: map[string][]index{}}
	for name, names := range onServer {
		server := servers.Server(name)
		db, err := server.DB()
		if err != nil {
			return tables, err
		}
		indexes, err := readIndexes(ctx, db, names)
		if err != nil {
			return tables, server.Failed(err)
		}
		maps.Copy(tables.indexes, indexes)
	}
	for _, name := range asked {
		if _, exists := tables.indexes[name]; exists {
			tables.shards = append(tables.shards, name)
		}
	}
	return tables, nil
}
