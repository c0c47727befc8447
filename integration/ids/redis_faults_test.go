package ids_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/idsourcetest"
	"github.com/gormshard/gormshard/idsource/redisid"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

type redisServer struct {
	*devserver.Server
	client *redis.Client
}

func ownRedis(t *testing.T, args ...string) redisServer {
	server := testdb.Own(t, devserver.Redis, append(args, "--repl-diskless-sync-delay", "0")...)
	return redisServer{server, closing(t, redis.NewClient(&redis.Options{Addr: server.Addr()}))}
}

func (s redisServer) do(t *testing.T, command ...any) any {
	t.Helper()
	reply, err := s.client.Do(t.Context(), command...).Result()
	check(t, err)
	return reply
}

// follow makes s an up-to-date replica of primary.
func (s redisServer) follow(t *testing.T, primary redisServer) {
	host, port, _ := net.SplitHostPort(primary.Addr())
	s.do(t, "REPLICAOF", host, port)
	marker := rand.Text()
	primary.do(t, "SET", "marker", marker)
	eventually(t, "the replica has caught up", func() bool { return s.client.Get(t.Context(), "marker").Val() == marker })
}

func (s redisServer) promote(t *testing.T) { s.do(t, "REPLICAOF", "NO", "ONE") }

// A redisScene draws IDs, each time as a new process and well inside one block,
// so that only the fence stands between a stale key and a repeat.
type redisScene struct {
	t      *testing.T
	recipe recipe
	dsn    string
	issued ledger
}

func (s *redisScene) draw(addrs ...string) {
	s.t.Helper()
	in := site{DSN: s.dsn, Redis: addrs}.instance(s.t)
	defer in.Close()
	s.issued.record(reserve(s.t, s.recipe.build(in), 20)...)
}

var redisEvents = map[string]func(*testing.T, *redisScene, redisServer){
	"Flush": func(t *testing.T, s *redisScene, server redisServer) {
		server.do(t, "FLUSHALL")
		server.do(t, "SCRIPT", "FLUSH")
	},
	"Eviction": func(t *testing.T, s *redisScene, server redisServer) {
		server.do(t, "CONFIG", "SET", "maxmemory-policy", "allkeys-random")
		server.do(t, "CONFIG", "SET", "maxmemory", 1)
		eventually(t, "every key is evicted", func() bool { return server.client.DBSize(t.Context()).Val() == 0 })
		server.do(t, "CONFIG", "SET", "maxmemory", 0)
	},
	"OneKeyLost": func(t *testing.T, s *redisScene, server redisServer) {
		for _, key := range server.client.Keys(t.Context(), "*").Val() {
			server.do(t, "DEL", key)
			s.draw(server.Addr())
		}
	},
	"OldSnapshot": func(t *testing.T, s *redisScene, server redisServer) {
		server.do(t, "SAVE")
		for range 2 {
			s.draw(server.Addr())
			check(t, server.Kill())
			check(t, server.Restart(t.Context()))
			if server.do(t, "DBSIZE") == int64(0) {
				t.Fatal("the snapshot was not loaded")
			}
		}
	},
	"StaleFailover": func(t *testing.T, s *redisScene, server redisServer) {
		replica := staleReplica(t, s, server)
		s.draw(replica.Addr())
		s.draw(server.Addr()) // by a client that has not heard of the failover
		check(t, server.Kill())
		s.draw(replica.Addr())
		check(t, server.Restart(t.Context()))
	},
	// The stale keys come back to the process that wrote them: run_id is the same.
	"Failback": func(t *testing.T, s *redisScene, server redisServer) {
		server.follow(t, staleReplica(t, s, server))
		server.promote(t)
	},
	// Both servers have the same master_replid.
	"WritableReplica": func(t *testing.T, s *redisScene, server redisServer) {
		replica := ownRedis(t, "--replica-read-only", "no")
		replica.follow(t, server)
		s.draw(server.Addr())
		replica.follow(t, server)
		s.draw(replica.Addr())
	},
}

