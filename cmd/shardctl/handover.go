package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormshard/gormshard/shard/split"
)

func handoverCommand(c *cli) *cobra.Command {
	var o split.Options
	var to string
	var abort, cutOver bool
	cmd := &cobra.Command{
		Use:   "handover --to DSN",
		Short: "Move the live database into an empty Vitess keyspace; run it again to resume",
		Example: `  shardctl handover --to 'mysql://admin@vtgate.example:3306/shop' --dry-run
  shardctl handover --to 'mysql://admin@vtgate.example:3306/shop' --abort`,
	}
	c.onTable(cmd, func(ctx context.Context, admin *split.Admin, _ []string) error {
		switch to := cmp.Or(to, os.Getenv("SHARDCTL_TO")); {
		case abort && cutOver || (abort || cutOver) && o.DryRun:
			return usage("give only one of --abort, --cutover and --dry-run")
		case abort:
			return abortHandover(ctx, c, admin, to)
		case cutOver:
			if err := admin.CutOverHandover(ctx); err != nil {
				return err
			}
			return c.print(map[string]bool{"ordered": true}, func() { fmt.Println("The running hand-over will compare the rows and cut over.") })
		case to == "":
			return usage("name the keyspace with --to or SHARDCTL_TO")
		default:
			return carryOut(ctx, c, o, "Hand over", func(o split.Options) (*split.Plan, error) { return admin.Handover(ctx, to, o) })
		}
	})
	cmd.Args, cmd.ValidArgsFunction = takes(0), cobra.NoFileCompletions
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&to, "to", "", "the `DSN` of vtgate, with the keyspace as its database (default $SHARDCTL_TO)")
	flags.BoolVar(&o.DryRun, "dry-run", false, "stop after the checks")
	flags.BoolVar(&abort, "abort", false, "undo an unfinished hand-over; with --to, empty the keyspace too")
	flags.BoolVar(&cutOver, "cutover", false, "tell a hand-over that runs with --postpone to cut over")
	paceFlags(cmd, &o)
	moveFlags(cmd, &o)
	flags.Lookup("postpone").Usage = "keep the keyspace in step until shardctl handover --cutover is run"
	flags.Lookup("offline").Usage = "use no binlog, and take the database out of service for the whole copy"
	return cmd
}

func abortHandover(ctx context.Context, c *cli, admin *split.Admin, to string) error {
	aborted, err := admin.AbortHandover(ctx, to)
	if err != nil {
		return err
	}
	return c.print(map[string]bool{"aborted": aborted}, func() {
		switch {
		case !aborted:
			fmt.Println("No hand-over is unfinished.")
		case to == "":
			fmt.Println("The hand-over is undone. Its copies are still in the keyspace; drop its tables before you use it again.")
		default:
			fmt.Println("The hand-over is undone.")
		}
	})
}

func describeKeyspace(k split.Keyspace) string {
	return fmt.Sprintf("the keyspace %s, with %s", k.Name, count(len(k.Shards), "shard"))
}

func printHandoverPlan(plan *split.Plan) {
	resumed := ""
	if plan.Resumed {
		resumed = " (resumed)"
	}
	fmt.Printf("%s: to %s%s\n\n", plan.Table, describeKeyspace(*plan.Keyspace), resumed)
	printChecks(plan.Checks)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, t := range plan.Tables {
		place := "whole, in the first shard"
		if t.To != nil {
			place = "sharded by " + t.To.Key
		}
		fmt.Fprintf(table, "  %s\tabout %s\t%s\n", t.Table, count(int(t.Shards[0].Rows), "row"), place)
	}
	_ = table.Flush() // the next line meets the same error
	fmt.Println("\nAt the end these tables go out of service here, for good. Every program must then be started with the keyspace's DSN.")
}

func printHandedOver(plan *split.Plan) {
	fmt.Printf("%s has been handed over to %s. Start the programs with its DSN.\n", plan.Table, describeKeyspace(*plan.Keyspace))
	fmt.Println("The old rows stay in tables whose names end in _retired, until you drop the database.")
}

func printHandoverStatus(h *split.HandoverStatus) {
	if h.Phase == "handed over" {
		fmt.Printf("Handed over to %s, at %s.\n", describeKeyspace(h.Keyspace), h.Saved.Format(time.RFC3339))
		return
	}
	notes := []string{h.Phase, fmt.Sprintf("%d of about %d rows copied", h.Copied, h.Total)}
	if h.Fenced {
		notes = append(notes, "the tables are out of service")
	}
	if h.Running {
		notes = append(notes, "running")
	} else {
		notes = append(notes, "stopped at "+h.Saved.Format(time.RFC3339)+"; run the same command again, or with --abort")
	}
	fmt.Printf("Hand-over to %s: %s\n", describeKeyspace(h.Keyspace), strings.Join(notes, ", "))
}

func vschemaCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use: "vschema", Short: "Print the VSchema that the database's tables need on Vitess, or that a keyspace should have",
		Example: "  shardctl vschema > shop.json && vtctldclient ApplyVSchema --vschema-file shop.json shop",
		Args:    takes(0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dsn, servers, err := c.databases()
			if err != nil {
				return err
			}
			text, err := split.VSchema(cmd.Context(), dsn, servers)
			if err == nil {
				_, err = os.Stdout.Write(text)
			}
			return err
		},
	}
}
