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

// maxPrinted is how many examples of one kind are printed as text.
const maxPrinted = 100

func verifyCommand(c *cli) *cobra.Command {
	var o split.Options
	var repair bool
	cmd := &cobra.Command{Use: "verify TABLE", Short: "Read every row, for missing shards, misplaced rows, IDs in two shards, wrong lookups and a low counter"}
	c.onTable(cmd, func(ctx context.Context, admin *split.Admin, args []string) (err error) {
		progress := c.startProgress()
		o.Progress = func(p split.Progress) { progress.report(p) }
		var verdict *split.Verdict
		if repair {
			verdict, err = admin.Repair(ctx, args[0], o, func(found *split.Verdict) error {
				progress.close() // so that no report lands in the question
				defer func() { progress = c.startProgress() }()
				if !c.json {
					printProblems(found)
				}
				return c.confirm(ctx, "Go on to "+strings.Join(found.Repairs, ", and ")+"?")
			})
		} else {
			verdict, err = admin.Verify(ctx, args[0], o)
		}
		progress.close()
		if err != nil {
			return err
		}
		if err = c.print(verdict, func() { printOutcome(verdict, o) }); err == nil && len(verdict.Problems) > 0 {
			return errProblems
		}
		return err
	})
	cmd.Flags().BoolVar(&repair, "repair", false, "rebuild wrong lookups, renew a broken view, raise a low counter, and list duplicate values and entries without rows; no row is changed")
	cmd.Flags().BoolVar(&o.UniquePerShard, "unique-per-shard", false, "unique indexes need no lookups, as UniquePerShard")
	paceFlags(cmd, &o)
	return cmd
}

func printOutcome(verdict *split.Verdict, o split.Options) {
	for _, step := range verdict.Repaired {
		fmt.Println("Done:", step)
	}
	printProblems(verdict)
	if verdict.Orphans != nil {
		printProblem(*verdict.Orphans)
		fmt.Println("Such entries do no harm. A cascade leaves them, and so does a shard that is restored to an earlier time than its lookup.")
	}
	flags := []string{"--repair"}
	if o.UniquePerShard {
		flags = append(flags, "--unique-per-shard")
	}
	repair := advice.Command("verify", verdict.Table, flags...)
	if slices.ContainsFunc(verdict.Problems, func(p split.Problem) bool { return p.Kind == "duplicate value" }) {
		fmt.Printf("Delete or change one row of each pair, and run %s again. Until then reads do without that lookup.\n", repair)
	} else if len(verdict.Repairs) > 0 && len(verdict.Repaired) == 0 {
		fmt.Printf("%s can %s.\n", repair, strings.Join(verdict.Repairs, ", and "))
	}
}

func printProblems(verdict *split.Verdict) {
	fmt.Printf("%s: %s, %s\n", verdict.Table, count(int(verdict.Rows), "row"), count(len(verdict.Problems), "problem"))
	for _, problem := range verdict.Problems {
		printProblem(problem)
	}
}

func printProblem(p split.Problem) {
	examples := p.Examples
	if len(examples) > maxPrinted {
		examples = append(examples[:maxPrinted:maxPrinted], "and more, which --json lists")
	}
	fmt.Printf("%s, %s:\n  %s\n", p.Kind, count(int(p.Count), "time"), strings.Join(examples, "\n  "))
}
