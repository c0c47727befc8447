package router

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// serverCheckTimeout bounds the start-up check of a server that may be down.
const serverCheckTimeout = 3 * time.Second

func (r *Router) start(ctx context.Context) error {
	c := r.newConn()
	defer c.Close()
	main, err := c.link(ctx, r.Cluster.Main())
	if err != nil {
		return fmt.Errorf("shard: connect: %w", err)
	}
	env, _, err := readEnv(ctx, main)
	if err != nil {
		return fmt.Errorf("shard: read the session's settings: %w", err)
	}
	if env.Home = env.Current; env.Home == "" {
		return errors.New("shard: the connection has no default database; name one in the DSN")
	}
	if env.CutsResults {
		return errSelectLimit
	}
	r.fresh.Store(&env)
	if r.several {
		if _, err := c.currentSettings(ctx); err != nil {
			return fmt.Errorf("shard: read the session's settings: %w", err)
		}
	}
	if err := r.Reload(ctx); err != nil {
		return err
	}
	if err := r.checkEntries(); err != nil {
		return err
	}
	var down []string
	for _, server := range r.Cluster.Servers {
		reached, err := r.checkServer(ctx, server)
		if err != nil {
			return err
		}
		if !reached {
			down = append(down, server.Name)
		}
	}
	// A defect does not fail the start: the other tables can serve, and AutoMigrate must be able to mend it.
	for _, name := range r.tables.names {
		l := r.Entry(name).Layout
		if l == nil || !slices.ContainsFunc(down, func(server string) bool { return slices.Contains(l.Servers(), server) }) {
			r.inspect(ctx, r.tables.byName[name], inspectTimeout)
		}
	}
	return nil
}

// checkEntries fails if the code contradicts the catalog. An entry that cannot be
// understood stops its own table alone, unless that leaves no table to serve.
func (r *Router) checkEntries() error {
	var unreadable []error
	for _, name := range r.tables.names {
		state := r.tables.byName[name].state.Load()
		if state.Err != nil {
			unreadable = append(unreadable, state.Err)
		} else if state.problem != nil {
			return state.problem
		}
	}
	if len(unreadable) < len(r.tables.names) {
		return nil
	}
	return errors.Join(unreadable...)
}

// checkServer lets a program start while a server is down. That one is then
// checked when it is first reached.
func (r *Router) checkServer(ctx context.Context, server *cluster.Server) (reached bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, serverCheckTimeout)
	defer cancel()
	db, err := server.DB()
	if err != nil {
		return false, err
	}
	identity, err := catalog.LoadIdentity(ctx, db)
	if err = server.Failed(err); err == nil && (identity != catalog.Identity{} || server.Name != layout.MainServer && r.holdsShards(server)) {
		if _, err = r.Cluster.Verify(ctx, server); err == nil && r.several && !r.OneServerWrites {
			if _, err = r.Cluster.InDoubt(ctx, server); fault.Server(err) != nil {
				return true, fmt.Errorf("%w; grant XA_RECOVER_ADMIN, or set Config.OneServerWrites", err)
			}
		}
	}
	if errors.Is(err, cluster.ErrCopy) {
		return true, nil // only the tables with shards there are refused
	}
	if err == nil || errors.Is(err, cluster.ErrWrongServer) || fault.Server(err) != nil {
		return true, err
	}
	r.Logger.WarnContext(ctx, "shard: a server cannot be reached; statements that need it will fail", "server", server.Name, "error", err)
	return false, nil
}

func (r *Router) holdsShards(server *cluster.Server) bool {
	return slices.ContainsFunc(r.tables.names, func(name string) bool {
		l := r.Entry(name).Layout
		return l != nil && slices.Contains(l.Servers(), server.Name)
	})
}
