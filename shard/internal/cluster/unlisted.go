package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// ErrUnlisted reports a shard beyond the count that the catalog gives.
var ErrUnlisted = errors.New("its entry in the catalog lists too few shards")

// RequireListed returns ErrUnlisted if tables after the last shard of l hold rows of the logical table.
// A name proves nothing, as anyone may call a table users_2. So its first keys must also be those
// that a layout with all these tables would put there. Nearly always this takes one query.
func (c *Cluster) RequireListed(ctx context.Context, l *layout.Layout) error {
	wider := *l
	var samples [][]string
	for ; wider.Shards < l.Slots; wider.Shards++ {
		keys, exists, err := c.firstKeys(ctx, l, wider.Shards)
		if err != nil {
			return err
		} else if !exists {
			break
		}
		samples = append(samples, keys)
	}
	for i, keys := range samples {
		shard := l.Shards + i
		foreign := func(key string) bool {
			slot, ok := l.KeySlot(key)
			return !ok || wider.Shard(slot) != shard
		}
		if len(keys) > 0 && !slices.ContainsFunc(keys, foreign) {
			return fmt.Errorf("shard: table %s: %w: %d, while %s on server %s holds rows as one of %d would; "+
				"restore the entry from a backup, or rename that table if it is no shard", l.Table, ErrUnlisted, l.Shards, l.Name(shard), l.Server(shard), wider.Shards)
		}
	}
	return nil
}

// firstKeys reads a few keys from the table that l would give a shard.
func (c *Cluster) firstKeys(ctx context.Context, l *layout.Layout, shard int) (keys []string, exists bool, err error) {
	server := c.Server(l.Server(shard))
	if server == nil {
		return nil, false, nil
	}
	key := sqltext.Quote(l.Key)
	db, err := server.DB()
	if err == nil {
		keys, err = sqlrows.Strings(ctx, db, "SELECT IF(CHARSET("+key+") = 'binary', CONVERT("+key+" USING binary), CONVERT(CONVERT("+key+" USING utf8mb4) USING binary)) FROM "+
			sqltext.Quote(l.Name(shard))+" WHERE "+key+" IS NOT NULL LIMIT 32")
	}
	// The table is not there or is another's, or its server is one that l does not need.
	const brokenView = 1356
	if fault.Is(err, fault.NoSuchTable, fault.UnknownColumn, fault.TableDenied, fault.ColumnDenied, brokenView) ||
		err != nil && !slices.Contains(l.Servers(), server.Name) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, fmt.Errorf("shard: table %s: cannot tell whether %s is a shard of it: %w", l.Table, l.Name(shard), server.Failed(err))
	}
	return keys, true, nil
}
