// Command shardctl splits live tables into shards, and looks after them. See docs/split.md.
//
// Each subcommand is one call of package split, which does the work. This package only
// reads flags, asks for confirmation and prints. Nothing that it prints holds a password from a DSN.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/gormshard/gormshard/shard/split"
)

// The exit codes.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitUnfit   = 3 // a check failed, or verify or status found a problem
	exitBusy    = 4
	exitStopped = 130
)

func main() {
	// Later signals are caught too, as the process must not exit while a cut-over has the table renamed away.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// With this, a closed pipe is an error rather than sudden death.
	signal.Ignore(syscall.SIGPIPE)
	c := &cli{}
	code := c.finish(ctx, c.root().ExecuteContext(ctx))
	stop()
	os.Exit(code)
}

// finish reports an error, and returns the exit code.
func (c *cli) finish(ctx context.Context, err error) int {
	if err == nil {
		return 0
	}
	code, message := exitFailed, err.Error()
	switch {
	case !c.started || errors.As(err, new(usageError)):
		code, message = exitUsage, message+"; see shardctl --help"
	case ctx.Err() != nil:
		code = exitStopped
		if errors.Is(err, context.Canceled) {
			message = "stopped; the same command goes on from here"
		}
	case errors.Is(err, split.ErrCheckFailed) || errors.Is(err, errProblems):
		code = exitUnfit
	case errors.Is(err, split.ErrBusy):
		code = exitBusy
	}
	message = withoutPasswords(message)
	if c.json {
		_ = writeJSON(os.Stderr, map[string]string{"error": message}) // there is nowhere left to report to
	} else {
		fmt.Fprintln(os.Stderr, "shardctl:", message)
	}
	return code
}
