package ids_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/idsource/redisid"
	"github.com/gormshard/gormshard/idsource/snowflake"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

const (
	oddLane  = "&auto_increment_increment=2&auto_increment_offset=1"
	evenLane = "&auto_increment_increment=2&auto_increment_offset=2"
)

// A site says where a source keeps its state. A client process gets it as JSON.
type site struct {
	DSN, PeerDSN string
	Redis        []string // several addresses are a cluster
	Prefix       string
	Tables       string // if set, it starts the names of the tables, except LastInsertID's
}

// table returns "" for the default name.
func (s site) table(name string) string {
	if s.Tables == "" {
		return ""
	}
	return s.Tables + name
}

// An instance holds what one process would open for a source.
type instance struct {
	site
	opened []io.Closer
}

func own[T io.Closer](in *instance, closer T) T {
	in.opened = append(in.opened, closer)
	return closer
}

func (in *instance) Close() error {
	for _, closer := range slices.Backward(in.opened) {
		_ = closer.Close() // fails when a test has killed the server
	}
	return nil
}

func (in *instance) db(dsn string) *sql.DB { return own(in, must(sql.Open("mysql", dsn))) }

func (in *instance) counter() *mysqlid.Counter {
	return own(in, must(mysqlid.NewCounter(in.db(in.DSN), &mysqlid.CounterOptions{Table: in.table("counters")})))
}

func (in *instance) redis() redis.UniversalClient {
	return own(in, redis.NewUniversalClient(&redis.UniversalOptions{Addrs: in.Redis}))
}

func (in *instance) queue(options redisid.QueueOptions) *redisid.Queue {
	options.Prefix = in.Prefix
	options.Claims = own(in, must(mysqlid.NewClaims(in.db(in.DSN), &mysqlid.ClaimsOptions{Table: in.table("claims")})))
	return own(in, must(redisid.NewQueue(in.redis(), in.counter(), &options)))
}

func (s site) instance(t *testing.T) *instance { return closing(t, &instance{site: s}) }

// A recipe is one way to make IDs.
type recipe struct {
	name  string
	build func(*instance) idsource.Source
}

var (
	counter      = recipe{"Counter", func(in *instance) idsource.Source { return in.counter() }}
	lastInsertID = recipe{"LastInsertID", func(in *instance) idsource.Source {
		return own(in, must(mysqlid.NewLastInsertID(in.db(in.DSN), nil)))
	}}
	ticket = recipe{"Ticket", func(in *instance) idsource.Source {
		return own(in, must(mysqlid.NewTicket(in.db(in.DSN), nil)))
	}}
	ticketPair = recipe{"TicketPair", func(in *instance) idsource.Source {
		peers := []*sql.DB{in.db(in.PeerDSN + evenLane)}
		return own(in, must(mysqlid.NewTicket(in.db(in.DSN+oddLane), &mysqlid.TicketOptions{Peers: peers})))
	}}
	classicSnowflake = recipe{"Snowflake", func(in *instance) idsource.Source {
		return own(in, must(snowflake.New(in.db(in.DSN), &snowflake.Options{Table: in.table("leases")})))
	}}
	smallSnowflake = recipe{"SnowflakeJS", func(in *instance) idsource.Source {
		return own(in, must(snowflake.New(in.db(in.DSN), &snowflake.Options{Table: in.table("leases"), Layout: snowflake.JavaScript()})))
	}}
	// Small blocks, so that faults meet refills often.
	redisCounter = recipe{"RedisCounter", func(in *instance) idsource.Source {
		return own(in, must(redisid.NewCounter(in.redis(), in.counter(), &redisid.CounterOptions{Prefix: in.Prefix, BlockSize: 500})))
	}}
	redisQueue = recipe{"RedisQueue", func(in *instance) idsource.Source {
		return in.queue(redisid.QueueOptions{BlockSize: 500})
	}}
	shuffledQueue = recipe{"ShuffledQueue", func(in *instance) idsource.Source {
		return in.queue(redisid.QueueOptions{BlockSize: 500, Shuffle: true, Withhold: redisid.Vanity})
	}}

	countingRecipes = []recipe{counter, lastInsertID, ticket}
	sqlRecipes      = []recipe{counter, lastInsertID, ticket, ticketPair, classicSnowflake, smallSnowflake}
	redisRecipes    = []recipe{redisCounter, redisQueue, shuffledQueue}
	allRecipes      = slices.Concat(sqlRecipes, redisRecipes)
)

func (r recipe) buffered() recipe {
	return recipe{r.name + "Buffered", func(in *instance) idsource.Source {
		return own(in, idsource.NewBuffer(r.build(in), nil))
	}}
}

func andBuffered(recipes ...recipe) []recipe {
	both := slices.Clone(recipes)
	for _, r := range recipes {
		both = append(both, r.buffered())
	}
	return both
}

func recipeNamed(recipes []recipe, name string) recipe {
	return recipes[slices.IndexFunc(recipes, func(r recipe) bool { return r.name == name })]
}

func (r recipe) open(t *testing.T, s site) idsource.Source { return r.build(s.instance(t)) }

func (r recipe) usesRedis() bool {
	return strings.Contains(r.name, "Redis") || strings.Contains(r.name, "Queue")
}

// siteIn returns a site in d, with keys of its own on the shared Redis.
func (r recipe) siteIn(t *testing.T, d *testdb.Database) site {
	s := site{DSN: d.DSN}
	if strings.HasPrefix(r.name, ticketPair.name) {
		s.PeerDSN = testdb.New(t, d.Kind).DSN
	}
	if r.usesRedis() {
		s.Redis, s.Prefix = []string{testdb.Redis(t)}, "test-"+rand.Text()
		t.Cleanup(func() { deleteKeys(t, s) })
	}
	return s
}

func deleteKeys(t *testing.T, s site) {
	client, ctx := redis.NewClient(&redis.Options{Addr: s.Redis[0]}), context.Background()
	defer client.Close()
	keys, err := client.Keys(ctx, s.Prefix+":*").Result()
	if err == nil && len(keys) > 0 {
		err = client.Del(ctx, keys...).Err()
	}
	if err != nil {
		t.Error(err)
	}
}

// anyKind is for tests in which the SQL server only stands behind something else.
func anyKind() devserver.Kind { return slices.Min(testdb.Kinds()) }

// kinds leaves out the second SQL server where it would test nothing new.
func (r recipe) kinds() []devserver.Kind {
	if r.usesRedis() || strings.HasSuffix(r.name, "Buffered") {
		return []devserver.Kind{anyKind()}
	}
	return testdb.Kinds()
}

// eachRecipe runs test in parallel for each recipe and server, in a new database.
func eachRecipe(t *testing.T, recipes []recipe, test func(*testing.T, recipe, *testdb.Database)) {
	for _, r := range recipes {
		for _, kind := range r.kinds() {
			t.Run(r.name+"/"+string(kind), func(t *testing.T) {
				t.Parallel()
				test(t, r, testdb.New(t, kind))
			})
		}
	}
}
