package ddl

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/catalog"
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
	const uneven = "the unique index %s is not the same on %s and on %s; finish the migration that changed it, or make it the same on every shard, %s"
	// migrate advises the migration that keeps the shards' index of a name, if they have one.
	migrate := func(name string) string {
		for _, shard := range tables.shards {
			for _, x := range tables.indexes[shard] {
				if x.name() == name && problemOf(x, true) == "" {
					return x.migrateAdvice()
				}
			}
		}
		return "make the model match the shards, then run AutoMigrate"
	}

	var known []index
	for _, u := range l.Uniques {
		keys := tables.indexes[u.Table]
		if len(keys) != 1 || slices.ContainsFunc(tables.notInnoDB, func(name string) bool { return strings.EqualFold(name, u.Table) }) {
			add(Stale, u.Index, "the lookup %s of the unique index %s is missing, has other keys or is not InnoDB; %s, which builds it again", u.Table, u.Index, migrate(u.Index))
			continue
		}
		known = append(known, keys[0])
		switch with, without := holders(keys[0]); {
		case with != "" && without != "":
			add(Stale, u.Index, uneven, u.Index, with, without, migrate(u.Index))
		case without != "":
			add(Stale, u.Index, "the unique index %s was dropped or changed on the shards, and its lookup was not; %s, which has the lookups follow", u.Index, migrate(u.Index))
		case !u.Ready:
			add(Unfilled, u.Index, "a migration has left the lookup of the unique index %s unfinished; %s", u.Index, migrate(u.Index))
		}
	}
	for _, shard := range tables.shards {
		for _, x := range tables.indexes[shard] {
			reported := slices.ContainsFunc(found, func(d Difference) bool { return d.Index == x.name() })
			if reported || !x.needsLookup(l) || slices.ContainsFunc(known, x.like) {
				continue
			}
			const unserved = "the unique index %s has no lookup, so it holds only within each shard; "
			with, without := holders(x)
			switch problem := problemOf(x, hasPrimary(tables.indexes[shard])); {
			case without != "":
				add(Unserved, x.name(), uneven, x.name(), with, without, migrate(x.name()))
			case problem != "":
				add(Unserved, x.name(), unserved+"none can be built, as %s; add %s to the index, or set Table.UniquePerShard", x.name(), problem, l.Key)
			default:
				add(Unserved, x.name(), unserved+"%s, which builds one; or set Table.UniquePerShard", x.name(), migrate(x.name()))
			}
		}
	}
	return found, nil
}

// physicalTables has the unique indexes of a layout's lookups, and of those of some shards that exist.
type physicalTables struct {
	shards    []string
	indexes   map[string][]index
	notInnoDB []string // of the lookups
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
	var lookups []string
	for _, u := range l.Uniques {
		lookups = append(lookups, u.Table)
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
		if err == nil && name == layout.MainServer {
			tables.notInnoDB, err = catalog.NotInnoDB(ctx, db, lookups...)
		}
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
