package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/shard/split"
)

func cutOverCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{Use: "cutover TABLE...", Aliases: []string{"cut-over"}, Short: "Tell a split or an unsplit that runs with --postpone to cut over"}
	return onTables(c, cmd, func(ctx context.Context, admin *split.Admin, args []string) error {
		tables, err := oneOfEachFamily(ctx, admin, args)
		for i := 0; i < len(tables) && err == nil; i++ {
			err = admin.CutOver(ctx, tables[i])
		}
		if err != nil {
			return err
		}
		return c.print(map[string]bool{"ordered": true}, func() { fmt.Println("The running split will compare the rows and cut over.") })
	})
}

// oneOfEachFamily leaves out the tables that are being moved together with an earlier one.
func oneOfEachFamily(ctx context.Context, admin *split.Admin, names []string) (tables []string, err error) {
	if len(names) == 1 {
		return names, nil
	}
	status, err := admin.Status(ctx, names...)
	if err != nil {
		return nil, err
	}
	var covered []string
	for _, t := range status.Tables {
		if slices.Contains(covered, t.Table) {
			continue
		}
		tables, covered = append(tables, t.Table), append(covered, t.Table)
		if t.Split != nil {
			covered = append(covered, t.Split.Family...)
		}
	}
	return tables, nil
}

func abortCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{Use: "abort TABLE...", Short: "Undo an unfinished split or unsplit: put its tables back in service and drop the copies"}
	return onTables(c, cmd, func(ctx context.Context, admin *split.Admin, args []string) error {
		undone := false
		for _, table := range args { // once a family is undone, its other tables have no split
			aborted, err := admin.Abort(ctx, table)
			if err != nil {
				return err
			}
			undone = undone || aborted
		}
		return c.print(map[string]bool{"aborted": undone}, func() {
			if undone {
				fmt.Printf("The split of %s is undone.\n", strings.Join(args, ", "))
			} else {
				fmt.Printf("No split of %s is unfinished. To go back from a finished one, run %s.\n", strings.Join(args, ", "), advice.Tables("unsplit", args))
			}
		})
	})
}

func cleanupCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{Use: "cleanup TABLE...", Short: "Drop the old tables that finished splits have left"}
	return onTables(c, cmd, func(ctx context.Context, admin *split.Admin, args []string) error {
		all := []split.Shard{}
		for _, table := range args {
			dropped, err := admin.Cleanup(ctx, table, func(old []split.Shard) error {
				if !c.json {
					printShards(old)
				}
				return c.confirm(ctx, "Drop these tables for good?")
			})
			if err != nil && len(all) > 0 {
				return fmt.Errorf("after dropping %s: %w", count(len(all), "old table"), err)
			} else if err != nil {
				return err
			}
			all = append(all, dropped...)
		}
		return c.print(all, func() { fmt.Printf("Dropped %s.\n", count(len(all), "old table")) })
	})
}
