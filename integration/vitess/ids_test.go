package vitess_test

import (
	"database/sql"
	"fmt"
	"io"
	"math"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/idsource/redisid"
	"github.com/gormshard/gormshard/idsource/snowflake"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func opened[T io.Closer](source T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		t.Cleanup(func() { check(t, source.Close()) })
		return source
	}
}

func poolOf(t *testing.T, db *gorm.DB) *sql.DB {
	t.Helper()
	pool, err := db.DB()
	check(t, err)
	return pool
}

type Visit struct {
	ID   int64
	Page string `gorm:"size:20"`
}

type Click Visit

type Event Visit

// withSources gives each of three tables another source.
func (s site) withSources(pool *sql.DB) shard.Config {
	t := s.t
	counter := opened(mysqlid.NewCounter(pool, &mysqlid.CounterOptions{Table: s.sql("#counters")}))(t)
	return shard.Config{IDs: opened(idsource.NewBuffer(counter, nil), nil)(t), Tables: []shard.Table{
		{Model: &Visit{}, Shards: 4},
		{Model: &Click{}, Shards: 4, IDs: opened(mysqlid.NewLastInsertID(pool, nil))(t)},
		{Model: &Event{}, Shards: 4, IDs: opened(snowflake.New(pool, &snowflake.Options{Table: s.sql("#leases")}))(t)},
	}}
}

// createWithSources takes IDs in a transaction that rolls back, and then stores rows. It returns all the IDs of each table.
func (s site) createWithSources(db *gorm.DB) (ids [3][]int64) {
	s.t.Helper()
	for _, keep := range []bool{false, true, true} {
		visit, click, event := Visit{}, Click{}, Event{}
		for _, row := range []any{&visit, &click, &event} {
			tx := db.Begin()
			check(s.t, tx.Create(row).Error)
			if keep {
				check(s.t, tx.Commit().Error)
			} else {
				check(s.t, tx.Rollback().Error)
			}
		}
		ids = [3][]int64{append(ids[0], visit.ID), append(ids[1], click.ID), append(ids[2], event.ID)}
	}
	for i, table := range []string{"visits", "clicks", "events"} {
		equal(s.t, "distinct IDs of "+table, len(slices.Compact(slices.Sorted(slices.Values(ids[i])))), 3)
		s.expect("SELECT id FROM #"+table, fmt.Sprint(ids[i][1]), fmt.Sprint(ids[i][2]))
	}
	return ids
}

func TestSourcesWorkOnTheCallersPoolAndOnThePlugins(t *testing.T) {
	for shards, options := range map[int]string{2: "&sql_mode=%27%27&workload=%27olap%27", 4: "&autocommit=0&transaction_mode=%27single%27"} {
		t.Run(fmt.Sprint(shards), func(t *testing.T) {
			s := newSite(t, shards)
			db := s.connect(options)
			check(t, s.use(db, s.withSources(poolOf(t, db))))
			check(t, db.AutoMigrate(&Visit{}, &Click{}, &Event{}))
			ids := s.createWithSources(db)

			// These stand beside the plugin's own, and draw from the same sequences.
			for i, table := range s.withSources(poolOf(t, db)).Tables {
				source := table.IDs
				if source == nil {
					source = opened(mysqlid.NewCounter(poolOf(t, db), &mysqlid.CounterOptions{Table: s.sql("#counters")}))(t)
				}
				drawn, err := source.Reserve(t.Context(), s.sql([]string{"#visits", "#clicks", "#events"}[i]), 1)
				check(t, err)
				if drawn[0] <= slices.Max(ids[i]) && i < 2 || slices.Contains(ids[i], drawn[0]) {
					t.Errorf("source %d gave %d after %v", i, drawn[0], ids[i])
				}
			}
		})
	}
}

func TestSequenceResumesAboveRowsThatAreNotCommitted(t *testing.T) {
	s := newSite(t, 2)
	config := shard.Config{Tables: []shard.Table{{Model: &Visit{}, Shards: 4}}}
	db := s.open("", config.Tables...)
	check(t, db.AutoMigrate(&Visit{}))
	tx, err := s.keyspace.Shards[1].BeginTx(t.Context(), nil)
	check(t, err)
	defer tx.Rollback() //nolint:errcheck // the row is never wanted
	_, err = tx.Exec(s.sql("INSERT INTO #visits (id) VALUES (501)"))
	check(t, err)
	visit := Visit{}
	check(t, db.Create(&visit).Error)
	equal(t, "the ID", visit.ID, 502)
}

