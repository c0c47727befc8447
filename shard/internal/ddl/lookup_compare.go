package ddl

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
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
func Compare(ctx context.Context, servers *cluster.Cluster, l *layout.Layout, shards ...int) ([]Difference, error) {
	tables, err := readTables(ctx, servers, l, shards)
	if err != nil {
		return nil, err
	}
	return tables.differences(l), nil
}

// physicalTables has the unique indexes of a layout's lookups, and of those of some shards that exist.
type physicalTables struct {
	shards    []string
	indexes   map[string][]lookup.Index
	notInnoDB []string // of the lookups
}

func (p physicalTables) differences(l *layout.Layout) (found []Difference) {
	add := func(kind Kind, index, problem string, args ...any) {
		found = append(found, Difference{kind, index, fmt.Sprintf(problem, args...)})
	}
	const uneven = "the unique index %s is not the same on %s and on %s; finish the migration that changed it, or make it the same on every shard, %s"
	var served []lookup.Index
	for _, u := range l.Uniques {
		keys := p.indexes[u.Table]
		if len(keys) != 1 || slices.ContainsFunc(p.notInnoDB, func(name string) bool { return strings.EqualFold(name, u.Table) }) {
			add(Stale, u.Index, "the lookup %s of the unique index %s is missing, has other keys or is not InnoDB; %s, which builds it again; or run %s",
				u.Table, u.Index, p.advice(u.Index), advice.Command("verify", l.Table, "--repair"))
			continue
		}
		served = append(served, keys[0])
		switch with, without := p.holders(keys[0]); {
		case with != "" && without != "":
			add(Stale, u.Index, uneven, u.Index, with, without, p.advice(u.Index))
		case without != "":
			add(Stale, u.Index, "the unique index %s was dropped or changed on the shards, and its lookup was not; %s, which has the lookups follow", u.Index, p.advice(u.Index))
		case !u.Ready:
			add(Unfilled, u.Index, "a migration has left the lookup of the unique index %s unfinished; run it again, or %s; or run %s",
				u.Index, p.advice(u.Index), advice.Command("verify", l.Table, "--repair"))
		}
	}
	for _, shard := range p.shards {
		for _, x := range p.indexes[shard] {
			reported := slices.ContainsFunc(found, func(d Difference) bool { return d.Index == x.Name })
			if reported || !x.NeedsLookup(l) || slices.ContainsFunc(served, x.Like) {
				continue
			}
			const unserved = "the unique index %s has no lookup, so it holds only within each shard; "
			with, without := p.holders(x)
			switch obstacle := x.Obstacle(lookup.HasIndex(p.indexes[shard], schema.PrimaryKey)); {
			case without != "":
				add(Unserved, x.Name, uneven, x.Name, with, without, p.advice(x.Name))
			case obstacle != "":
				add(Unserved, x.Name, unserved+"none can be built, as %s; add %s to the index, or set Table.UniquePerShard", x.Name, obstacle, l.Key)
			default:
				add(Unserved, x.Name, unserved+"%s, which builds one; or set Table.UniquePerShard", x.Name, p.advice(x.Name))
			}
		}
	}
	return found
}

// holders returns a shard that has an index like x, and one that has none.
func (p physicalTables) holders(x lookup.Index) (with, without string) {
	for _, shard := range p.shards {
		if slices.ContainsFunc(p.indexes[shard], x.Like) {
			with = shard
		} else {
			without = shard
		}
	}
	return with, without
}

// advice says how to migrate and keep the shards' index of that name, if they have one.
// GORM drops a unique index on a column whose field does not declare it.
func (p physicalTables) advice(index string) string {
	for _, shard := range p.shards {
		for _, x := range p.indexes[shard] {
			if x.Name == index && x.Obstacle(true) == "" {
				return "make the model match the shards, or GORM may drop or change the index (if its gorm tags lack the index, add " +
					modelTags(x) + "), then run AutoMigrate"
			}
		}
	}
	return "make the model match the shards, then run AutoMigrate"
}

func modelTags(x lookup.Index) string {
	tags := make([]string, len(x.Parts))
	for i, p := range x.Parts {
		tag := "uniqueIndex:" + x.Name
		if len(x.Parts) > 1 {
			tag += fmt.Sprintf(",priority:%d", i+1)
		}
		if p.Prefix > 0 {
			tag += fmt.Sprintf(",length:%d", p.Prefix)
		}
		tags[i] = "`" + tag + "` on " + p.Column
	}
	return strings.Join(tags, " and ")
}

func readTables(ctx context.Context, servers *cluster.Cluster, l *layout.Layout, shards []int) (physicalTables, error) {
	tables := physicalTables{indexes: map[string][]lookup.Index{}}
	onServer := map[string][]string{}
	for shard := range l.Shards {
		if shards == nil || slices.Contains(shards, shard) {
			tables.shards = append(tables.shards, l.Name(shard))
			onServer[l.Server(shard)] = append(onServer[l.Server(shard)], l.Name(shard))
		}
	}
	var lookups []string
	for _, u := range l.Uniques {
		lookups = append(lookups, u.Table)
		onServer[layout.MainServer] = append(onServer[layout.MainServer], u.Table)
	}
	for name, names := range onServer {
		server := servers.Server(name)
		query := sqlrows.Query(ctx, server)
		described, err := schema.ReadAll(query, names...)
		if err == nil && name == layout.MainServer {
			tables.notInnoDB, err = schema.NotInnoDB(query, lookups...)
		}
		if err != nil {
			return tables, server.Failed(err)
		}
		for table, t := range described {
			tables.indexes[table] = lookup.IndexesOf(t)
		}
	}
	tables.shards = slices.DeleteFunc(tables.shards, func(name string) bool {
		_, exists := tables.indexes[name]
		return !exists
	})
	return tables, nil
}
