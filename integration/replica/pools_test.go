package replica_test

import (
	"context"
	"database/sql"
	"errors"
	stdlog "log"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	driver "github.com/go-sql-driver/mysql"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
	"gorm.io/plugin/dbresolver"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard"
)

var eventually = require.Eventually

func TestEachPoolKeepsItsSettingsAndItsLimit(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		s.fill(t, s.start(t, program{}))
		check(t, s.Resume(t.Context()))
		db := s.start(t, program{resolver: dbresolver.Register(dbresolver.Config{
			Sources: dialectors(s.primary.DSN + "&time_zone=%27%2B01%3A00%27"), Replicas: dialectors(s.replica.DSN + "&time_zone=%27%2B02%3A00%27"),
		}).SetMaxOpenConns(1)})
		for zone, from := range map[string]*gorm.DB{"+01:00": db.Clauses(dbresolver.Write).Session(&gorm.Session{}), "+02:00": db} {
			wantEqual(t, "the zone", names(t, from, "SELECT @@time_zone FROM users WHERE id = 1"), zone)
			open := must(from.Model(&User{}).Rows())(t)
			for _, model := range []any{&User{}, &Country{}} {
				ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
				wantEqual(t, "a second connection is refused", errors.Is(from.WithContext(ctx).First(model).Error, context.DeadlineExceeded), true)
				cancel()
			}
			check(t, errors.Join(open.Err(), open.Close()))
			check(t, from.Take(&User{}, "email = ?", "1@example.com").Error)
		}
	})
}

func TestPolicyPicksTheReplica(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		s.fill(t, s.start(t, program{}))
		check(t, s.Resume(t.Context()))
		var log strings.Builder
		db := s.start(t, program{
			settings: gorm.Config{Logger: logger.New(stdlog.New(&log, "", 0), logger.Config{LogLevel: logger.Info})},
			resolver: dbresolver.Register(dbresolver.Config{
				Replicas: dialectors(s.replica.DSN+"&time_zone=%27%2B01%3A00%27", s.replica.DSN+"&time_zone=%27%2B02%3A00%27"),
				Policy:   dbresolver.StrictRoundRobinPolicy(), TraceResolverMode: true,
			}),
		})
		var zones []string
		for range 4 {
			var u User
			check(t, db.Select("@@time_zone AS name").First(&u, 1).Error)
			zones = append(zones, u.Name)
		}
		wantEqual(t, "replicas in turn", strings.Join(zones, " "), "+02:00 +01:00 +02:00 +01:00")
		wantEqual(t, "reads marked in the log", strings.Count(log.String(), "[replica] SELECT"), 4)
		wantEqual(t, "physical statements in the log", strings.Count(log.String(), "FROM `users_1`"), 4)
	})
}

func TestReplicaThatIsDownIsPassedOver(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		var log strings.Builder
		spans := tracetest.NewSpanRecorder()
		db := s.start(t, program{config: shard.Config{
			Logger: slog.New(slog.NewTextHandler(&log, nil)), TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)),
		}})
		wantAnswer := func(name, server string) {
			t.Helper()
			spans.Reset()
			got := names(t, db, "SELECT name FROM users WHERE id = 1")
			for _, span := range spans.Ended() {
				got += ", " + span.Name()
			}
			wantEqual(t, "the name and the spans", got, name+", server "+server+", SELECT users")
		}
		s.fill(t, db)
		s.diverge(t, db, "new")
		wantAnswer("old", "main replica")
		check(t, s.Server.Kill())
		restart := sync.OnceFunc(func() { check(t, s.Server.Restart(context.Background(), "--skip-slave-start", "--read-only")) })
		defer restart() // for the next test
		wantAnswer("new", "main")
		wantEqual(t, "while it is down", must(readWhole(db))(t), "new")
		restart()
		eventually(t, "the replica answers again", func() bool { return must(readWhole(db))(t) == "old" })
		wantEqual(t, "warnings", strings.Count(log.String(), "a replica cannot be used"), 1)
	})
}

func TestQueryThatTimesOutIsNotRunAgainOnThePrimary(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		s.fill(t, s.start(t, program{}))
		check(t, s.Resume(t.Context()))
		limit := map[devserver.Kind]string{devserver.MySQL: "&max_execution_time=500", devserver.MariaDB: "&max_statement_time=0.5"}[s.primary.Kind]
		db := s.start(t, program{resolver: dbresolver.Register(dbresolver.Config{Replicas: dialectors(s.replica.DSN + limit)})})
		err := db.Find(&[]User{}, "id IN (4, 8) AND SLEEP(1 + id * 0) = 0").Error
		if server, ok := errors.AsType[*driver.MySQLError](err); !ok || server.Number != 3024 && server.Number != 1969 {
			t.Errorf("got %v, want the replica's timeout", err)
		}
	})
}

func TestCloseEndsItsOwnConnectionsOnly(t *testing.T) {
	for _, kind := range testdb.Kinds() { // one at a time, to count goroutines
		t.Run(string(kind), func(t *testing.T) {
			s := newSite(t, kind)
			pools := []*sql.DB{s.primary.Open(t), s.primary.Open(t), s.replica.Open(t)}
			on := func(pool int) []gorm.Dialector { return []gorm.Dialector{mysql.New(mysql.Config{Conn: pools[pool]})} }
			connections := func() int {
				const query = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND user = 'root'"
				return count(t, s.primary, query) + count(t, s.replica, query)
			}
			db := must(gorm.Open(on(0)[0], &gorm.Config{Logger: logger.Discard, DisableForeignKeyConstraintWhenMigrating: true}))(t)
			check(t, db.Use(dbresolver.Register(dbresolver.Config{Sources: on(1), Replicas: on(2)})))
			check(t, s.plain(t).AutoMigrate(&Note{}))
			before, running := connections(), goleak.IgnoreCurrent()

			plugin := shard.New(shard.Config{Tables: tables, Logger: slog.New(slog.DiscardHandler)})
			check(t, db.Use(plugin))
			s.fill(t, db)
			s.diverge(t, db, "new")
			wantReads(t, "before Close", db, "old")
			check(t, plugin.Close())

			if db.First(&User{}).Error == nil {
				t.Error("a read works after Close")
			}
			eventually(t, "the plugin's connections have ended", func() bool { return connections() <= before })
			goleak.VerifyNone(t, running)
			for _, pool := range pools {
				check(t, pool.PingContext(t.Context()))
			}
		})
	}
}

// Replication can give a database another name. A copy on the same server stands in for that.
func TestReplicaUnderAnotherName(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := &site{primary: d, replica: testdb.New(t, d.Kind)}
		db := s.start(t, program{})
		s.fill(t, db)
		const stored = "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'"
		for _, table := range must(sqlrows.Strings(t.Context(), d.Direct, stored))(t) {
			must(s.replica.Direct.ExecContext(t.Context(), "CREATE TABLE "+table+" LIKE "+d.Name+"."+table))(t)
			must(s.replica.Direct.ExecContext(t.Context(), "INSERT INTO "+table+" SELECT * FROM "+d.Name+"."+table))(t)
		}
		check(t, db.Exec("UPDATE users SET name = 'new'").Error)
		wantReads(t, "from the copy", db, "old")
	})
}
