package session

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A cut-over renames tables. A statement that meets one looks again after FencePoll, for FenceWait at most.
const (
	FenceWait = 10 * time.Second
	FencePoll = 5 * time.Millisecond
)

// Table describes a table of a database. l is its layout, or nil if it is not sharded.
func (s *Session) Table(ctx context.Context, database, name string, l *layout.Layout) (*schema.Table, error) {
	if l == nil {
		return s.physicalTable(ctx, layout.MainServer, database, name)
	}
	// Read the first and the last shard that can be reached, so that a server that is down does not stop the others.
	var ends []*schema.Table
	var failure error
	down := map[string]bool{}
	for _, shards := range []iter.Seq2[int, string]{slices.All(l.Names()), slices.Backward(l.Names())} {
		for shard, name := range shards {
			server := l.Server(shard)
			if down[server] {
				continue
			}
			table, err := s.physicalTable(ctx, server, database, name)
			if err == nil {
				ends = append(ends, table)
				break
			}
			if fault.Server(err) != nil || !s.factory.several && !errors.Is(err, ErrNoReplica) {
				return nil, err
			}
			failure, down[server] = err, true
		}
	}
	if len(ends) == 0 {
		return nil, failure
	}
	return schema.Sharded(l, ends[0], ends[len(ends)-1])
}

// physicalTable names the database only on the main server, where USE may have left it.
func (s *Session) physicalTable(ctx context.Context, server, database, name string) (*schema.Table, error) {
	c, err := s.conn(ctx, s.factory.config.Cluster.Server(server), 0)
	if err != nil {
		return nil, err
	}
	quoted := sqltext.Quote(name)
	if server == layout.MainServer {
		quoted = sqltext.Quote(database) + "." + quoted
	}
	return schema.Read(show(ctx, c), name, quoted)
}

// show runs SHOW statements, and waits for a table that is being renamed. Inside a transaction MariaDB does not wait.
func show(ctx context.Context, c *serverConn) schema.Query {
	const skippedForDDL = 1684
	return func(sql string, _ ...any) ([][]driver.Value, error) {
		for began := time.Now(); ; time.Sleep(FencePoll) {
			rows, err := c.all(ctx, sql)
			if !fault.Is(err, skippedForDDL) || time.Since(began) > FenceWait {
				return rows, err
			}
		}
	}
}

// Catalog reads the entries of some tables as the session's own connection sees them, in its transaction if it has one.
func (s *Session) Catalog(ctx context.Context, tables ...string) (entries map[string]catalog.Entry, err error) {
	err = s.Lend(ctx, func(db *sql.DB) (err error) {
		entries, err = catalog.Load(ctx, db, tables...)
		return err
	})
	return entries, err
}

// Lend runs use with a pool that has only the session's own connection to the main server.
func (s *Session) Lend(ctx context.Context, use func(*sql.DB) error) error {
	main, err := s.mainConn(ctx)
	if err != nil {
		return err
	}
	return s.noteError(main, main.call(func() error { return sqlpool.Lend(main.driver, use) }))
}
