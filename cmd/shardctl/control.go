package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gormshard/gormshard/shard/split"
)

func cutOverCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use: "cutover TABLE", Aliases: []string{"cut-over"}, Short: "Tell a split that runs with --postpone to cut over",
		Args: takes(1), ValidArgsFunction: c.completeTables,
		RunE: c.connected(func(ctx context.Context, admin *split.Admin, args []string) error {
			if err := admin.CutOver(ctx, args[0]); err != nil {
				return err
			}
			return c.print(map[string]bool{"ordered": true}, func() { fmt.Println("The running split will compare the rows and cut over.") })
		}),
	}
}

func abortCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use: "abort TABLE", Short: "Undo an unfinished split: put the table back in service and drop the copies",
		Args: takes(1), ValidArgsFunction: c.completeTables,
		RunE: c.connected(func(ctx context.Context, admin *split.Admin, args []string) error {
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
		}),
	}
}

func cleanupCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use: "cleanup TABLE", Short: "Drop the old tables that finished splits have left",
		Args: takes(1), ValidArgsFunction: c.completeTables,
		RunE: c.connected(func(ctx context.Context, admin *split.Admin, args []string) error {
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
		}),
	}
}
