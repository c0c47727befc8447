// Command bench measures speed as ratios between contenders, which are ways to do the same
// work on the same servers. In a round, each contender runs for one turn. A machine's speed
// drifts, so figures are divided only within a round. With no argument it runs every suite.
//
//	bench [-rounds 15] [-turn 200ms] [-rows 1000000] [-work Create] [-server mysql] [suite...]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/gormshard/gormshard/internal/dev/devserver"
)

var suites = map[string]func(context.Context, *harness) error{
	"ids":    benchSources,
	"buffer": benchBuffer,
	"plugin": benchPlugin,
	"email":  benchEmail,
	"split":  benchSplit,
	"scale":  benchScale,
}

func main() {
	h := &harness{out: os.Stdout, work: regexp.MustCompile("")}
	flag.IntVar(&h.rounds, "rounds", 15, "turns that each contender gets")
	flag.DurationVar(&h.turn, "turn", 200*time.Millisecond, "measured time of one turn")
	flag.Int64Var(&h.rows, "rows", 1_000_000, "rows in the plugin's tables")
	flag.Func("work", "a regular expression for the plugin's comparisons to run", func(pattern string) (err error) {
		h.work, err = regexp.Compile(pattern)
		return err
	})
	kind := flag.String("server", "", "mysql or mariadb; the default is the first that this machine has")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, h, devserver.Kind(*kind), flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, h *harness, kind devserver.Kind, names []string) (err error) {
	known := slices.Sorted(maps.Keys(suites))
	for _, name := range names {
		if suites[name] == nil {
			return fmt.Errorf("there is no suite %q; choose from %v, after any flags", name, known)
		}
	}
	if len(names) == 0 {
		names = known
	}
	if h.rounds < 1 || h.turn <= 0 {
		return errors.New("-rounds and -turn must be positive")
	}
	if h.servers, err = startServers(ctx, kind); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.servers.stop()) }()
	if err := h.printSetting(ctx); err != nil {
		return err
	}
	for _, name := range names {
		if err := suites[name](ctx, h); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
