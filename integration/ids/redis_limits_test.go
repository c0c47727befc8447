package ids_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/gormshard/gormshard/idsource/redisid"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

func TestRedisWithoutTIME(t *testing.T) {
	server := ownRedis(t)
	server.do(t, "ACL", "SETUSER", "default", "-time")
	in := site{DSN: testdb.New(t, anyKind()).DSN, Redis: []string{server.Addr()}}.instance(t)
	counter := own(in, must(redisid.NewCounter(in.redis(), in.counter(), &redisid.CounterOptions{BlockSize: 3})))
	queue := in.queue(redisid.QueueOptions{BlockSize: 3})
	var issued ledger
	for range 10 {
		issued.record(reserve(t, counter, 2)...)
		issued.record(reserve(t, queue, 2)...)
	}
	issued.expectNoRepeat(t, "Redis without TIME")
	check(t, queue.Return(t.Context(), users, reserve(t, queue, 1)))

	server.do(t, "ACL", "SETUSER", "default", "-ltrim")
	expectError(t, errorOf(queue.Reserve(t.Context(), users, 1)), "allow this user LTRIM")
}

func TestRedisQueueWaitsWhileItsSlotMoves(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t)
	in := site{DSN: testdb.New(t, anyKind()).DSN, Redis: []string{nodes[0].Addr(), nodes[1].Addr()}}.instance(t)
	queue := in.queue(redisid.QueueOptions{BlockSize: 20})
	slot := nodes[0].do(t, "CLUSTER", "KEYSLOT", users).(int64)
	from, to := nodes[slot/8192], nodes[1-slot/8192]
	var issued ledger
	issued.record(reserve(t, queue, 1)...)

	// The move stands still after no key, after one of the two, and after both.
	for keys := range 3 {
		spare := reserve(t, queue, 1)
		eventually(t, "the list is filled", func() bool { return must(queue.Depth(t.Context(), users)) >= 5 })
		fromID, toID := from.do(t, "CLUSTER", "MYID"), to.do(t, "CLUSTER", "MYID")
		to.do(t, "CLUSTER", "SETSLOT", slot, "IMPORTING", fromID)
		from.do(t, "CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
		move := func(count int) {
			host, port, _ := net.SplitHostPort(to.Addr())
			for _, key := range from.do(t, "CLUSTER", "GETKEYSINSLOT", slot, count).([]any) {
				from.do(t, "MIGRATE", host, port, key, 0, 5000)
			}
		}
		move(keys)

		calls := []func(ctx context.Context) error{
			func(ctx context.Context) error {
				ids, err := queue.Reserve(ctx, users, 30)
				issued.record(ids...)
				return err
			},
			func(ctx context.Context) error { return queue.Return(ctx, users, spare) },
			func(ctx context.Context) error { return queue.AdvancePast(ctx, users, 1) },
		}
		done := make(chan error, len(calls))
		for _, call := range calls {
			go func() { done <- call(t.Context()) }()
		}
		// A return has a new key, so neither node can serve it until the move ends.
		short, cancel := context.WithTimeout(t.Context(), 700*time.Millisecond)
		err := queue.Return(short, users, []int64{1 << 40})
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || strings.Contains(err.Error(), "TRYAGAIN") {
			t.Errorf("with %d keys moved: got %v, want the deadline", keys, err)
		}

		move(100)
		to.do(t, "CLUSTER", "SETSLOT", slot, "NODE", toID)
		from.do(t, "CLUSTER", "SETSLOT", slot, "NODE", toID)
		for range calls {
			check(t, <-done)
		}
		from, to = to, from
	}
	if n := issued.expectNoRepeat(t, "a queue on the move"); n != 91 {
		t.Errorf("%d IDs were issued, want 91", n)
	}
}
