package ids_test

import (
	"context"
	"crypto/rand"
	"net"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

// A failover is an address that leads to an old primary and then to a new one, whose database starts empty.
type failover struct {
	dsn           string
	old, promoted *testdb.Database
	moved         atomic.Bool
}

// newFailover logs in to the old primary as user, or else as the administrator, whom read_only does not stop.
func newFailover(t *testing.T, server *devserver.Server, kind devserver.Kind, user string) *failover {
	f := &failover{promoted: testdb.New(t, kind)}
	execute(t, testdb.NewOn(t, server).Direct, "CREATE DATABASE "+f.promoted.Name)
	f.old = &testdb.Database{Kind: kind, Name: f.promoted.Name, DSN: server.DSN(f.promoted.Name)}
	f.old.Direct = f.old.Open(t)
	t.Cleanup(func() { _, _ = f.old.Direct.Exec("SET GLOBAL read_only = OFF") })

	before, after := must(mysql.ParseDSN(f.old.DSN)), must(mysql.ParseDSN(f.promoted.DSN))
	if user != "" {
		execute(t, f.old.Direct, "CREATE USER IF NOT EXISTS "+user, "GRANT ALL ON "+f.old.Name+".* TO "+user)
		before.User, before.Passwd = user, ""
	}
	config := before.Clone()
	config.Net = "moving" + rand.Text()
	mysql.RegisterDialContext(config.Net, func(ctx context.Context, _ string) (net.Conn, error) {
		if f.moved.Load() {
			return new(net.Dialer).DialContext(ctx, after.Net, after.Addr)
		}
		return new(net.Dialer).DialContext(ctx, before.Net, before.Addr)
	})
	t.Cleanup(func() { mysql.DeregisterDialContext(config.Net) })
	f.dsn = config.FormatDSN()
	return f
}

func (f *failover) demote(t *testing.T) { execute(t, f.old.Direct, "SET GLOBAL read_only = ON") }

func TestNoIDComesFromADemotedPrimary(t *testing.T) {
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			server := testdb.Own(t, kind)
			for _, r := range countingRecipes {
				t.Run(r.name, func(t *testing.T) {
					f := newFailover(t, server, kind, "")
					source, rival := r.open(t, site{DSN: f.dsn}), r.open(t, site{DSN: f.promoted.DSN})
					expectIDs(t, reserve(t, rival, 3), 1, 2, 3)
					expectIDs(t, reserve(t, source, 1), 1)
					f.demote(t)
					f.moved.Store(true)
					expectAbove(t, reserve(t, source, 1), 3)
				})
			}
			for _, r := range append([]recipe{classicSnowflake}, countingRecipes...) {
				t.Run(r.name+" with no new primary", func(t *testing.T) {
					f := newFailover(t, server, kind, "")
					f.demote(t)
					expectError(t, errorOf(r.open(t, site{DSN: f.dsn}).Reserve(t.Context(), users, 2)), "read-only")
					if n := queryInt(t, f.old.Direct, "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE()"); n != 0 {
						t.Errorf("%d tables were made on the read-only server", n)
					}
				})
			}
			t.Run("claims", func(t *testing.T) {
				f := newFailover(t, server, kind, "")
				claims := closing(t, must(mysqlid.NewClaims(site{}.instance(t).db(f.dsn), nil)))
				must(closing(t, must(mysqlid.NewClaims(f.promoted.Direct, nil))).Claim(t.Context(), users, 888))
				must(claims.Claim(t.Context(), users, 777))
				f.demote(t)
				f.moved.Store(true)
				if must(claims.Claim(t.Context(), users, 888)) {
					t.Error("a number was claimed twice")
				}
			})
			t.Run("procedure", func(t *testing.T) {
				f := newFailover(t, server, kind, "")
				installProcedure(t, f.old)
				f.demote(t)
				expectError(t, errorOf(call(t.Context(), connect(t, f.dsn), users, 1)), "read-only")
				if n := queryInt(t, f.old.Direct, "SELECT COUNT(*) FROM auto_id"); n != 0 {
					t.Error("the counter was written on the read-only server")
				}
			})
			t.Run("an ordinary account", func(t *testing.T) {
				f := newFailover(t, server, kind, "drawer")
				source := counter.open(t, site{DSN: f.dsn})
				expectIDs(t, reserve(t, source, 1), 1)
				// The refusal must not reach the caller if a new connection finds a writable server.
				f.demote(t)
				config := must(mysql.ParseDSN(f.dsn))
				mysql.RegisterDialContext(config.Net, func(ctx context.Context, addr string) (net.Conn, error) {
					if _, err := f.old.Direct.ExecContext(ctx, "SET GLOBAL read_only = OFF"); err != nil {
						return nil, err
					}
					return new(net.Dialer).DialContext(ctx, "tcp", addr)
				})
				expectIDs(t, reserve(t, source, 1), 2)
			})
		})
	}
}
