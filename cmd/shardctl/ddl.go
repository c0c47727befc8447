package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/split/script"
)

func ddlCommand(c *cli) *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use: "ddl STATEMENT", Short: "Run a statement or a file of SQL on the logical tables; run it again to resume",
		Example: `  shardctl ddl "ALTER TABLE users ADD COLUMN nick varchar(40)"
  shardctl ddl --file 0007_nick.up.sql --yes`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := c.readScript(file, args)
			if err != nil {
				return err
			}
			dsn, servers, err := c.databases()
			if err != nil {
				return err
			}
			done := []script.Statement{}
			err = script.Run(cmd.Context(), dsn, servers, text, script.Options{
				Confirm: func(statements []script.Statement) error {
					for i := 0; i < len(statements) && !c.yes && !c.json; i++ {
						fmt.Println(withoutPasswords(statements[i].SQL) + ";")
					}
					return c.confirm(cmd.Context(), "Run "+count(len(statements), "statement")+"?")
				},
				Done: func(s script.Statement) {
					s.SQL = withoutPasswords(s.SQL)
					if done = append(done, s); !c.json {
						printRows(s)
					}
				},
			})
			if err != nil {
				return err
			}
			return c.print(done, func() { fmt.Printf("Ran %s.\n", count(len(done), "statement")) })
		},
	}
	cmd.Flags().StringVarP(&file, "file", "f", "", "read the statements from this `file`, or from standard input if it is -")
	return cmd
}

// readScript takes a file for UTF-8, unless it starts with a byte order mark.
func (c *cli) readScript(file string, args []string) (string, error) {
	switch {
	case file == "" && len(args) == 1:
		return args[0], nil
	case file == "" || len(args) > 0:
		return "", usage("give either one statement, in quotes, or --file")
	case file == "-" && !c.yes:
		return "", usage("standard input cannot give both the statements and an answer; add --yes")
	}
	from := os.Stdin
	if file != "-" {
		var err error
		if from, err = os.Open(file); err != nil {
			return "", err
		}
		defer from.Close()
	}
	text, err := io.ReadAll(transform.NewReader(from, unicode.BOMOverride(encoding.UTF8Validator)))
	if err != nil {
		return "", fmt.Errorf("read %s: %w; it must be text in UTF-8", file, err)
	}
	return string(text), nil
}

func printRows(s script.Statement) {
	if len(s.Rows) == 0 {
		return
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(s.Columns, "\t"))
	for _, row := range s.Rows {
		fmt.Fprintln(table, strings.Join(lists.Map(row, func(value *string) string {
			if value == nil {
				return "NULL"
			}
			return *value
		}), "\t"))
	}
	_ = table.Flush() // the last line of the command meets the same error
}