func TestSourcesWhereVSchemaDDLIsNotAllowed(t *testing.T) {
	t.Parallel()
	// The keyspace is not there yet, so the first sources get a pool that is closed.
	unopened := site{t: t}
	offline := offlineDB(t)
	config := unopened.withSources(poolOf(t, offline))
	claims := opened(mysqlid.NewClaims(poolOf(t, offline), nil))(t)
	client := opened(redis.NewClient(&redis.Options{Addr: testdb.Redis(t)}), nil)(t)
	tickets := opened(mysqlid.NewTicket(poolOf(t, offline), nil))(t)
	queue := opened(redisid.NewQueue(client, tickets, &redisid.QueueOptions{Withhold: redisid.Vanity, Claims: claims}))(t)
	config.Tables = append(config.Tables, shard.Table{Model: &Country{}, Shards: 4, IDs: opened(idsource.NewBuffer(queue, nil), nil)(t)})
	vschema, err := shard.VSchema(offline, config)
	check(t, err)

	s := site{t, testdb.OwnVitess(t, devserver.KeyspaceOptions{VSchema: vschema}), ""}
	for table, want := range map[string]string{
		"counters": "[null(idname)]", "id_seq_clicks": "[null(one)]", "leases": "[null(layout)]", "create_id": "[null(id)]", "id_claims": "[null(idname)]",
		"auto_id": "[]", "id_seq_visits": "[]",
	} {
		equal(t, table, fmt.Sprint(s.vindexes(table)), want)
	}
	db := s.connect("")
	check(t, s.use(db, s.withSources(poolOf(t, db))))
	check(t, db.AutoMigrate(&Visit{}, &Click{}, &Event{}))
	s.createWithSources(db)

	db = s.connect("")
	sequence := opened(mysqlid.NewLastInsertID(poolOf(t, db), nil))(t)
	refused(t, s.use(db, shard.Config{IDs: sequence, Tables: []shard.Table{{Model: &Visit{}, Shards: 4}}}), nil, "null on id_seq_visits (one)")
	_, err = sequence.Reserve(t.Context(), "invoices", 1)
	refused(t, err, nil, "the VSchema lacks the vindex null on id_seq_invoices (one)")
	s.expect("SHOW TABLES LIKE 'id_seq_invoices'")

	// A source in another database asks nothing of this keyspace.
	db = s.connect("")
	elsewhere := opened(mysqlid.NewCounter(testdb.NewOn(t, s.keyspace.Vitess.MySQL).Direct, &mysqlid.CounterOptions{Start: map[string]int64{"visits": 900}}))(t)
	check(t, s.use(db, shard.Config{IDs: elsewhere, Tables: []shard.Table{{Model: &Visit{}, Shards: 4}}}))
	check(t, db.Create(&Visit{Page: "elsewhere"}).Error)
	s.expect("SELECT id FROM visits WHERE page = 'elsewhere'", "900")
}

func offlineDB(t *testing.T) *gorm.DB {
	t.Helper()
	db, err := gorm.Open(mysql.New(mysql.Config{DSN: "/shop", SkipInitializeWithVersion: true}), &gorm.Config{DisableAutomaticPing: true})
	check(t, err)
	check(t, poolOf(t, db).Close())
	return db
}

func TestUnsignedValuesKeepTheirSign(t *testing.T) {
	type Serial struct {
		ID     int64
		Number uint64
	}
	s := newSite(t, 2)
	db := s.open("", shard.Table{Model: &Serial{}, Shards: 4})
	check(t, db.AutoMigrate(&Serial{}))
	check(t, db.Create([]Serial{{Number: 1}, {Number: math.MaxUint64 - 1}}).Error)
	check(t, db.Exec(s.sql("UPDATE #serials SET number = ? WHERE number >= ?"), uint64(math.MaxUint64), uint64(1<<63)).Error)
	s.expect("SELECT number FROM #serials", "1", "18446744073709551615")
	var found []Serial
	check(t, db.Find(&found, "number > ?", uint64(1<<63)).Error)
	equal(t, "rows above 2^63", len(found), 1)
}
