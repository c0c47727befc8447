package cluster

import (
	"context"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/catalog"
)

// ErrCopy reports that one of two databases is a copy and the other an original. It is an ErrWrongServer.
var ErrCopy = fmt.Errorf("%w", ErrWrongServer)

// pairing returns what a further server has stored and what it would store now. It
// refuses the server if just one name has changed. If both have, both are copies.
func (c *Cluster) pairing(ctx context.Context, server *Server) (stored, now catalog.Pairing, err error) {
	main, err := c.Main().databaseName(ctx)
	if err != nil || server == c.Main() {
		return stored, now, err
	}
	now.Main = main
	if now.Own, err = server.databaseName(ctx); err != nil {
		return stored, now, err
	}
	db, err := server.DB()
	if err != nil {
		return stored, now, err
	}
	if stored, err = catalog.LoadPairing(ctx, db); err != nil || (stored.Main == now.Main) == (stored.Own == now.Own) {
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
	db, err := server.DB()
	if err != nil {
		return err
	}
	return server.Failed(catalog.StorePairing(ctx, db, *server.cluster.Load(), now))
}

// databaseName asks once, so that a further server can be verified while the main one is down.
func (s *Server) databaseName(ctx context.Context) (string, error) {
	if name := s.database.Load(); name != nil {
		return *name, nil
	}
	db, err := s.DB()
	if err != nil {
		return "", err
	}
	name, err := catalog.DatabaseName(ctx, db)
	if err == nil {
		s.database.Store(&name)
	}
	return name, s.Failed(err)
}
