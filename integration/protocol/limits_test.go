package protocol_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/idsource/redisid"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// A statement has at most 65,535 placeholders, and one for several shards repeats the caller's.
func TestPlaceholderLimit(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db := site{d}.open(t, users(16))
		fill(t, db, 10)
		tokens, fractions := make([][]byte, 5000), make([]float64, 5000)
		for i := range tokens {
			tokens[i], fractions[i] = []byte{0xff - byte(i>>8), byte(i)}, float64(i)+0.5
		}
		wantCount(t, db.Model(&User{}).Where("token IN ?", tokens), 10)
		if err := db.Find(&[]User{}, "visits IN ?", fractions).Error; !errors.Is(err, shard.ErrUnsupported) {
			t.Errorf("80,000 values that cannot be written as literals: got %.200v, want ErrUnsupported", err)
		}

		// The caller's statement is at the limit, and each row still needs its ID.
		one := site{testdb.New(t, d.Kind)}
		rows := strings.Repeat(",(?)", 65535)[1:]
		pool, err := one.open(t, users(1)).DB()
		check(t, err)
		_, err = pool.Exec("INSERT INTO users (visits) VALUES "+rows, slices.Repeat([]any{1}, 65535)...)
		check(t, err)
		if got := one.total(t, 1, "SUM(visits)"); got != 65535 {
			t.Errorf("%d rows were stored", got)
		}
	})
}

func TestTightServers(t *testing.T) {
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			server := testdb.Own(t, kind, "--max-allowed-packet=4M", "--max-prepared-stmt-count=200",
				"--table-definition-cache=400", "--table-open-cache=64")
			for name, test := range map[string]func(*testing.T, site){
				"packet": testPacketLimit, "prepared statements": testPreparedLimit, "IDs": testLargeReservation, "table cache": testTableCache,
			} {
				t.Run(name, func(t *testing.T) { test(t, site{testdb.NewOn(t, server)}) })
			}
		})
	}
}

// The server hangs up on a packet over max_allowed_packet, which would end the caller's transaction.
func testPacketLimit(t *testing.T, s site) {
	db := s.open(t, users(16))
	long := strings.Repeat("x", 300<<10) // 16 times this is over the limit
	check(t, db.Transaction(func(tx *gorm.DB) error {
		fill(t, tx, 10)
		wantCount(t, tx.Model(&User{}).Where("email <> ?", long[:200<<10]), 10)
		for form, query := range map[string]*gorm.DB{"bound": tx.Where("email <> ?", long), "literal": tx.Where("email <> '" + long + "'")} {
			if err := query.Find(&[]User{}).Error; !errors.Is(err, shard.ErrUnsupported) {
				t.Errorf("a %s value: got %.200v, want ErrUnsupported", form, err)
			}
		}
		return nil
	}))
	if got := s.total(t, 16, "COUNT(*)"); got != 10 {
		t.Errorf("the transaction left %d rows, want 10", got)
	}
}

// max_prepared_stmt_count is for all the server's clients together.
func testPreparedLimit(t *testing.T, s site) {
	for process := range 8 {
		db := s.open(t, users(2))
		for i := range 60 {
			if err := db.Find(&[]User{}, fmt.Sprintf("id = ? AND visits = %d", i), 1).Error; err != nil {
				t.Fatalf("process %d, statement %d: %v", process, i, err)
			}
		}
	}
	var kept int
	check(t, s[0].Direct.QueryRow("SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'").Scan(new(string), &kept))
	if kept == 0 || kept > 150 {
		t.Errorf("8 processes keep %d of the server's 200 prepared statements", kept)
	}
}

// MySQL cannot run a prepared statement over more tables than it keeps definitions of (error 1615).
func testTableCache(t *testing.T, s site) {
	type Note struct{ ID, Size int64 }
	db := s.open(t, shard.Table{Model: &Note{}, Shards: 450})
	if err := db.Find(&[]Note{}, "size = ?", 1).Error; err != nil {
		wantError(t, err, "raise table_definition_cache")
	}
	_, err := s[0].Direct.Exec("SET GLOBAL table_definition_cache = 1000")
	check(t, err)
	wantCount(t, db.Model(&Note{}).Where("size = ?", 1), 0)
}

// One call may ask for more IDs than a statement has placeholders, or Lua can unpack.
func testLargeReservation(t *testing.T, s site) {
	const n = 70_000
	client := redis.NewClient(&redis.Options{Addr: testdb.Redis(t)})
	defer client.Close()
	sources := mysqlSources(t, s[0].Open(t))
	queue, err := redisid.NewQueue(client, sources[0], &redisid.QueueOptions{Prefix: s[0].Name})
	check(t, err)
	defer queue.Close()
	for _, source := range append(sources, queue) {
		ids, err := source.Reserve(t.Context(), "users", n)
		if slices.Sort(ids); err != nil || len(slices.Compact(ids)) != n {
			t.Errorf("%T: got %d IDs, %v", source, len(ids), err)
		}
	}
}
