// Package cluster holds the servers of one sharded database: it checks that
// each is the one its name says, and settles what failed commits leave on them.
package cluster

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/xa"
)

// A Cluster is the main server and any others. It is safe for concurrent use.
type Cluster struct {
	// Servers has the main server first, then the others by name.
	Servers []*Server
}

// New does no I/O. The pools stay their owner's; only their connectors are used.
func New(main *sql.DB, others map[string]*sql.DB) (*Cluster, error) {
	c := &Cluster{}
	if err := c.add(layout.MainServer, main); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		switch {
		case strings.EqualFold(name, layout.MainServer):
			return nil, fmt.Errorf("the name %q is kept for the server that holds the catalog", name)
		case name == "" || name != strings.TrimSpace(name) || utf8.RuneCountInString(name) > layout.MaxNameLength:
			return nil, fmt.Errorf("the name %.80q must have 1 to %d characters, and no space at either end", name, layout.MaxNameLength)
		}
		if err := c.add(name, others[name]); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Cluster) add(name string, pool *sql.DB) error {
	server, err := newServer(name, len(c.Servers), pool)
	if err != nil {
		return fmt.Errorf("server %s: %w", name, err)
	}
	c.Servers = append(c.Servers, server)
	return nil
}

// Main returns the server that holds the catalog and the tables that are not sharded.
func (c *Cluster) Main() *Server { return c.Servers[0] }

// Server returns the server of that name, or nil. The empty name is the main server's.
func (c *Cluster) Server(name string) *Server {
	for _, server := range c.Servers {
		if server.Name == name || name == "" {
			return server
		}
	}
	return nil
}

// Find is like Server for a name as a person typed it.
func (c *Cluster) Find(name string) *Server {
	if name = strings.TrimSpace(name); name != "" && c.Server(name) != nil {
		return c.Server(name)
	}
	if at := slices.IndexFunc(c.Servers, func(server *Server) bool { return strings.EqualFold(server.Name, name) }); at >= 0 {
		return c.Servers[at]
	}
	return nil
}

// Require refuses a layout that needs a server which the cluster lacks.
func (c *Cluster) Require(l *layout.Layout) error {
	for _, name := range l.Servers() {
		if c.Server(name) == nil {
			return fmt.Errorf("shard: table %s: it has shards on server %q, which the configuration lacks; add it to Config.Servers", l.Table, name)
		}
	}
	return nil
}

// ErrWrongServer reports a server that is not the one its name stands for.
var ErrWrongServer = errors.New("wrong server")

// Verify checks a server's identity, once, and returns its Tag. It is only for
// servers that have been enrolled.
func (c *Cluster) Verify(ctx context.Context, server *Server) (xa.Tag, error) {
	if tag := server.tag.Load(); tag != nil {
		return *tag, nil
	}
	identity, database, err := server.identity(ctx)
	if err != nil {
		return "", err
	}
	want := catalog.Identity{Cluster: identity.Cluster, Name: server.Name}
	if server != c.Main() {
		if _, err := c.Verify(ctx, c.Main()); err != nil && (identity.Cluster != "" || !errors.Is(err, ErrWrongServer)) {
			return "", err
		} else if err == nil {
			want.Cluster = *c.Main().cluster.Load()
		}
	}
	if err := identity.Check(want); err != nil {
		return "", server.Failed(fmt.Errorf("%w: %w", ErrWrongServer, err))
	}
	if _, _, err := c.pairing(ctx, server); err != nil {
		return "", err
	}
	tag := xa.NewTag(identity.Cluster, server.Name, database)
	server.cluster.Store(&identity.Cluster)
	server.tag.Store(&tag)
	return tag, nil
}

// Enroll readies the servers of a layout to hold its shards.
func (c *Cluster) Enroll(ctx context.Context, l *layout.Layout) error {
	if err := c.Require(l); err != nil || slices.Equal(l.Servers(), []string{layout.MainServer}) {
		return err
	}
	identity := catalog.Identity{Cluster: rand.Text()[:26]}
	for _, name := range append([]string{layout.MainServer}, l.Servers()...) {
		server := c.Server(name)
		db, err := server.DB()
		if err != nil {
			return err
		}
		if _, err = db.ExecContext(ctx, xa.CreateTable); err == nil {
			identity.Name = name
			identity, err = catalog.ClaimIdentity(ctx, db, identity)
		}
		if err != nil {
			return server.Failed(err)
		}
		if err := c.Pair(ctx, server); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the cluster's own connections.
func (c *Cluster) Close() (err error) {
	for _, server := range c.Servers {
		err = errors.Join(err, server.own.Close(), server.dirty.Close())
	}
	return err
}
