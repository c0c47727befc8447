package router

import (
	"context"
	"database/sql/driver"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

const (
	// schemaLifetime bounds how long another process's change of a schema goes unnoticed.
	schemaLifetime = 5 * time.Second
	maxSchemas     = 4096
)

type schemas struct {
	known *lru.Cache[schemaKey, *knownSchema]
	// version changes whenever plans that were made earlier may no longer hold.
	version atomic.Uint64
}

type schemaKey struct{ database, table string }

type knownSchema struct {
	key    schemaKey
	table  *schema.Table
	readAt atomic.Int64
}

func newSchemas() schemas {
	known, _ := lru.New[schemaKey, *knownSchema](maxSchemas) // fails only for a size below 1
	return schemas{known: known}
}

// ForgetSchemas makes later statements read their tables' columns anew.
func (r *Router) ForgetSchemas() {
	r.schemas.known.Purge()
	r.schemas.version.Add(1)
}

// schemaOf returns a table's columns; l is its layout, or nil.
func (c *conn) schemaOf(ctx context.Context, key schemaKey, l *layout.Layout) (*knownSchema, error) {
	if known, ok := c.router.schemas.known.Get(key); ok && known.table.Layout == l {
		return known, nil
	}
	table, err := c.readSchema(ctx, key, l)
	if err != nil {
		return nil, err
	}
	s := &knownSchema{key: key, table: table}
	s.readAt.Store(now())
	c.router.schemas.known.Add(key, s)
	return s, nil
}

// schemaChanged rereads those of the schemas that are older than maxAge. One
// that cannot be read stays: the statement itself will show what is wrong.
func (c *conn) schemaChanged(ctx context.Context, used []*knownSchema, maxAge time.Duration) bool {
	for _, s := range used {
		readAt := s.readAt.Load()
		if maxAge > 0 && (now()-readAt < int64(maxAge) || !s.readAt.CompareAndSwap(readAt, now())) {
			continue
		}
		if table, err := c.readSchema(ctx, s.key, s.table.Layout); err == nil && !table.Equal(s.table) {
			c.router.ForgetSchemas()
			return true
		}
	}
	return false
}

func (c *conn) readSchema(ctx context.Context, key schemaKey, l *layout.Layout) (*schema.Table, error) {
	if l == nil {
		return c.readTable(ctx, layout.MainServer, key.table, sqltext.Quote(key.database)+"."+sqltext.Quote(key.table))
	}
	// A migration goes through the shards in order, so the first and the last
	// that can be reached show which columns all of them have.
	var ends []*schema.Table
	var failure error
	down := map[string]bool{}
	for _, step := range []int{1, -1} {
		for shard := max(0, -step*(l.Shards-1)); shard >= 0 && shard < l.Shards; shard += step {
			server, name := l.Server(shard), sqltext.Quote(l.Name(shard))
			if down[server] {
				continue
			} else if server == layout.MainServer {
				name = sqltext.Quote(key.database) + "." + name
			}
			table, err := c.readTable(ctx, server, l.Name(shard), name)
			if err == nil {
				ends = append(ends, table)
				break
			}
			if failure, down[server] = err, true; fault.Server(err) != nil || !c.router.several {
				return nil, err
			}
		}
	}
	if len(ends) == 0 {
		return nil, failure
	}
	return schema.Sharded(l, ends[0], ends[len(ends)-1])
}

func (c *conn) readTable(ctx context.Context, server, name, quoted string) (*schema.Table, error) {
	link, err := c.link(ctx, c.router.Cluster.Server(server))
	if err != nil {
		return nil, err
	}
	return schema.Read(func(sql string, _ ...any) ([][]driver.Value, error) { return link.show(ctx, sql) }, name, quoted)
}

// show waits for a table that is being renamed. Inside a transaction MariaDB refuses to.
func (l *link) show(ctx context.Context, statement string) ([][]driver.Value, error) {
	const skippedForDDL = 1684
	for began := time.Now(); ; time.Sleep(fencePoll) {
		rows, err := l.all(ctx, plan.Statement{SQL: statement}, false)
		if !fault.Is(err, skippedForDDL) || time.Since(began) > fenceWait {
			return rows, err
		}
	}
}

func text(value driver.Value) string { return exact.Printed(value) }
