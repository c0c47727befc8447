package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/examples/shop/store"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/shard"
)

// family has the tables that belong to a tenant. tenants, countries and products stay plain.
var family = []string{"customers", "addresses", "orders", "order_lines", "payments", "outbox"}

// The versions of the schema before the split, and after the migration that follows it.
const firstVersion, nextVersion = 4, 6

// A step is one thing that the operator does while the shop is busy.
type step struct {
	title  string
	shards int // how many the family has afterwards; 0 for plain tables
	do     func(context.Context) error
}

func (t *tour) steps() []step {
	tables := strings.Join(family, " ")
	return []step{
		{"The shop runs on plain tables", 0, t.commands()},
		{"Deploy the plugin", 0, func(context.Context) error { return t.deploy(true) }},
		{"Split the family, while the replica lags", 4, t.lagging(t.commands("split " + tables + " --shards 4 --yes"))},
		{"Run further migration files", 4, func(ctx context.Context) error { return t.migrate(ctx, nextVersion) }},
		{"Drop the old tables, and reshard", 8, t.commands("cleanup "+tables+" --yes", "split "+tables+" --shards 8 --yes")},
		{"Go back to plain tables", 0, t.commands("unsplit "+tables+" --yes", "cleanup "+tables+" --yes")},
		{"Remove the plugin", 0, func(context.Context) error { return t.deploy(false) }},
	}
}

// A tour takes the shop through the steps.
type tour struct {
	servers  *devserver.Replica
	shardctl string // the program's path
	out      io.Writer
	// inspect, if set, is called after each step, while the load is paused.
	inspect func(step)

	shopDatabase, twinDatabase string
	load                       load
	plugin                     *shard.Plugin // nil while the shop runs without it
}

func (t *tour) run(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, t.stopShop(), t.load.closeTwin()) }()
	if err := t.open(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return t.load.run(ctx) })
	group.Go(func() error {
		defer t.load.stop()
		for i, s := range t.steps() {
			fmt.Fprintf(t.out, "\n%d. %s\n", i+1, s.title)
			if err := t.take(ctx, s); err != nil {
				return fmt.Errorf("%s: %w", s.title, err)
			}
		}
		fmt.Fprintln(t.out, "\nNo acknowledged write was lost, and every read equalled the twin's.")
		return nil
	})
	return group.Wait()
}

// open makes the two databases, as they were before anyone thought of shards.
func (t *tour) open(ctx context.Context) (err error) {
	if t.shopDatabase, err = t.servers.Primary.CreateDatabase(ctx); err != nil {
		return err
	}
	if t.twinDatabase, err = t.servers.Primary.CreateDatabase(ctx); err != nil {
		return err
	}
	if err := t.servers.Resume(ctx); err != nil {
		return err
	}
	twin := t.servers.Primary.DSN(t.twinDatabase)
	if t.load.twin, err = store.Open(twin, twin); err != nil {
		return err
	}
	if err := t.deploy(false); err != nil {
		return err
	}
	if err := t.migrate(ctx, firstVersion); err != nil {
		return err
	}
	if err := t.load.seed(ctx); err != nil {
		return err
	}
	return t.servers.Resume(ctx)
}

// take does a step under load, lets the load go on for a while, and compares all that the two databases give.
func (t *tour) take(ctx context.Context, s step) error {
	if err := s.do(ctx); err != nil {
		return err
	}
	if err := t.load.await(ctx); err != nil {
		return err
	}
	return t.load.paused(func() error {
		if err := t.servers.Resume(ctx); err != nil { // which waits for the replica
			return err
		}
		if err := t.load.compareAll(ctx); err != nil {
			return err
		}
		if err := compareReports(ctx, t.servers.Server.DSN(t.shopDatabase), t.servers.Primary.DSN(t.twinDatabase)); err != nil {
			return err
		}
		fmt.Fprintf(t.out, "   %s. The replica and the report agree with the twin.\n", t.load.tally())
		if t.inspect != nil {
			t.inspect(s)
		}
		return nil
	})
}

// deploy restarts the shop between two requests.
func (t *tour) deploy(withPlugin bool) error {
	return t.load.paused(func() (err error) {
		if err := t.stopShop(); err != nil {
			return err
		}
		if t.load.shop, err = store.Open(t.servers.Primary.DSN(t.shopDatabase), t.servers.Server.DSN(t.shopDatabase)); err == nil && withPlugin {
			t.plugin, err = useShards(t.load.shop.DB)
		}
		return err
	})
}

func (t *tour) stopShop() (err error) {
	if t.plugin != nil {
		err, t.plugin = t.plugin.Close(), nil
	}
	if t.load.shop != nil {
		err = errors.Join(err, t.load.shop.Close())
	}
	return err
}

// migrate runs the same files on the shop and on its twin.
func (t *tour) migrate(ctx context.Context, version int64) error {
	for _, s := range []*store.Store{t.load.shop, t.load.twin} {
		if err := retrying(func() error { return s.MigrateTo(ctx, version) }); err != nil {
			return err
		}
	}
	return nil
}

// lagging holds the replica back from the start of a step until its comparison.
func (t *tour) lagging(do func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := t.servers.Pause(ctx); err != nil {
			return err
		}
		return do(ctx)
	}
}

// commands returns a step that runs shardctl with each line of arguments.
func (t *tour) commands(lines ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, line := range lines {
			fmt.Fprintln(t.out, "   $ shardctl", line)
			command := exec.CommandContext(ctx, t.shardctl, strings.Fields(line)...)
			command.Env = append(os.Environ(), "SHARDCTL_DSN="+t.servers.Primary.DSN(t.shopDatabase), "SHARDCTL_SERVERS=")
			if output, err := command.CombinedOutput(); err != nil {
				return fmt.Errorf("shardctl %s: %w\n%s", line, err, output)
			}
		}
		return nil
	}
}
