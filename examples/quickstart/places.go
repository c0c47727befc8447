package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/gormshard/gormshard/internal/dev/devserver"
)

// A place is a physical table, as a connection without the plugin or Vitess reaches it.
// Of n places, the one at i has the users with uid % n = i.
type place struct{ name, dsn, table string }

func tablesIn(dsn string) (places []place) {
	for i := range shards {
		table := fmt.Sprintf("users_%02d", i)
		places = append(places, place{table, dsn, table})
	}
	return places
}

// onVitess runs the program on an empty keyspace, where each shard is a database with one table of users.
func onVitess(ctx context.Context) error {
	if err := devserver.Install(ctx, devserver.MySQL, os.Stderr); err != nil {
		return err
	}
	keyspace, err := devserver.StartKeyspace(ctx, devserver.KeyspaceOptions{Shards: 2, Log: os.Stderr})
	if err != nil {
		return err
	}
	var places []place
	for _, shard := range keyspace.Shards {
		places = append(places, place{"shop/" + shard, keyspace.MySQL.DSN(keyspace.Database(shard)), "users"})
	}
	return errors.Join(run(ctx, keyspace.DSN(), places), keyspace.Stop())
}

func showRows(ctx context.Context, places []place) error {
	fmt.Println("\nRows in each shard, over a direct connection:")
	total := 0
	for i, p := range places {
		direct, err := sql.Open("mysql", p.dsn)
		if err != nil {
			return err
		}
		var rows int
		err = direct.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+p.table+" WHERE uid % ? = ?", len(places), i).Scan(&rows)
		if err := errors.Join(err, direct.Close()); err != nil {
			return err
		}
		fmt.Printf("  %s %5d\n", p.name, rows)
		total += rows
	}
	fmt.Printf("  total    %5d\n", total)
	if total != goroutines*usersEach {
		return errors.New("some users are not in the shard that their uid names")
	}
	return nil
}
