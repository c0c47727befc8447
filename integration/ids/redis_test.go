package ids_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/idsource/redisid"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

func redisSite(t *testing.T) (site, *testdb.Database) {
	d := testdb.New(t, anyKind())
	return redisQueue.siteIn(t, d), d
}

func depth(t *testing.T, queue *redisid.Queue) int { return must(queue.Depth(t.Context(), users)) }

func TestRedisSourcesCountTogether(t *testing.T) {
	eachRecipe(t, []recipe{redisCounter, redisQueue}, func(t *testing.T, r recipe, d *testdb.Database) {
		s := r.siteIn(t, d)
		first, second := r.open(t, s), r.open(t, s)
		expectIDs(t, reserve(t, first, 2), 1, 2)
		expectIDs(t, reserve(t, second, 1), 3)
		check(t, first.AdvancePast(t.Context(), users, 498))
		expectIDs(t, reserve(t, second, 4), 499, 500, 501, 502)
		if ids := reserve(t, first, 25_000); !slices.IsSorted(ids) || ids[0] != 503 || ids[len(ids)-1] != 25_502 {
			t.Errorf("a large batch runs from %d to %d", ids[0], ids[len(ids)-1])
		}
	})
}

func TestRedisCounterOverASourceWithSteps(t *testing.T) {
	s, _ := redisSite(t)
	in := s.instance(t)
	durable := own(in, must(mysqlid.NewTicket(in.db(s.DSN+evenLane), nil)))
	source := own(in, must(redisid.NewCounter(in.redis(), durable, &redisid.CounterOptions{Prefix: s.Prefix, BlockSize: 10})))
	expectIDs(t, reserve(t, source, 3), 2, 4, 6)
	check(t, source.AdvancePast(t.Context(), users, 17))
	expectIDs(t, reserve(t, source, 3), 18, 20, 22)
}

func TestRedisSourcesOutliveTheirDurableRecord(t *testing.T) {
	eachRecipe(t, []recipe{redisCounter, redisQueue}, func(t *testing.T, r recipe, d *testdb.Database) {
		s := r.siteIn(t, d)
		var issued ledger
		issued.record(reserve(t, r.open(t, s), 100)...)
		execute(t, d.Direct, "DELETE FROM auto_id")
		issued.record(reserve(t, r.open(t, s), 600)...) // Redis remembers how far it got
		issued.expectNoRepeat(t, r.name)

		s.Prefix += ":lost"
		execute(t, d.Direct, "DELETE FROM auto_id")
		expectAbove(t, must(r.open(t, s).Reserve(withRowsUpTo(t, 7000), users, 1)), 7000)
	})
}

func TestRedisSourcesRideOutADurableOutage(t *testing.T) {
	eachRecipe(t, []recipe{redisCounter, redisQueue}, func(t *testing.T, r recipe, d *testdb.Database) {
		var net network
		s := r.siteIn(t, d)
		s.DSN = net.throughDSN(t, s.DSN)
		source := r.open(t, s)
		reserve(t, source, 1)
		net.proxies[0].Stop()
		reserve(t, source, 499)
		expectError(t, errorOf(source.Reserve(t.Context(), users, 1)), "lease a block")
		check(t, net.proxies[0].Start())
		expectIDs(t, reserve(t, source, 1), 501)
	})
}

// observed runs a hook before each lease from a real durable source.
type observed struct {
	idsource.Source
	hook func(context.Context)
}

func (o observed) Reserve(ctx context.Context, name string, n int) ([]int64, error) {
	o.hook(ctx)
	return o.Source.Reserve(ctx, name, n)
}

