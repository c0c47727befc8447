package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// serverCheckTimeout bounds the start-up check of a server that may be down.
const serverCheckTimeout = 3 * time.Second

// Start fails if the program's configuration contradicts the catalog or the servers. Then it inspects each table.
// A defect does not fail it: the other tables can serve, and AutoMigrate must be able to mend it.
// needsXA is true if transactions may write on several servers.
func Start(ctx context.Context, config Config, needsXA bool) (*Inspector, error) {
	in := &Inspector{config: config, verdicts: map[string]*verdict{}}
	if err := checkEntries(config.Catalog.Views()); err != nil {
		return nil, err
	}
	var down []string
	for _, server := range config.Cluster.Servers {
		reached, err := in.checkServer(ctx, server, needsXA)
		if err != nil {
			return nil, err
		}
		if !reached {
			down = append(down, server.Name)
		}
	}
	fences := fenceWatch{config: config, settled: map[string]*catalog.View{}, failing: map[string]bool{}}
	if len(down) == 0 {
		fences.look(ctx) // a migration may follow at once
	}
	for _, table := range config.Catalog.Views() {
		in.verdicts[table.Name] = &verdict{running: semaphore.NewWeighted(1)}
		if l := table.Layout; l == nil || !slices.ContainsFunc(l.Servers(), func(server string) bool { return slices.Contains(down, server) }) {
			in.inspect(ctx, table, inspectTimeout)
		}
	}
	config.Spawn(fences.run)
	return in, nil
}

// checkEntries fails if the code contradicts the catalog. An entry that cannot be
// understood stops its own table alone, unless that leaves no table to serve.
func checkEntries(tables []*catalog.View) error {
	var unreadable []error
	for _, table := range tables {
		if table.Err != nil {
			unreadable = append(unreadable, table.Err)
		} else if table.Problem != nil {
			return table.Problem
		}
	}
	if len(unreadable) < len(tables) {
		return nil
	}
	return errors.Join(unreadable...)
}

// checkServer lets a program start while a server is down. That one is then checked when it is first reached.
func (in *Inspector) checkServer(ctx context.Context, server *cluster.Server, needsXA bool) (reached bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, serverCheckTimeout)
	defer cancel()
	db, err := server.DB()
	if err != nil {
		return false, err
	}
	identity, err := catalog.LoadIdentity(ctx, db)
	err = server.Failed(err)
	if err == nil && (identity != catalog.Identity{} || server.Name != layout.MainServer && in.config.Catalog.HasShardsOn(server.Name)) {
		_, err = in.config.Cluster.Verify(ctx, server)
		if err == nil && len(in.config.Cluster.Servers) > 1 {
			err = server.Equip(ctx)
		}
		if err == nil && needsXA {
			if _, err = in.config.Cluster.InDoubt(ctx, server); fault.Server(err) != nil {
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
	in.config.Logger.WarnContext(ctx, "shard: a server cannot be reached; statements that need it will fail", "server", server.Name, "error", err)
	return false, nil
}
