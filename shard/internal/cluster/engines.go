package cluster

import (
	"context"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// WrongEngines describes each shard of l that is not InnoDB, with the remedy.
func (c *Cluster) WrongEngines(ctx context.Context, l *layout.Layout) (problems []string, err error) {
	onServer := map[string][]string{}
	for shard := range l.Shards {
		onServer[l.Server(shard)] = append(onServer[l.Server(shard)], l.Name(shard))
	}
	for _, name := range l.Servers() {
		server := c.Server(name)
		db, err := server.DB()
		if err != nil {
			return nil, err
		}
		tables, err := catalog.NotInnoDB(ctx, db, onServer[name]...)
		if err != nil {
			return nil, server.Failed(err)
		}
		for _, table := range tables {
			problems = append(problems, fmt.Sprintf("%s is not InnoDB, so a failed statement can leave part of its writes; "+
				"on server %s, run \"ALTER TABLE %s ENGINE=InnoDB\"", table, name, sqltext.Quote(table)))
		}
	}
	return problems, nil
}
