// Service is a small HTTP service for users and their orders, assembled by Wire. Both tables
// have 16 shards, and an order is in the shard of its user. docs/wire.md lists the routes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gormshard/gormshard/internal/dev/devserver"
)

const shutdownTimeout = 15 * time.Second

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on")
	dsn := flag.String("dsn", "", "database, as user:password@tcp(host:port)/name (default: a throwaway one)")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	serveOn := func(dsn string) error { return serve(ctx, *addr, dataSource(dsn)) }
	var err error
	if *dsn == "" {
		err = devserver.WithDatabase(ctx, os.Stderr, serveOn)
	} else {
		err = serveOn(*dsn)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// serve runs until ctx ends, then lets the requests in flight finish.
func serve(ctx context.Context, addr string, dsn dataSource) error {
	handler, cleanup, err := newHandler(ctx, dsn)
	if err != nil {
		return err
	}
	defer cleanup()

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Printf("Listening on http://%s\n", listener.Addr())
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	return errors.Join(server.Shutdown(ctx), server.Close())
}
