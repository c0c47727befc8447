// Command withservers runs a command with MySQL, MariaDB and Redis named in its
// environment, installing and starting those that are not named already.
// Without a command it only installs them.
//
//	withservers [command [argument...]]
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/internal/dev/devserver"
)

func main() {
	devserver.Main("withservers", func(ctx context.Context) error { return run(ctx, os.Args[1:]) })
}

func run(ctx context.Context, argv []string) (err error) {
	kinds, err := install(ctx)
	if err != nil || len(argv) == 0 {
		return err
	}

	servers := make([]*devserver.Server, len(kinds))
	defer func() {
		for _, server := range servers {
			if server != nil {
				err = errors.Join(err, server.Stop())
			}
		}
	}()
	starts, startCtx := errgroup.WithContext(ctx)
	for i, kind := range kinds {
		starts.Go(func() (err error) {
			servers[i], err = devserver.Obtain(startCtx, kind, &devserver.Options{Log: os.Stderr})
			return err
		})
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	return runCommand(ctx, argv, servers)
}

// install returns the kinds that can be had. Outside CI, one SQL server will do.
func install(ctx context.Context) ([]devserver.Kind, error) {
	var kinds []devserver.Kind
	var missing error
	for _, kind := range []devserver.Kind{devserver.MySQL, devserver.MariaDB} {
		if err := devserver.Install(ctx, kind, os.Stderr); err != nil {
			missing = errors.Join(missing, err)
		} else {
			kinds = append(kinds, kind)
		}
	}
	if missing != nil {
		if len(kinds) == 0 || devserver.BothRequired() {
			return nil, missing
		}
		fmt.Fprintf(os.Stderr, "%v\nGoing on with %s only.\n", missing, kinds[0].Product())
	}
	// The tests start Vitess themselves. Built here, it is not built by several of them at once.
	_, err := devserver.VitessProgram(ctx, "vtcombo", os.Stderr)
	if os.Getenv("GORMSHARD_SOAK") == "1" {
		err = errors.Join(err, devserver.InstallCluster(ctx, os.Stderr))
	}
	return append(kinds, devserver.Redis), errors.Join(err, devserver.Install(ctx, devserver.Redis, os.Stderr))
}

func runCommand(ctx context.Context, argv []string, servers []*devserver.Server) error {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = os.Environ()
	for _, server := range servers {
		cmd.Env = append(cmd.Env, server.Environ())
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", argv[0], err)
	}
	return nil
}