// staleReplica returns a promoted replica that has missed the last draw.
func staleReplica(t *testing.T, s *redisScene, primary redisServer) redisServer {
	replica := ownRedis(t)
	replica.follow(t, primary)
	s.draw(primary.Addr()) // the first replica changes master_replid, so stamp the keys anew
	replica.follow(t, primary)
	replica.promote(t)
	s.draw(primary.Addr())
	return replica
}

func TestRedisEvents(t *testing.T) {
	for name, event := range redisEvents {
		t.Run(name, func(t *testing.T) {
			eachRecipe(t, []recipe{redisCounter, shuffledQueue}, func(t *testing.T, r recipe, d *testdb.Database) {
				scene, server := &redisScene{t: t, recipe: r, dsn: d.DSN}, ownRedis(t)
				scene.draw(server.Addr())
				event(t, scene, server)
				scene.draw(server.Addr())
				scene.issued.expectNoRepeat(t, r.name)
			})
		})
	}
}

func TestRedisFlushesUnderLoadSoak(t *testing.T) {
	eachRecipe(t, redisRecipes, func(t *testing.T, r recipe, d *testdb.Database) {
		server := ownRedis(t)
		issued, stop := startLoad(t, r, site{DSN: d.DSN, Redis: []string{server.Addr()}}, 4)
		for range rounds(25, 1000) {
			issued.awaitCalls(t, 4)
			server.do(t, "FLUSHALL")
		}
		stop()
		t.Logf("%d IDs", issued.expectNoRepeat(t, r.name))
	})
}

// resender sends each script twice, as go-redis does when a reply is lost, and
// lets others act in between.
type resender struct {
	redis.Scripter
	between func()
}

func (r resender) EvalSha(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	if first := r.Scripter.EvalSha(ctx, sha, keys, args...); first.Err() != nil {
		return first
	}
	r.between()
	return r.Scripter.EvalSha(ctx, sha, keys, args...)
}

func TestResentScriptsRepeatNothing(t *testing.T) {
	t.Parallel()
	eachRecipe(t, []recipe{redisCounter, redisQueue}, func(t *testing.T, r recipe, d *testdb.Database) {
		s := r.siteIn(t, d)
		var issued ledger
		other, in := r.open(t, s), s.instance(t)
		direct := in.redis()
		// The other process takes only what is there, so that the refills are the resent ones.
		client := resender{direct, func() {
			if stocked(t, direct, s.Prefix) {
				ids, _ := other.Reserve(t.Context(), users, 1)
				issued.record(ids...)
			}
		}}
		var source idsource.Source = own(in, must(redisid.NewCounter(client, in.counter(), &redisid.CounterOptions{Prefix: s.Prefix, BlockSize: 40})))
		if r.name == redisQueue.name {
			source = own(in, must(redisid.NewQueue(client, in.counter(), &redisid.QueueOptions{Prefix: s.Prefix, BlockSize: 40})))
		}
		for range 15 {
			ids := reserve(t, source, 4)
			issued.record(ids[1:]...)
			if queue, ok := source.(*redisid.Queue); ok {
				check(t, queue.Return(t.Context(), users, ids[:1]))
			}
		}
		check(t, source.(io.Closer).Close())
		issued.record(reserve(t, other, 50)...)
		issued.expectNoRepeat(t, r.name)
	})
}

func stocked(t *testing.T, client redis.UniversalClient, prefix string) bool {
	state := client.HGetAll(t.Context(), prefix+":v1:{users}:counter").Val()
	return state["taken"] != state["size"] || client.LLen(t.Context(), prefix+":v1:{users}:ids").Val() > 0
}

func TestRedisWithoutINFOIssuesNothing(t *testing.T) {
	eachRecipe(t, []recipe{redisCounter, redisQueue}, func(t *testing.T, r recipe, d *testdb.Database) {
		server := ownRedis(t)
		source := r.open(t, site{DSN: d.DSN, Redis: []string{server.Addr()}})
		reserve(t, source, 1)
		server.do(t, "ACL", "SETUSER", "default", "-info")
		expectError(t, errorOf(source.Reserve(t.Context(), users, 1)), "INFO")
	})
}

