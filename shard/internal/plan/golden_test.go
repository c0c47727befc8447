package plan_test

import (
	"database/sql/driver"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// A goldenCase is one line of a golden file and the indented lines below it:
//
//	[option] SQL ;; value, value
type goldenCase struct{ input, want string }

func readCases(tb testing.TB, path string) []goldenCase {
	content, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	var cases []goldenCase
	for line := range strings.Lines(string(content)) {
		if strings.HasPrefix(line, "\t") {
			cases[len(cases)-1].want += line
		} else if line != "\n" {
			cases = append(cases, goldenCase{input: strings.TrimSuffix(line, "\n")})
		}
	}
	return cases
}

func goldenFiles(tb testing.TB) []string {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		tb.Fatalf("no golden files: %v", err)
	}
	return paths
}

func TestGolden(t *testing.T) {
	for _, path := range goldenFiles(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			var rewritten []string
			for _, c := range readCases(t, path) {
				got := printPlan(c.input, filepath.Base(path) == "routing.txt")
				if got != c.want && !*update {
					t.Errorf("%s\ngot:\n%swant:\n%s", c.input, got, c.want)
				}
				rewritten = append(rewritten, c.input+"\n"+got)
			}
			if *update {
				if err := os.WriteFile(path, []byte(strings.Join(rewritten, "\n")), 0o644); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func parseCase(input string) (sql string, env plan.Env, args []driver.NamedValue) {
	env = home
	if option, rest, ok := strings.Cut(input, "] "); ok && strings.HasPrefix(option, "[") {
		input = rest
		env.Mode.MariaDB, env.FullGroupBy = option == "[mariadb", option != "[mariadb"
		env.Mode.ANSIQuotes, env.Mode.NoBackslashEscapes = option == "[ansi", option == "[nobackslash"
		env.Mode.PipesAsConcat = option == "[ansi"
		if option == "[elsewhere" {
			env.Current = "other"
		}
	}
	sql, values, hasValues := strings.Cut(input, " ;; ")
	for written := range strings.SplitSeq(values, ", ") {
		var value driver.Value
		if number, err := strconv.ParseInt(written, 10, 64); err == nil {
			value = number
		} else if number, err := strconv.ParseFloat(written, 64); err == nil {
			value = number
		} else if written != "NULL" {
			value = strings.Trim(written, `"`)
		}
		if hasValues {
			args = append(args, driver.NamedValue{Ordinal: len(args) + 1, Value: value})
		}
	}
	return sql, env, args
}

// A printout is everything that a statement comes to.
type printout struct {
	strings.Builder
	statements []plan.Statement
	tablesOnly bool
}

func printPlan(input string, tablesOnly bool) string {
	out := &printout{tablesOnly: tablesOnly}
	err := out.plan(parseCase(input))
	for name, kind := range map[string]error{"ErrNoKey": fault.ErrNoKey, "ErrKeyChange": fault.ErrKeyChange, "ErrUnsupported": fault.ErrUnsupported} {
		if errors.Is(err, kind) {
			return fmt.Sprintf("\t%s: %v\n", name, err)
		}
	}
	if err != nil {
		return fmt.Sprintf("\terror: %v\n", err)
	}
	return out.String()
}

func (out *printout) add(label string, statements ...plan.Statement) {
	for _, s := range statements {
		if out.statements = append(out.statements, s); out.tablesOnly {
			continue
		}
		fmt.Fprintf(out, "\t%s%s", label, strings.TrimSpace(s.SQL))
		separator := " ;; "
		for _, arg := range s.Args {
			fmt.Fprintf(out, "%s%#v", separator, arg.Value)
			separator = ", "
		}
		out.WriteString("\n")
	}
}

func (out *printout) plan(sql string, env plan.Env, args []driver.NamedValue) error {
	p, err := plan.Build(sql, env, tables)
	switch {
	case err != nil:
		return err
	case p.Kind == plan.Plain:
		out.WriteString("\tsent as it is\n")
		return nil
	case p.Kind == plan.Insert:
		return out.insert(p, args)
	}
	route, err := p.Route(args, true)
	if err != nil {
		return err
	}
	return out.route(route)
}

func (out *printout) route(route *plan.Route) error {
	// Identities, as the key and the ID, of a row in each of two shards.
	found := [][]driver.Value{{int64(2), int64(2)}, {int64(3), int64(3)}}
	if out.tablesOnly && route.Everywhere != "" {
		fmt.Fprintf(out, "\tevery shard of %s\n", route.Everywhere)
	} else if out.tablesOnly {
		fmt.Fprintf(out, "\t%s\n", strings.Join(route.Tables, " "))
	} else if len(route.Scans) > 0 {
		fmt.Fprintf(out, "\tscans %s\n", strings.Join(route.Scans, " "))
	}
	for _, probe := range route.Probes {
		out.add("probe: ", probe.Statement)
	}
	if route.SkipLocked != nil {
		candidates, err1 := route.SkipLocked.Candidates(route.SkipLocked.Rows)
		lock, err2 := route.SkipLocked.Lock(found)
		read, err3 := route.SkipLocked.Read(found[:1])
		out.add("claim: ", candidates, lock, read)
		if err := errors.Join(err1, err2, err3); err != nil {
			return err
		}
	}
	if route.Pick != nil {
		out.add("pick: ", *route.Pick)
		steps, err := route.Picked(found)
		out.add("", steps...)
		return err
	}
	out.add("", route.Steps...)
	return nil
}

func (out *printout) insert(p *plan.Plan, args []driver.NamedValue) error {
	selection, err := p.Selection(args, true)
	if err != nil {
		return err
	}
	if selection != nil {
		out.add("select: ", selection.Route.Steps...)
		return nil
	}
	batch, err := p.InsertRows(args, nil, true)
	if err != nil {
		return err
	}
	byShard := make([][]int, p.Target.Layout.Shards)
	for i := range batch.Rows {
		if batch.Rows[i].NeedsID && !batch.Number(i, int64(100+i), math.MaxInt64) {
			return errors.New("the ID does not fit")
		}
		byShard[batch.Rows[i].Shard] = append(byShard[batch.Rows[i].Shard], i)
		if batch.Rows[i].IDLacksSlot {
			elsewhere, err := batch.Elsewhere("main", []int{i}, true)
			if out.add("elsewhere: ", elsewhere); err != nil {
				return err
			}
		}
	}
	for _, rows := range byShard {
		if len(rows) > 0 {
			statement, err := batch.Statement(rows, plan.AsWritten)
			if out.add("", statement); err != nil {
				return err
			}
		}
	}
	return nil
}
