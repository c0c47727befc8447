package ids_test

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"math"
	"testing"

	"github.com/go-sql-driver/mysql"
	gormmysql "gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// Keyed is a row of a table that is sharded by another column than its ID.
type Keyed[K any] struct {
	ID int64
	K  K `gorm:"size:64"`
}

func (Keyed[K]) TableName() string { return "orders" }

func shardOrders(t *testing.T, d *testdb.Database, table shard.Table) *gorm.DB {
	db := must(gorm.Open(gormmysql.New(gormmysql.Config{Conn: d.Open(t)}), &gorm.Config{Logger: logger.Discard}))
	check(t, db.Use(closing(t, shard.New(shard.Config{Tables: []shard.Table{table}}))))
	check(t, db.AutoMigrate(table.Model))
	return db
}

func rowID(t *testing.T, conn *sql.Conn, table string, key any) (id int64, err error) {
	if _, err := conn.ExecContext(t.Context(), "CALL get_row_id(?, ?, @id)", table, key); err != nil {
		return 0, err
	}
	err = conn.QueryRowContext(t.Context(), "SELECT @id").Scan(&id)
	return id, err
}

// foundByID stores a row for each key as a program in another language would, and has the plugin find it.
// change edits the stored layout first, as a split or an adoption does.
func foundByID[K any](t *testing.T, rule shard.Rule, change string, floor int64, keys ...K) {
	const shards, slots = 3, 768
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		table := shard.Table{Model: &Keyed[K]{}, Shards: shards, Key: "k", Rule: rule}
		shardOrders(t, d, table)
		execute(t, d.Direct, fmt.Sprintf("UPDATE gormshard_catalog SET layout = JSON_SET(layout, '$.floor', %d%s)", floor, change))
		db := shardOrders(t, d, table)
		installProcedure(t, d)
		conn := connect(t, d.DSN)
		expectError(t, errorOf(call(t.Context(), conn, "orders", 1)), "get_row_id")
		expectError(t, errorOf(rowID(t, conn, "orders", nil)), "NULL")
		for _, key := range keys {
			id, err := rowID(t, conn, "orders", key)
			check(t, err)
			expectAbove(t, []int64{id}, floor)
			check(t, errorOf(conn.ExecContext(t.Context(), fmt.Sprintf("INSERT INTO orders_%d VALUES (?, ?)", id%shards), id, key)))
			check(t, db.Take(&Keyed[K]{}, id).Error)
			check(t, db.Take(&Keyed[K]{}, "k = ? AND id + 0 = ?", key, id).Error)

			own := Keyed[K]{K: key}
			check(t, db.Create(&own).Error)
			if own.ID%slots != id%slots || own.ID == id {
				t.Errorf("key %v: the procedure gave %d and the plugin %d, want different IDs of one slot", key, id, own.ID)
			}
		}
	})
}

func TestRowIDIsFoundByThePlugin(t *testing.T) {
	integers := []int64{7, 0, -7, 768, math.MaxInt64, math.MinInt64}
	var texts [][]byte
	for _, text := range []string{"ann", "", "é😀", "pad \x00 ", "\xff\x00\xfe", "42", "-42", "+007", "42\n", "99999999999999999999"} {
		texts = append(texts, []byte(text))
	}
	t.Run("modulo", func(t *testing.T) { foundByID(t, shard.Modulo, "", 0, integers...) })
	t.Run("unsigned, after a split", func(t *testing.T) { foundByID[uint64](t, shard.Modulo, "", 1<<60+1, 5, math.MaxUint64) })
	t.Run("hashed integer", func(t *testing.T) { foundByID(t, shard.Hash, "", 0, integers...) })
	t.Run("text", func(t *testing.T) { foundByID(t, shard.Hash, "", 0, texts...) })
	t.Run("adopted text", func(t *testing.T) {
		foundByID(t, shard.Hash, ", '$.decimal_text', JSON_EXTRACT('true', '$')", 0, texts...)
	})
}

func TestRowIDOfOtherTablesAndBadArguments(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		installProcedure(t, d)
		conn := connect(t, d.DSN+"&autocommit=0")
		expectError(t, errorOf(rowID(t, conn, "orders", 1)), "no sharded table")

		shardOrders(t, d, shard.Table{Model: &User{}, Shards: 2})
		expectIDs(t, []int64{must(rowID(t, conn, users, nil)), must(call(t.Context(), conn, users, 1))}, 1, 2)

		shardOrders(t, d, shard.Table{Model: &Keyed[int64]{}, Shards: 2, Key: "k"})
		for _, key := range []any{"x", "1.5", ""} {
			expectError(t, errorOf(rowID(t, conn, "orders", key)), "wrong type")
		}
		expectIDs(t, []int64{must(rowID(t, conn, "orders", "7"))}, 1031)
		execute(t, d.Direct, fmt.Sprintf("UPDATE auto_id SET id = %d WHERE idname = 'orders'", math.MaxInt64/1024))
		expectError(t, errorOf(rowID(t, conn, "orders", 7)), "out of range")

		execute(t, d.Direct, "UPDATE gormshard_catalog SET layout = JSON_SET(layout, '$.plain_ids', JSON_EXTRACT('true', '$'))")
		expectIDs(t, []int64{must(rowID(t, conn, "orders", 7))}, math.MaxInt64/1024+1)
		execute(t, d.Direct, "UPDATE gormshard_catalog SET format = 2")
		expectError(t, errorOf(rowID(t, conn, "orders", 7)), "newer")
	})
}

func TestInstalledProcedureIsKept(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		execute(t, d.Direct, fmt.Sprintf("CREATE PROCEDURE get_increment_id(IN a TEXT, IN b INT, OUT c INT) COMMENT 'gormshard format 1, table 0x%x' SET c = 7", "auto_id"))
		shardOrders(t, d, shard.Table{Model: &User{}, Shards: 2})
		installProcedure(t, d)
		conn := connect(t, d.DSN)
		expectIDs(t, []int64{must(call(t.Context(), conn, users, 1)), must(rowID(t, conn, users, nil))}, 7, 1)
	})
}

func TestDrawingNumbersNeedsNoRightToTheCatalog(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		shardOrders(t, d, shard.Table{Model: &User{}, Shards: 2})
		installProcedure(t, d)
		login := must(mysql.ParseDSN(d.DSN))
		login.User, login.Passwd = "ids_"+rand.Text()[:12], rand.Text()
		for _, host := range []string{"%", "localhost"} { // MariaDB's anonymous user outranks the first
			account := "'" + login.User + "'@'" + host + "'"
			execute(t, d.Direct, "CREATE USER "+account+" IDENTIFIED BY '"+login.Passwd+"'")
			t.Cleanup(func() { check(t, errorOf(d.Direct.Exec("DROP USER "+account))) })
			execute(t, d.Direct, "GRANT SELECT, INSERT, UPDATE ON auto_id TO "+account, "GRANT EXECUTE ON `"+d.Name+"`.* TO "+account)
		}
		conn := connect(t, login.FormatDSN())
		expectIDs(t, []int64{must(call(t.Context(), conn, users, 1))}, 1)
		expectError(t, errorOf(rowID(t, conn, users, nil)), "gormshard_catalog")
	})
}