func startCluster(t *testing.T) (nodes [2]redisServer) {
	var busPort int
	for i := range nodes {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		busPort = listener.Addr().(*net.TCPAddr).Port
		check(t, listener.Close())
		nodes[i] = ownRedis(t, "--cluster-enabled", "yes", "--cluster-port", fmt.Sprint(busPort))
		nodes[i].do(t, "CLUSTER", "ADDSLOTSRANGE", i*8192, i*8192+8191)
		nodes[i].do(t, "CLUSTER", "SET-CONFIG-EPOCH", i+1)
	}
	host, port, _ := net.SplitHostPort(nodes[1].Addr())
	nodes[0].do(t, "CLUSTER", "MEET", host, port, busPort)
	for _, node := range nodes {
		eventually(t, "the cluster is up", func() bool { return strings.Contains(node.client.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
	}
	return nodes
}

func migrateSlot(t *testing.T, slot any, from, to redisServer) {
	fromID, toID := from.do(t, "CLUSTER", "MYID"), to.do(t, "CLUSTER", "MYID")
	to.do(t, "CLUSTER", "SETSLOT", slot, "IMPORTING", fromID)
	from.do(t, "CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
	host, port, _ := net.SplitHostPort(to.Addr())
	keys := from.do(t, "CLUSTER", "GETKEYSINSLOT", slot, 1000).([]any)
	from.do(t, append([]any{"MIGRATE", host, port, "", 0, 5000, "KEYS"}, keys...)...)
	to.do(t, "CLUSTER", "SETSLOT", slot, "NODE", toID)
	from.do(t, "CLUSTER", "SETSLOT", slot, "NODE", toID)
}

func TestRedisCluster(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t)
	addrs := []string{nodes[0].Addr(), nodes[1].Addr()}
	newSite := func(t *testing.T) site {
		return site{DSN: testdb.New(t, anyKind()).DSN, Redis: addrs, Prefix: rand.Text()}
	}
	signalAll := func(t *testing.T, signal syscall.Signal) {
		for _, node := range nodes {
			check(t, node.Signal(signal))
		}
	}
	slot := nodes[0].do(t, "CLUSTER", "KEYSLOT", users)
	for _, r := range []recipe{redisCounter, shuffledQueue} {
		t.Run(r.name, func(t *testing.T) {
			idsourcetest.Run(t, func(t *testing.T) idsourcetest.Backend {
				s := newSite(t)
				return idsourcetest.Backend{
					Open: func(t *testing.T) idsource.Source { return r.open(t, s) },
					Disconnect: func(t *testing.T) func() {
						signalAll(t, syscall.SIGSTOP)
						return func() { signalAll(t, syscall.SIGCONT) }
					},
				}
			})
		})
	}
	t.Run("NamesWithBraces", func(t *testing.T) {
		queue := newSite(t).instance(t).queue(redisid.QueueOptions{})
		for _, name := range []string{"}", "{}", "a{b}", "}{"} {
			ids, err := queue.Reserve(t.Context(), name, 1)
			check(t, err)
			check(t, queue.Return(t.Context(), name, ids))
			expectIDs(t, must(queue.Reserve(t.Context(), name, 2)), 1, 2)
		}
	})
	t.Run("SlotMigration", func(t *testing.T) {
		owner := int(slot.(int64) / 8192)
		for _, r := range []recipe{redisCounter, redisQueue} {
			scene := &redisScene{t: t, recipe: r, dsn: testdb.New(t, anyKind()).DSN}
			scene.draw(addrs...)
			migrateSlot(t, slot, nodes[owner], nodes[1-owner])
			owner = 1 - owner
			scene.draw(addrs...)
			scene.issued.expectNoRepeat(t, r.name)
		}
	})
}
