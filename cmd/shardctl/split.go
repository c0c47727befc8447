package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/shard/split"
)

const maxShards = 1024

func layoutFlags(cmd *cobra.Command, o *split.Options) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&o.Shards, "shards", 0, "the number of shards, from 1 to 1024")
	flags.StringVar(&o.Key, "key", "", "the `column` that decides a row's shard (default the primary key)")
	flags.StringSliceVar(&o.On, "on", nil, "the `servers` that take the shards in turn, such as main,eu")
	flags.BoolVar(&o.Hash, "hash", false, "place rows by the key's hash, as Rule: shard.Hash")
	flags.BoolVar(&o.PlainIDs, "plain-ids", false, "new IDs do not carry their row's place, as PlainIDs")
	flags.BoolVar(&o.UniquePerShard, "unique-per-shard", false, "build no lookups for unique indexes, as UniquePerShard")
	flags.BoolVar(&o.DryRun, "dry-run", false, "stop after the checks")
	paceFlags(cmd, o)
}

func paceFlags(cmd *cobra.Command, o *split.Options) {
	cmd.Flags().IntVar(&o.Workers, "workers", 4, "chunks to handle at once")
	cmd.Flags().IntVar(&o.RowsPerSecond, "rate", 0, "the most `rows` a second (default no limit)")
}

func splitCommand(c *cli) *cobra.Command {
	var o split.Options
	cmd := &cobra.Command{
		Use:   "split TABLE --shards N",
		Short: "Move a live table to shards, or to other shards; run it again to resume",
		Example: `  shardctl split users --shards 16 --dry-run
  shardctl split orders --shards 16 --key user_id
  shardctl split users --shards 32 --server eu=DSN --on main,eu`,
	}
	c.onTable(cmd, func(ctx context.Context, admin *split.Admin, args []string) error {
		return carryOut(ctx, c, admin.Split, args[0], o, "Split")
	})
	layoutFlags(cmd, &o)
	flags := cmd.Flags()
	flags.IntVar(&o.MaxRunning, "max-running", 0, "pause while a server has more `threads` running (default no limit)")
	flags.StringArrayVar(&o.Replicas, "replica", nil, "pause while the replica at this `DSN` lags; repeatable")
	flags.DurationVar(&o.MaxLag, "max-lag", 5*time.Second, "the lag that a replica may have")
	flags.BoolVar(&o.Postpone, "postpone", false, "keep the shards in step until shardctl cutover is run")
	flags.DurationVar(&o.CutOverTimeout, "cutover-timeout", time.Minute, "how long to keep trying while transactions hold the cut-over up")
	flags.BoolVar(&o.Offline, "offline", false, "use no binlog, and take the table out of service for the whole copy")
	return cmd
}

func adoptCommand(c *cli) *cobra.Command {
	var o split.Options
	cmd := &cobra.Command{
		Use:     "adopt TABLE --shards N",
		Short:   "Register tables that are split already, by hand or by gorm.io/sharding",
		Example: "  shardctl adopt orders --shards 64 --key user_id --gorm-sharding --dry-run",
	}
	c.onTable(cmd, func(ctx context.Context, admin *split.Admin, args []string) error {
		return carryOut(ctx, c, admin.Adopt, args[0], o, "Adopt")
	})
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	layoutFlags(cmd, &o)
	cmd.Flags().BoolVar(&o.GormSharding, "gorm-sharding", false, "a string key that is a number goes by its value, as in gorm.io/sharding")
	return cmd
}

type operation func(context.Context, string, split.Options) (*split.Plan, error)

// carryOut shows the plan, asks, and shows progress.
func carryOut(ctx context.Context, c *cli, operate operation, table string, o split.Options, verb string) error {
	if o.Shards < 0 || o.Shards > maxShards {
		return usage("--shards must be from 1 to %d", maxShards)
	}
	progress, shown := c.startProgress(), c.json
	o.Progress = func(p split.Progress) { progress.report(p) }
	o.Confirm = func(plan *split.Plan) error {
		progress.close()
		defer func() { progress = c.startProgress() }()
		if !shown {
			printPlan(plan)
		}
		shown = true
		return c.confirm(ctx, fmt.Sprintf("%s %s?", verb, plan.Table))
	}
	plan, err := operate(ctx, table, o)
	progress.close()
	if plan == nil {
		return err
	}
	if !shown && !plan.Unneeded {
		printPlan(plan)
	}
	if err != nil && !c.json {
		return err
	}
	return cmp.Or(err, c.print(plan, func() {
		switch {
		case plan.Unneeded:
			fmt.Printf("%s has %s already.\n", plan.Table, describe(plan.To))
		case o.DryRun:
			fmt.Println("The checks have passed. Nothing was changed.")
		case verb == "Split":
			fmt.Printf("%s now has %s. The old tables stay until you run %s.\n", plan.Table, describe(plan.To), advice.Command("cleanup", plan.Table))
		default:
			fmt.Printf("%s now has %s.\n", plan.Table, describe(plan.To))
		}
	}))
}

func cutOverCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{Use: "cutover TABLE", Aliases: []string{"cut-over"}, Short: "Tell a split that runs with --postpone to cut over"}
	return c.onTable(cmd, func(ctx context.Context, admin *split.Admin, args []string) error {
		if err := admin.CutOver(ctx, args[0]); err != nil {
			return err
		}
		return c.print(map[string]bool{"ordered": true}, func() { fmt.Println("The running split will compare the rows and cut over.") })
	})
}

func abortCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{Use: "abort TABLE", Short: "Undo an unfinished split: put the table back in service and drop the copies"}
	return c.onTable(cmd, func(ctx context.Context, admin *split.Admin, args []string) error {
		aborted, err := admin.Abort(ctx, args[0])
		if err != nil {
			return err
		}
		return c.print(map[string]bool{"aborted": aborted}, func() {
			if aborted {
				fmt.Printf("The split of %s is undone.\n", args[0])
			} else {
				fmt.Printf("No split of %s is unfinished. To go back from a finished one, split it again.\n", args[0])
			}
		})
	})
}

func cleanupCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{Use: "cleanup TABLE", Short: "Drop the old tables that finished splits have left"}
	return c.onTable(cmd, func(ctx context.Context, admin *split.Admin, args []string) error {
		dropped, err := admin.Cleanup(ctx, args[0], func(old []split.Shard) error {
			if !c.json {
				printShards(old)
			}
			return c.confirm(ctx, "Drop these tables for good?")
		})
		if err != nil {
			return err
		}
		return c.print(append([]split.Shard{}, dropped...), func() { fmt.Printf("Dropped %s.\n", count(len(dropped), "old table")) })
	})
}
