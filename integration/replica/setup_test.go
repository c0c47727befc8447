package replica_test

import (
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
	"gorm.io/plugin/dbresolver"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// pairs has a primary with its replica for each kind. Tests pause the replica, so they take turns.
var pairs sync.Map

func TestMain(m *testing.M) {
	code := testdb.Main(m)
	for _, pair := range pairs.Range {
		_, _ = pair.(*devserver.Replica).Server.Stop(), pair.(*devserver.Replica).Primary.Stop() // their watchdogs would too
	}
	os.Exit(code)
}

type User struct {
	ID     int64
	Email  string `gorm:"size:40;uniqueIndex"`
	Name   string `gorm:"size:40"`
	Orders []Order
	after  func(*gorm.DB) error
}

func (u *User) AfterCreate(tx *gorm.DB) error {
	if u.after == nil {
		return nil
	}
	return u.after(tx)
}

type Order struct {
	ID     int64
	UserID int64
	Name   string `gorm:"size:40"`
}

// Note is configured and never split. Country is not configured.
type (
	Note struct {
		ID   int64
		Name string `gorm:"size:40"`
	}
	Country Note
)

var tables = []shard.Table{{Model: &User{}, Shards: 4}, {Model: &Order{}, Shards: 4, Key: "user_id"}, {Model: &Note{}, Shards: 4}}

const users = 8

// A site is one database on a primary and on its replica.
type site struct {
	*devserver.Replica
	primary, replica *testdb.Database
	servers          map[string]*sql.DB
}

func each(t *testing.T, test func(t *testing.T, s *site)) {
	t.Helper()
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, kind))
		})
	}
}

func newSite(t *testing.T, kind devserver.Kind) *site {
	t.Helper()
	pair, started := pairs.Load(kind)
	if !started {
		primary := must(devserver.Start(t.Context(), kind, nil))(t)
		pair = must(devserver.StartReplica(t.Context(), primary, nil))(t)
		pairs.Store(kind, pair)
	}
	s := &site{Replica: pair.(*devserver.Replica)}
	s.primary, s.replica = testdb.NewReplicated(t, s.Replica)
	return s
}

// A program says how GORM is set up. The zero value registers the replica after the plugin.
type program struct {
	resolverFirst bool
	settings      gorm.Config
	resolver      *dbresolver.DBResolver
	config        shard.Config
}

func dialectors(dsns ...string) (all []gorm.Dialector) {
	for _, dsn := range dsns {
		all = append(all, mysql.Open(dsn))
	}
	return all
}

func (s *site) start(t *testing.T, p program) *gorm.DB {
	t.Helper()
	if p.resolver == nil {
		p.resolver = dbresolver.Register(dbresolver.Config{Replicas: dialectors(s.replica.DSN)})
	}
	if p.settings.Logger == nil {
		p.settings.Logger = logger.Discard
	}
	if p.config.Logger == nil {
		p.config.Logger = slog.New(slog.DiscardHandler)
	}
	p.config.Tables, p.config.Servers = tables, s.servers
	p.settings.DisableForeignKeyConstraintWhenMigrating = true
	db, plugin := must(gorm.Open(mysql.Open(s.primary.DSN), &p.settings))(t), shard.New(p.config)
	if p.resolverFirst {
		check(t, db.Use(p.resolver))
	}
	check(t, db.Use(plugin))
	if !p.resolverFirst {
		check(t, db.Use(p.resolver))
	}
	t.Cleanup(func() {
		check(t, plugin.Close())
		check(t, p.resolver.Call(func(pool gorm.ConnPool) error { return pool.(*sql.DB).Close() }))
	})
	return db
}

// plain opens GORM with no plugin.
func (s *site) plain(t *testing.T) *gorm.DB {
	t.Helper()
	settings := &gorm.Config{Logger: logger.Discard, DisableForeignKeyConstraintWhenMigrating: true}
	return must(gorm.Open(mysql.New(mysql.Config{Conn: s.primary.Direct}), settings))(t)
}

// fill makes the tables that are not there yet, and gives each user an order. Every row is named "old".
func (s *site) fill(t *testing.T, db *gorm.DB) {
	t.Helper()
	check(t, s.plain(t).AutoMigrate(&Note{}))
	check(t, db.AutoMigrate(&User{}, &Order{}, &Note{}, &Country{}))
	for id := int64(1); id <= users; id++ {
		check(t, db.Create(&User{ID: id, Email: fmt.Sprint(id, "@example.com"), Name: "old", Orders: []Order{{Name: "old"}}}).Error)
	}
	check(t, db.Create(&Note{ID: 1, Name: "old"}).Error)
	check(t, db.Create(&Country{ID: 1, Name: "old"}).Error)
}

// diverge lets the replica catch up and pauses it, and then gives every row another name. So a name tells who has answered.
func (s *site) diverge(t *testing.T, db *gorm.DB, name string) {
	t.Helper()
	check(t, s.Resume(t.Context()))
	check(t, s.Pause(t.Context()))
	for _, table := range []string{"users", "orders", "notes", "countries"} {
		check(t, db.Exec("UPDATE "+table+" SET name = ?", name).Error)
	}
}

// names returns the distinct names that a query gives.
func names(t *testing.T, db *gorm.DB, query string, args ...any) string {
	t.Helper()
	var all []string
	check(t, db.Raw(query, args...).Scan(&all).Error)
	return distinct(all)
}

func distinct(all []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(all))), " ")
}

func count(t *testing.T, d *testdb.Database, query string, args ...any) (n int) {
	t.Helper()
	check(t, d.Direct.QueryRowContext(t.Context(), query, args...).Scan(&n))
	return n
}

var check = require.NoError

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
