package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Group is the shards of a layout that one server holds.
type Group struct {
	Server *Server
	Shards []int
	Tables []string // the names of the Shards
}

// ByServer groups the shards of l by server, in the order of l.Servers. The cluster must have every one: see Require.
func (c *Cluster) ByServer(l *layout.Layout) (groups []Group) {
	for _, name := range l.Servers() {
		group := Group{Server: c.Server(name)}
		for shard := range l.Shards {
			if l.Server(shard) == name {
				group.Shards = append(group.Shards, shard)
				group.Tables = append(group.Tables, l.Name(shard))
			}
		}
		groups = append(groups, group)
	}
	return groups
}

// MissingShards reports shards that the catalog lists and their servers lack.
type MissingShards struct {
	Layout *layout.Layout
	Shards []int
}

func (m *MissingShards) Error() string {
	l, first := m.Layout, m.Shards[0]
	others := ""
	if len(m.Shards) > 1 {
		others = fmt.Sprintf(", and so are %d more", len(m.Shards)-1)
	}
	empty := "create it empty, with the definition of the other shards"
	for shard := range l.Shards {
		if l.Server(shard) == l.Server(first) && !slices.Contains(m.Shards, shard) {
			empty = fmt.Sprintf("run \"CREATE TABLE %s LIKE %s\" there and then AutoMigrate", sqltext.Quote(l.Name(first)), sqltext.Quote(l.Name(shard)))
			break
		}
	}
	return fmt.Sprintf("shard: table %s: its shard %s is missing from server %s%s; restore it from a backup of the same time as the catalog. "+
		"To give up its rows, %s; to give up the table, call DropTable", l.Table, l.Name(first), l.Server(first), others, empty)
}

// RequireShards is like VerifyServers, and returns a *MissingShards unless every shard of l exists.
func (c *Cluster) RequireShards(ctx context.Context, l *layout.Layout) error {
	if err := c.VerifyServers(ctx, l); err != nil {
		return err
	}
	var missing []int
	for _, group := range c.ByServer(l) {
		db, err := group.Server.DB()
		if err != nil {
			return err
		}
		exists, err := schema.ReadNames(sqlrows.Query(ctx, db))
		if err != nil {
			return group.Server.Failed(err)
		}
		for _, shard := range group.Shards {
			if !exists(l.Name(shard)) {
				missing = append(missing, shard)
			}
		}
	}
	if missing == nil {
		return nil
	}
	return &MissingShards{l, missing}
}

// WrongEngines describes each shard of l that is not InnoDB, with the remedy.
func (c *Cluster) WrongEngines(ctx context.Context, l *layout.Layout) (problems []string, err error) {
	for _, group := range c.ByServer(l) {
		db, err := group.Server.DB()
		if err != nil {
			return nil, err
		}
		tables, err := catalog.NotInnoDB(ctx, db, group.Tables...)
		if err != nil {
			return nil, group.Server.Failed(err)
		}
		for _, table := range tables {
			problems = append(problems, fmt.Sprintf("%s is not InnoDB, so a failed statement can leave part of its writes; "+
				"on server %s, run \"ALTER TABLE %s ENGINE=InnoDB\"", table, group.Server.Name, sqltext.Quote(table)))
		}
	}
	return problems, nil
}
