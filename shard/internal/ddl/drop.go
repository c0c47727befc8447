package ddl

import (
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Drop drops a table, with its shards and lookups if it has any. The catalog says
// so first, so that no process uses the shards that an interruption leaves.
func (r *Runner) Drop(table string) error {
	l, err := r.Layout(table)
	if err != nil {
		return err
	} else if l == nil {
		return r.dropPhysical(layout.MainServer, table)
	}
	if err := r.config.Cluster.VerifyServers(r.ctx, l); err != nil {
		return err
	}
	if err := r.store(l, catalog.Dropping); err != nil {
		return err
	}
	for shard := range l.Shards {
		if err := r.dropPhysical(l.Server(shard), l.Name(shard)); err != nil {
			return err
		}
	}
	for _, u := range l.Uniques {
		if err := r.dropPhysical(layout.MainServer, u.Table); err != nil {
			return err
		}
	}
	delete(r.entries, l.Table)
	if r.config.DryRun {
		return nil
	}
	return r.db.forget(l)
}

// dropPhysical drops a table even if a foreign key refers to it.
func (r *Runner) dropPhysical(server, table string) error {
	conn, err := r.db.conn(server)
	if err != nil {
		return err
	}
	t := Target{Conn: conn, runner: r}
	if err := r.config.Exec(t, "SET FOREIGN_KEY_CHECKS = 0"); err != nil {
		return err
	}
	defer r.config.Exec(t, "SET FOREIGN_KEY_CHECKS = 1") //nolint:errcheck // it fails only with the connection, which takes the setting along
	return r.config.Exec(t, "DROP TABLE IF EXISTS "+sqltext.Quote(table))
}
