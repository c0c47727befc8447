package devserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/internal/pause"
)

// A Cluster is an empty keyspace of two shards in throwaway processes, each of which can be killed by itself.
// Its topology is in etcd. It has no vtctld, as vtctldclient has one built in, and no replicas to fail over to.
type Cluster struct {
	Gate   *Server
	Shards []*ClusterShard

	etcd     *Server
	programs map[string]string // their paths by their names
}

// A ClusterShard is a primary tablet with a MySQL of its own.
type ClusterShard struct {
	// Name is its key range, such as "-80".
	Name          string
	Tablet, MySQL *Server

	alias string
}

// ShardDatabase is the name of every ClusterShard's database in its MySQL.
const ShardDatabase = "vt_" + KeyspaceName

// ClusterOptions adjust how a Cluster is started.
type ClusterOptions struct {
	// NoSemiSync has Vitess elect the primaries under the durability policy "none", so that they refuse two-phase commit.
	NoSemiSync bool
	Log        io.Writer
}

// StartCluster returns once every shard serves. It needs what InstallCluster gets.
func StartCluster(ctx context.Context, opts ClusterOptions) (_ *Cluster, err error) {
	c := &Cluster{}
	if c.programs, err = clusterPrograms(ctx, opts.Log); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("devserver: start a Vitess cluster: %w", err), c.Stop())
		}
	}()
	c.etcd = &Server{Kind: Vitess, launcher: programLauncher{c.programs["etcd"], etcdFlags}}
	if err := c.etcd.create(ctx); err != nil {
		return nil, err
	}
	if err := c.control(ctx, "AddCellInfo", "--root", "/vitess/"+cell, "--server-address", c.etcd.addr, cell); err != nil {
		return nil, err
	}
	if err := c.control(ctx, "CreateKeyspace", "--durability-policy", "none", KeyspaceName); err != nil {
		return nil, err
	}
	starts, startCtx := errgroup.WithContext(ctx)
	for i, name := range KeyRanges(2) {
		shard := &ClusterShard{Name: name, alias: fmt.Sprintf("%s-%d", cell, 100*(i+1))}
		c.Shards = append(c.Shards, shard)
		starts.Go(func() error { return c.startShard(startCtx, shard, opts) })
	}
	if err := starts.Wait(); err != nil {
		return nil, err
	}
	c.Gate = &Server{Kind: Vitess, args: topologyFlags(c.etcd), launcher: programLauncher{c.programs["vtgate"], gateFlags}}
	if err := c.Gate.create(ctx); err != nil {
		return nil, err
	}
	logf(opts.Log, "Started a throwaway Vitess cluster on %s.", c.Gate.addr)
	return c, c.awaitShards(ctx)
}

// startShard makes do without a replica. A tablet forbids two-phase commit only once Vitess has made it the primary
// without semi-sync, and with semi-sync Vitess wants a replica. A tablet that is just told that it is the primary allows it.
func (c *Cluster) startShard(ctx context.Context, shard *ClusterShard, opts ClusterOptions) (err error) {
	if shard.MySQL, err = Start(ctx, MySQL, &Options{Args: tabletMySQLFlags}); err != nil {
		return err
	}
	if err := shard.MySQL.exec(ctx, "CREATE DATABASE "+ShardDatabase); err != nil {
		return err
	}
	socket, err := shard.MySQL.shareSocket()
	if err != nil {
		return err
	}
	own := []string{"--tablet-path", shard.alias, "--init-shard=" + shard.Name, "--db-socket", socket}
	shard.Tablet = &Server{Kind: Vitess, args: append(topologyFlags(c.etcd), own...), launcher: programLauncher{c.programs["vttablet"], tabletFlags}}
	if err := shard.Tablet.create(ctx); err != nil {
		return err
	}
	if opts.NoSemiSync {
		return c.control(ctx, "PlannedReparentShard", "--new-primary", shard.alias, KeyspaceName+"/"+shard.Name)
	}
	return c.control(ctx, "TabletExternallyReparented", shard.alias)
}

// control runs a command of vtctldclient's.
func (c *Cluster) control(ctx context.Context, command ...string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	argv := slices.Concat([]string{"--server", "internal"}, topologyFlags(c.etcd), command)
	if output, err := exec.CommandContext(ctx, c.programs["vtctldclient"], argv...).CombinedOutput(); err != nil {
		return fmt.Errorf("vtctldclient %s: %w", command[0], withOutput(err, output))
	}
	return nil
}

// DSN returns the one by which a program reaches the keyspace.
func (c *Cluster) DSN() string { return c.Gate.DSN(KeyspaceName) }

// Heal starts a server of the cluster again after Kill, and returns once every shard serves.
//
// A MySQL gets a new tablet too, once the old one has stopped serving. A tablet that has lost its MySQL in the middle
// of committing a prepared transaction refuses to redo it ("duplicate DTID in Prepare") for as long as it runs.
func (c *Cluster) Heal(ctx context.Context, killed *Server) error {
	down := []*Server{killed}
	for _, shard := range c.Shards {
		if shard.MySQL == killed {
			if err := errors.Join(c.awaitOutage(ctx, shard), shard.Tablet.Kill()); err != nil {
				return fmt.Errorf("devserver: take the tablet of %s out: %w", shard.Name, err)
			}
			down = append(down, shard.Tablet)
		}
	}
	for _, server := range down {
		if err := server.Restart(ctx); err != nil {
			return err
		}
	}
	return c.awaitShards(ctx)
}

func (c *Cluster) awaitOutage(ctx context.Context, shard *ClusterShard) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	isOut := func(tablet map[string]string) bool {
		return tablet["Shard"] == shard.Name && tablet["State"] == "NOT_SERVING"
	}
	for {
		tablets, err := c.Gate.show(ctx, "SHOW VITESS_TABLETS")
		if err != nil || slices.ContainsFunc(tablets, isOut) {
			return err
		}
		if err := pause.For(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

func (c *Cluster) awaitShards(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for _, shard := range c.Shards {
		if err := c.Gate.awaitShard(ctx, shard.Name); err != nil {
			return shard.Tablet.process.failure(err)
		}
	}
	return nil
}

// Stop ends every server and removes its files.
func (c *Cluster) Stop() (err error) {
	servers := []*Server{c.Gate}
	for _, shard := range c.Shards {
		servers = append(servers, shard.Tablet, shard.MySQL)
	}
	for _, server := range append(servers, c.etcd) {
		if server != nil {
			err = errors.Join(err, server.Stop())
		}
	}
	return err
}
