package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormshard/gormshard/idsource/snowflake"
	"github.com/gormshard/gormshard/shard/split"
)

func idCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use: "id", Short: "Take IDs for scripts, or decode a Snowflake ID", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(nextCommand(c), decodeCommand(c))
	return cmd
}

func choice(cmd *cobra.Command, value *string, name, help string, choices ...string) {
	cmd.Flags().StringVar(value, name, choices[0], help+": "+strings.Join(choices, ", "))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // the flag is new
}

func nextCommand(c *cli) *cobra.Command {
	var source, key string
	var n int
	cmd := &cobra.Command{Use: "next NAME", Short: "Print new IDs of a table or sequence, one a line"}
	c.onTable(cmd, func(ctx context.Context, admin *split.Admin, args []string) error {
		ids, err := admin.NextIDs(ctx, source, args[0], key, n)
		if err != nil {
			return err
		}
		return c.print(ids, func() {
			for _, id := range ids {
				fmt.Println(id)
			}
		})
	})
	choice(cmd, &source, "source", "the application's ID source", "counter", "last-insert-id", "ticket")
	cmd.Flags().IntVarP(&n, "count", "n", 1, "how many")
	cmd.Flags().StringVar(&key, "key", "", "the shard key's `value` in the new rows, if the IDs carry their place")
	return cmd
}

type decoded struct {
	Time       time.Time `json:"time"`
	Datacenter int       `json:"datacenter"`
	Worker     int       `json:"worker"`
	Sequence   int64     `json:"sequence"`
}

func decodeCommand(c *cli) *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use: "decode ID", Short: "Show the time, datacenter, worker and sequence of a Snowflake ID",
		Args: takes(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(_ *cobra.Command, args []string) error {
			layout, err := parseLayout(name)
			if err != nil {
				return err
			}
			id, err := strconv.ParseInt(strings.TrimSpace(args[0]), 10, 64)
			if err != nil {
				return usage("%q is not an integer under 2^63", args[0])
			}
			parts, err := layout.Decode(id)
			if err != nil {
				return err
			}
			return c.print(decoded(parts), func() {
				fmt.Printf("time        %s\ndatacenter  %d\nworker      %d\nsequence    %d\n",
					parts.Time.Format("2006-01-02T15:04:05.000Z07:00"), parts.Datacenter, parts.Worker, parts.Sequence)
			})
		},
	}
	choice(cmd, &name, "layout", "as in the table snowflake_leases, or one of", "classic", "javascript")
	return cmd
}

func parseLayout(name string) (l snowflake.Layout, err error) {
	switch strings.ToLower(name) {
	case "classic":
		return snowflake.Classic(), nil
	case "javascript", "js":
		return snowflake.JavaScript(), nil
	}
	var epoch, tick int64
	if _, err := fmt.Sscanf(name, "%d+%dms/%d.%d.%d.%d", &epoch, &tick, &l.TimeBits, &l.DatacenterBits, &l.WorkerBits, &l.SequenceBits); err != nil {
		return l, usage("the layout %q is not classic, javascript or like 1288834974657+1ms/41.5.5.12", name)
	}
	l.Epoch, l.Tick = time.UnixMilli(epoch), time.Duration(tick)*time.Millisecond
	return l, nil
}