func TestQueueIsRefilledBelowLowWaterByOneProcess(t *testing.T) {
	s, _ := redisSite(t)
	var leases atomic.Int32
	queues := make([]*redisid.Queue, 8)
	for i := range queues {
		in := s.instance(t)
		durable := observed{in.counter(), func(context.Context) { leases.Add(1); time.Sleep(50 * time.Millisecond) }}
		check(t, durable.AdvancePast(t.Context(), users, 0))
		queues[i] = own(in, must(redisid.NewQueue(in.redis(), durable, &redisid.QueueOptions{Prefix: s.Prefix, BlockSize: 100, LowWater: 60})))
	}
	takeEach := func(n int) {
		together(t, len(queues), func(i int) error { return errorOf(queues[i].Reserve(t.Context(), users, n)) })
	}
	if depth(t, queues[0]) != 0 {
		t.Fatal("a new queue is not empty")
	}
	if takeEach(5); depth(t, queues[0]) != 60 || leases.Load() != 1 {
		t.Fatalf("at the mark the depth is %d after %d leases", depth(t, queues[0]), leases.Load())
	}
	takeEach(1)
	eventually(t, "the queue is refilled", func() bool { return depth(t, queues[0]) == 152 })
	if leases.Load() != 2 {
		t.Errorf("%d blocks were leased", leases.Load())
	}
}

func TestStalledRefillIsTakenOver(t *testing.T) {
	t.Parallel()
	s, _ := redisSite(t)
	in := s.instance(t)
	stalled, resume := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() { close(stalled); <-resume })
	durable := observed{in.counter(), func(context.Context) { stall() }}
	slow := own(in, must(redisid.NewQueue(in.redis(), durable, &redisid.QueueOptions{Prefix: s.Prefix})))
	var issued ledger
	together(t, 2, func(i int) error {
		var source idsource.Source = slow
		if i == 1 {
			<-stalled
			defer close(resume)
			source = redisQueue.open(t, s)
		}
		ids, err := source.Reserve(t.Context(), users, 10)
		issued.record(ids...)
		return err
	})
	issued.expectNoRepeat(t, "Queue")
}

func TestQueueShuffles(t *testing.T) {
	s, _ := redisSite(t)
	ids := reserve(t, s.instance(t).queue(redisid.QueueOptions{BlockSize: 1000, Shuffle: true}), 1000)
	rises := 0
	for i := range ids[1:] {
		if ids[i+1] > ids[i] {
			rises++
		}
	}
	slices.Sort(ids)
	if rises < 400 || rises > 600 || ids[0] != 1 || ids[999] != 1000 {
		t.Errorf("%d of 999 IDs are above the one before, and they run from %d to %d", rises, ids[0], ids[999])
	}
}

func TestQueueTakesIDsBack(t *testing.T) {
	s, _ := redisSite(t)
	queue := s.instance(t).queue(redisid.QueueOptions{Withhold: func(id int64) bool { return id == 4 }})
	giveBack := func(ids ...int64) { check(t, queue.Return(t.Context(), users, ids)) }
	expectIDs(t, reserve(t, queue, 5), 1, 2, 3, 5, 6)
	giveBack()
	giveBack(2, 5, 2)
	giveBack(5, 4, 7, 0, -3, 99_999, math.MaxInt64) // queued, withheld or never issued
	expectIDs(t, reserve(t, queue, 4), 2, 5, 7, 8)

	giveBack(2)
	check(t, queue.AdvancePast(t.Context(), users, 7))
	giveBack(7, 8)
	expectIDs(t, reserve(t, queue, 2), 8, 9)

	many := reserve(t, queue, 250)
	giveBack(many...)
	if again := reserve(t, queue, 250); !slices.Equal(slices.Sorted(slices.Values(again)), many) {
		t.Errorf("returned %v and got %v", many, again)
	}

	deleteKeys(t, s)
	giveBack(9)
	expectIDs(t, reserve(t, queue, 1), 10_001)
	giveBack(8)
	expectIDs(t, reserve(t, queue, 1), 10_002)
}

