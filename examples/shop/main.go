// Shop takes a multi-tenant application from plain tables to shards and back, while its customers keep buying.
// Run it with `make shop`, and read docs/existing-application.md beside it.
//
// Package store is the application, and sharding.go is all that it adds. tour.go has the operator's steps.
// The other files make the load, and compare the shop with a twin database that is never sharded.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gormshard/gormshard/internal/dev/devserver"
)

func main() {
	mariaDB := flag.Bool("mariadb", false, "run on MariaDB, even if MySQL is there")
	flag.Parse()
	devserver.Main("shop", func(ctx context.Context) error {
		kind := devserver.MySQL
		if *mariaDB || !devserver.Available(ctx, kind) {
			kind = devserver.MariaDB
		}
		return run(ctx, kind)
	})
}

// run starts a throwaway primary and its replica, and builds shardctl.
func run(ctx context.Context, kind devserver.Kind) (err error) {
	fmt.Printf("Starting a %s primary and a replica.\n", kind.Product())
	primary, err := devserver.Start(ctx, kind, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, primary.Stop()) }()
	servers, err := devserver.StartReplica(ctx, primary, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, servers.Server.Stop()) }()

	shardctl := filepath.Join(primary.Dir(), "shardctl")
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", shardctl, "github.com/gormshard/gormshard/cmd/shardctl")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build shardctl: %w\n%s", err, output)
	}
	t := &tour{servers: servers, shardctl: shardctl, out: os.Stdout}
	return t.run(ctx)
}
