package lookup

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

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
	if shards == nil {
		for shard := range l.Shards {
			shards = append(shards, shard)
		}
	}
	indexes := make([][]index, len(shards))
	for i, shard := range shards {
		if indexes[i], err = indexesOn(ctx, servers.Server(l.Server(shard)), l.Name(shard)); err != nil {
			return nil, err
		}
	}
	// holders returns a shard that has an index like x, and one that exists and has none.
	holders := func(x index) (with, without string, err error) {
		for i, shard := range shards {
			if slices.ContainsFunc(indexes[i], x.like) {
				with = l.Name(shard)
			} else if without == "" {
				without, err = existing(ctx, servers.Server(l.Server(shard)), l.Name(shard))
			}
			if err != nil {
				break
			}
		}
		return with, without, err
	}
	add := func(kind Kind, index, problem string, args ...any) {
		found = append(found, Difference{kind, index, fmt.Sprintf(problem, args...)})
	}
	const uneven = "the unique index %s is not the same on %s and on %s; finish the migration that changed it, " +
		"or make it the same on every shard, and run AutoMigrate"

	var known []index
	for _, u := range l.Uniques {
		keys, err := indexesOn(ctx, servers.Main(), u.Table)
		if err != nil {
			return nil, err
		}
		if len(keys) != 1 {
			add(Stale, u.Index, "the lookup %s of the unique index %s is missing or has other keys; run AutoMigrate, which builds it again", u.Table, u.Index)
			continue
		}
		known = append(known, keys[0])
		switch with, without, err := holders(keys[0]); {
		case err != nil:
			return nil, err
		case with != "" && without != "":
			add(Stale, u.Index, uneven, u.Index, with, without)
		case without != "":
			add(Stale, u.Index, "the unique index %s was dropped or changed on the shards, and its lookup was not; run AutoMigrate, which has the lookups follow", u.Index)
		case !u.Ready:
			add(Unfilled, u.Index, "a migration has left the lookup of the unique index %s unfinished; run AutoMigrate", u.Index)
		}
	}
	for _, x := range slices.Concat(indexes...) {
		reported := slices.ContainsFunc(found, func(d Difference) bool { return d.Index == x.name() })
		if reported || !x.needsLookup(l) || slices.ContainsFunc(known, x.like) {
			continue
		}
		switch with, without, err := holders(x); {
		case err != nil:
			return nil, err
		case without != "":
			add(Unserved, x.name(), uneven, x.name(), with, without)
		default:
			add(Unserved, x.name(), "the unique index %s has no lookup, so it holds only within each shard; "+
				"run AutoMigrate, which builds one, or set Table.UniquePerShard", x.name())
		}
	}
	return found, nil
}

func indexesOn(ctx context.Context, server *cluster.Server, table string) ([]index, error) {
	db, err := server.DB()
	if err != nil {
		return nil, err
	}
	indexes, err := uniqueIndexes(ctx, db, table)
	return indexes, server.Failed(err)
}

// existing returns the table's name if it exists.
func existing(ctx context.Context, server *cluster.Server, table string) (string, error) {
	exists, err := server.HasTable(ctx, table)
	if !exists {
		return "", err
	}
	return table, nil
}

// like reports whether two indexes find the same values equal and can hold the same
// values. Their names do not matter.
func (x index) like(other index) bool {
	return slices.EqualFunc(x, other, func(a, b part) bool {
		return strings.EqualFold(a.column.String, b.column.String) && a.prefix == b.prefix && a.domain() == b.domain()
	})
}

var (
	// Servers of different versions spell one type in different ways.
	displayWidth = regexp.MustCompile(`^((?:tiny|small|medium|big)?int|year)\(\d+\)`)
	storageNote  = regexp.MustCompile(` ?/\*[^*]*\*/$`)
)

// domain describes the values of a column.
func (p part) domain() string {
	columnType := storageNote.ReplaceAllString(displayWidth.ReplaceAllString(p.columnType.String, "$1"), "")
	return columnType + " " + strings.Replace(p.collation.String, "utf8_", "utf8mb3_", 1)
}