func TestVanityNumbersAreNeverIssued(t *testing.T) {
	s, _ := redisSite(t)
	// A process from before the rule has filled the list.
	earlier := s.instance(t).queue(redisid.QueueOptions{})
	check(t, earlier.AdvancePast(t.Context(), users, 88_880))
	reserve(t, earlier, 1)
	queue := s.instance(t).queue(redisid.QueueOptions{Withhold: redisid.Vanity, BlockSize: 100})
	for _, vanity := range []int64{88888, 123456, 1314520} {
		check(t, queue.AdvancePast(t.Context(), users, vanity-2))
		expectIDs(t, reserve(t, queue, 2), vanity-1, vanity+1)
	}
}

func TestWideWithholdingRules(t *testing.T) {
	s, _ := redisSite(t)
	short := s.instance(t).queue(redisid.QueueOptions{BlockSize: 10, Withhold: func(id int64) bool { return id < 100_000 }})
	expectIDs(t, reserve(t, short, 1), 100_000)
	all := s.instance(t).queue(redisid.QueueOptions{Withhold: func(int64) bool { return true }})
	expectError(t, errorOf(all.Reserve(t.Context(), "orders", 1)), "withheld")
}

func TestVanityNumbersAreClaimedOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := redisQueue.siteIn(t, d)
		open := func() *redisid.Queue { return s.instance(t).queue(redisid.QueueOptions{Withhold: redisid.Vanity}) }
		expectIDs(t, must(open().Unclaimed(t.Context(), users, 87654, 99999)), 87654, 88888, 98765, 99999)

		var winners atomic.Int32
		together(t, 16, func(int) error {
			err := open().Claim(t.Context(), users, 88888)
			if err == nil {
				winners.Add(1)
			} else if !errors.Is(err, redisid.ErrClaimed) {
				return err
			}
			return nil
		})
		if winners.Load() != 1 {
			t.Fatalf("%d callers claimed one number", winners.Load())
		}

		deleteKeys(t, s)
		queue := open()
		if err := queue.Claim(t.Context(), users, 88888); !errors.Is(err, redisid.ErrClaimed) {
			t.Errorf("a second claim, after Redis lost everything: %v", err)
		}
		expectIDs(t, must(queue.Unclaimed(t.Context(), users, 87654, 99999)), 87654, 98765, 99999)
		expectIDs(t, must(queue.Unclaimed(t.Context(), users, math.MaxInt64-5, math.MaxInt64)))
		expectIDs(t, reserve(t, queue, 1), 1)
		check(t, queue.Claim(t.Context(), "Users", 88888))
		expectError(t, queue.Claim(t.Context(), users, 88889), "not withheld")
		expectError(t, errorOf(queue.Unclaimed(t.Context(), users, math.MinInt64, math.MaxInt64)), "too wide")
	})
}

func TestClaimWhoseReplyIsLostIsStillWon(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		var net network
		in := site{}.instance(t)
		// Without a prepare step, the first reply that goes missing is the INSERT's.
		claims := own(in, must(mysqlid.NewClaims(in.db(net.throughDSN(t, d.DSN+"&interpolateParams=true")), nil)))
		must(claims.Claim(t.Context(), users, 11111))
		cure := net.swallowReplies(t)
		together(t, 2, func(i int) error {
			if i == 1 {
				defer cure()
				eventually(t, "the claim is stored", func() bool { return queryInt(t, d.Direct, "SELECT COUNT(*) FROM id_claims") == 2 })
				return nil
			}
			won, err := claims.Claim(t.Context(), users, 22222)
			if err == nil && !won {
				return errors.New("the caller lost to its own claim")
			}
			return err
		})
	})
}

func TestDamagedRedisKeysGiveAnError(t *testing.T) {
	s, _ := redisSite(t)
	client := s.instance(t).redis()
	for _, r := range []recipe{redisCounter, redisQueue} {
		source := r.open(t, s)
		reserve(t, source, 1)
		check(t, client.HSet(t.Context(), s.Prefix+":v1:{users}:counter", "block", "1:0:x").Err())
		check(t, client.LPush(t.Context(), s.Prefix+":v1:{users}:ids", "-7").Err())
		expectError(t, errorOf(source.Reserve(t.Context(), users, 1)), "delete them")
	}
}
