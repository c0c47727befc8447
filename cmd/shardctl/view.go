package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gormshard/gormshard/shard/split"
)

func viewCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{Use: "view TABLE", Short: "Make or renew the read-only view under the name of a sharded table"}
	drop := cmd.Flags().Bool("drop", false, "remove the view, as before going back to the first release; for a plain table, keep its split from making one")
	return c.onTable(cmd, func(ctx context.Context, admin *split.Admin, args []string) error {
		if *drop {
			return dropView(ctx, c, admin, args[0])
		}
		if err := c.confirm(ctx, fmt.Sprintf("A program on the first release fails on the view. Has every one that uses %s been upgraded?", args[0])); err != nil {
			return err
		}
		if err := admin.CreateView(ctx, args[0]); err != nil {
			return err
		}
		return c.print(map[string]bool{"created": true}, func() { fmt.Printf("%s has its view.\n", args[0]) })
	})
}

func dropView(ctx context.Context, c *cli, admin *split.Admin, table string) error {
	if err := c.confirm(ctx, fmt.Sprintf("Programs without the plugin cannot read a sharded table that has no view. Do without that of %s?", table)); err != nil {
		return err
	}
	dropped, err := admin.DropView(ctx, table)
	if err != nil {
		return err
	}
	return c.print(map[string]bool{"dropped": dropped}, func() { fmt.Printf("%s has no view now.\n", table) })
}
