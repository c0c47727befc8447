package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// tables returns a test of whether the server's database had a table when it was called.
func (s *Server) tables(ctx context.Context) (has func(table string) bool, err error) {
	db, err := s.DB()
	if err != nil {
		return nil, err
	}
	var name string
	var foldCase bool
	names := map[string]bool{}
	stored := func(table string) string {
		if foldCase {
			return strings.ToLower(table)
		}
		return table
	}
	err = sqlrows.Each(ctx, db, "SELECT table_name, @@lower_case_table_names <> 0 FROM information_schema.tables WHERE table_schema = DATABASE()",
		nil, []any{&name, &foldCase}, func() { names[stored(name)] = true })
	return func(table string) bool { return names[stored(table)] }, s.Failed(err)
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

// VerifyServers checks the identity of each further server that holds shards of l.
func (c *Cluster) VerifyServers(ctx context.Context, l *layout.Layout) error {
	for _, name := range l.Servers() {
		if name == layout.MainServer {
			continue
		}
		if _, err := c.Verify(ctx, c.Server(name)); err != nil {
			return fmt.Errorf("shard: table %s: %w", l.Table, err)
		}
	}
	return nil
}

// RequireShards is like VerifyServers, and returns a *MissingShards unless every shard of l exists.
func (c *Cluster) RequireShards(ctx context.Context, l *layout.Layout) error {
	if err := c.VerifyServers(ctx, l); err != nil {
		return err
	}
	var missing []int
	for _, name := range l.Servers() {
		has, err := c.Server(name).tables(ctx)
		if err != nil {
			return err
		}
		for shard := range l.Shards {
			if l.Server(shard) == name && !has(l.Name(shard)) {
				missing = append(missing, shard)
			}
		}
	}
	if missing == nil {
		return nil
	}
	return &MissingShards{l, missing}
}
