package split_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/shard/split"
)

func ExampleAdmin_Split() {
	ctx := context.Background()
	err := devserver.WithDatabase(ctx, nil, func(dsn string) error { // a throwaway database
		admin, err := split.Open(ctx, dsn, nil)
		if err != nil {
			return err
		}
		defer admin.Close()
		if err := createUsers(dsn); err != nil {
			return err
		}
		_, errSplit := admin.Split(ctx, "users", split.Options{Shards: 4})
		found, err := admin.Locate(ctx, "users", "6")
		for _, shard := range found {
			fmt.Println(shard.Table, shard.Rows)
		}
		return errors.Join(errSplit, err)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: users_2 1
}

func createUsers(dsn string) error {
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Exec("CREATE TABLE users (id BIGINT PRIMARY KEY) SELECT 6 AS id")
	return err
}
