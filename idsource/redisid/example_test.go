package redisid_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/idsource/redisid"
)

func ExampleNewQueue() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")})
	db, err := sql.Open("mysql", os.Getenv("DSN"))
	if err != nil {
		log.Fatal(err)
	}
	durable, errCounter := mysqlid.NewCounter(db, nil)
	claims, errClaims := mysqlid.NewClaims(db, nil)
	queue, errQueue := redisid.NewQueue(client, durable, &redisid.QueueOptions{
		Shuffle: true, Withhold: redisid.Vanity, Claims: claims,
	})
	if err := errors.Join(errCounter, errClaims, errQueue); err != nil {
		log.Fatal(err)
	}
	defer queue.Close()

	fmt.Println(queue.Reserve(ctx, "users", 3))
	fmt.Println(queue.Unclaimed(ctx, "users", 80_000, 99_999))
	if err := queue.Claim(ctx, "users", 88888); errors.Is(err, redisid.ErrClaimed) {
		fmt.Println("someone was quicker")
	}
}

func ExampleVanity() {
	for _, id := range []int64{88888, 123456, 1314520, 88889} {
		fmt.Println(id, redisid.Vanity(id))
	}
	// Output:
	// 88888 true
	// 123456 true
	// 1314520 true
	// 88889 false
}
