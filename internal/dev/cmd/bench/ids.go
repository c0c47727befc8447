package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"

	"github.com/redis/go-redis/v9"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/idsource/redisid"
	"github.com/gormshard/gormshard/idsource/snowflake"
)

const sequence = "users"

var idGoroutines = []int{1, 32}

type closableSource interface {
	idsource.Source
	io.Closer
}

type openSource func() (closableSource, error)

// benchSources takes one ID a call from every source.
func benchSources(ctx context.Context, h *harness) error {
	return h.servers.withDatabase(ctx, func(d database) (err error) {
		db, prefix := d.DB, d.name
		client := redis.NewClient(&redis.Options{Addr: h.servers.redis.Addr()})
		defer client.Close()
		defer func() { err = errors.Join(err, deleteKeys(context.WithoutCancel(ctx), client, prefix)) }()
		durable, err := mysqlid.NewCounter(db, &mysqlid.CounterOptions{Table: "behind_redis"})
		if err != nil {
			return err
		}
		defer durable.Close()

		lastInsertID := func() (closableSource, error) { return mysqlid.NewLastInsertID(db, nil) }
		ticket := func() (closableSource, error) { return mysqlid.NewTicket(db, nil) }
		redisCounter := func() (closableSource, error) {
			return redisid.NewCounter(client, durable, &redisid.CounterOptions{Prefix: prefix})
		}
		redisQueue := func() (closableSource, error) {
			return redisid.NewQueue(client, durable, &redisid.QueueOptions{Prefix: prefix})
		}
		contenders := []contender{
			bare("Counter", openCounter(db)),
			bare("LastInsertID", lastInsertID),
			bare("Ticket", ticket),
			bare("Redis counter", redisCounter),
			bare("Redis queue", redisQueue),
			bare("Snowflake", func() (closableSource, error) { return snowflake.New(db, nil) }),
			buffered("Counter, buffered", openCounter(db), nil),
			buffered("LastInsertID, buffered", lastInsertID, nil),
			buffered("Ticket, buffered", ticket, nil),
			buffered("Redis counter, buffered", redisCounter, nil),
			buffered("Redis queue, buffered", redisQueue, nil),
		}
		for _, goroutines := range idGoroutines {
			rates, err := h.rates(ctx, goroutines, contenders...)
			if err != nil {
				return err
			}
			if err := h.printRates(fmt.Sprintf("ids: one ID a call, goroutines: %d", goroutines), rates, rates[0]); err != nil {
				return err
			}
		}
		return nil
	})
}

func openCounter(db *sql.DB) openSource {
	return func() (closableSource, error) { return mysqlid.NewCounter(db, nil) }
}

func bare(name string, open openSource) contender {
	return contender{name, func(context.Context) (operation, func() error, error) {
		source, err := open()
		if err != nil {
			return nil, nil, err
		}
		return func(ctx context.Context) error {
			_, err := source.Reserve(ctx, sequence, 1)
			return err
		}, source.Close, nil
	}}
}

func buffered(name string, open openSource, options *idsource.BufferOptions) contender {
	return contender{name, func(context.Context) (operation, func() error, error) {
		source, err := open()
		if err != nil {
			return nil, nil, err
		}
		buffer := idsource.NewBuffer(source, options)
		return func(ctx context.Context) error {
			_, err := buffer.Next(ctx, sequence)
			return err
		}, func() error { return errors.Join(buffer.Close(), source.Close()) }, nil
	}}
}

func deleteKeys(ctx context.Context, client *redis.Client, prefix string) error {
	keys, err := client.Keys(ctx, prefix+":*").Result()
	if err != nil || len(keys) == 0 {
		return err
	}
	return client.Del(ctx, keys...).Err()
}
