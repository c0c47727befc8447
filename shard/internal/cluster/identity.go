package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/xa"
)

// ErrWrongServer reports a server that is not the one its name stands for.
var ErrWrongServer = errors.New("wrong server")

// ErrCopy reports that one of two databases is a copy and the other an original. It is an ErrWrongServer.
var ErrCopy = fmt.Errorf("%w", ErrWrongServer)

// Verify checks a server's identity, once, and returns its Tag. It is only for
// servers that have been enrolled.
func (c *Cluster) Verify(ctx context.Context, server *Server) (xa.Tag, error) {
	if tag := server.tag.Load(); tag != nil {
		return *tag, nil
	}
	var database string
	identity, err := catalog.LoadIdentity(ctx, server)
	if err == nil {
		// As bytes, so that programs with different character sets derive the same tag.
		err = sqlrows.Each(ctx, server, "SELECT CAST(DATABASE() AS BINARY)", nil, []any{&database}, func() {})
	}
	if err != nil {
		return "", server.Failed(err)
	}
	want := catalog.Identity{Cluster: identity.Cluster, Name: server.Name}
	if server != c.Main() {
		// If neither server has been enrolled, the check below reports that of this one.
		switch _, err := c.Verify(ctx, c.Main()); {
		case err == nil:
			want.Cluster = *c.Main().cluster.Load()
		case identity.Cluster != "" || !errors.Is(err, ErrWrongServer):
			return "", err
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

// Enroll readies the servers of a layout to hold its shards.
func (c *Cluster) Enroll(ctx context.Context, l *layout.Layout) error {
	if err := c.Require(l); err != nil || slices.Equal(l.Servers(), []string{layout.MainServer}) {
		return err
	}
	identity := catalog.Identity{Cluster: rand.Text()[:26]}
	for _, name := range append([]string{layout.MainServer}, l.Servers()...) {
		server := c.Server(name)
		_, err := server.ExecContext(ctx, xa.CreateTable)
		if err == nil {
			err = createTables(ctx, server)
		}
		if err == nil && server != c.Main() {
			err = unmark(ctx, server, l)
		}
		if err == nil {
			identity.Name = name
			identity, err = catalog.ClaimIdentity(ctx, server, identity)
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

// pairing returns the pairing that a further server has stored, and the one that it would store now. If just
// one of the two databases has another name by now, a copy is being used with an original, and it refuses
// the server. If both have, the whole cluster was copied, which is allowed.
func (c *Cluster) pairing(ctx context.Context, server *Server) (stored, now catalog.Pairing, err error) {
	main, err := c.Main().databaseName(ctx)
	if err != nil || server == c.Main() {
		return stored, now, err
	}
	now.Main = main
	if now.Own, err = server.databaseName(ctx); err != nil {
		return stored, now, err
	}
	stored, err = catalog.LoadPairing(ctx, server)
	if err != nil || (stored.Main == now.Main) == (stored.Own == now.Own) {
		return stored, now, server.Failed(err)
	}
	cause := fmt.Sprintf("its shards belong to the main database %s, of which %s is a copy; copy them too, and name that copy in Config.Servers", stored.Main, now.Main)
	if stored.Main == now.Main {
		cause = fmt.Sprintf("its database %s is a copy of %s, which has the shards of the main database %s; name the original in Config.Servers", now.Own, stored.Own, now.Main)
	}
	return stored, now, server.Failed(fmt.Errorf("%w: %s. If %s and %s do belong together now, run \"%s\" in %[4]s", ErrCopy, cause, now.Main, now.Own, catalog.Unpair))
}

// Pair records on a further server which main database it belongs to, so that a copy of either is refused.
func (c *Cluster) Pair(ctx context.Context, server *Server) error {
	if _, err := c.Verify(ctx, server); err != nil {
		return err
	}
	stored, now, err := c.pairing(ctx, server)
	if err != nil || stored == now {
		return err
	}
	return server.Failed(catalog.StorePairing(ctx, server, *server.cluster.Load(), now))
}

// databaseName asks once, so that a further server can be verified while the main one is down.
func (s *Server) databaseName(ctx context.Context) (string, error) {
	if name := s.database.Load(); name != nil {
		return *name, nil
	}
	name, err := catalog.DatabaseName(ctx, s)
	if err == nil {
		s.database.Store(&name)
	}
	return name, s.Failed(err)
}
