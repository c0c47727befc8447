package lookup

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

type values = []driver.Value

func TestARowWithANullHasNoEntry(t *testing.T) {
	for _, null := range (values{nil, []byte(nil)}) {
		if entry := NewEntry(values{int64(1), null}, 7); entry != nil {
			t.Errorf("%#v gave the entry %v", null, entry)
		}
	}
	row := values{[]byte{}, "next"}
	entry := NewEntry(row[:1], 7)
	if entry.Slot() != 7 || !reflect.DeepEqual(entry.Values(), row[:1]) || row[1] != "next" {
		t.Errorf("got the entry %v, and the row is now %v", entry, row)
	}
}

func TestImageEntry(t *testing.T) {
	table := &schema.Table{Name: "orders", Layout: orders, Primary: []string{"id"}}
	uniques := []layout.Unique{{Columns: []string{"a", "b"}}, {Columns: []string{"c"}}}
	if got := fmt.Sprint(ImageColumns(table, uniques)); got != "[user_id id a b c]" {
		t.Errorf("got the columns %s", got)
	}
	image := values{int64(orders.Slots + 5), int64(1), "a", nil, "c"}
	for n, want := range []Entry{nil, {"c", int64(5)}} {
		if got, err := ImageEntry(table, uniques, n, image); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("lookup %d: got %v and %v, want %v", n, got, err, want)
		}
	}
	image[0] = nil
	if _, err := ImageEntry(table, uniques, 1, image); !errors.Is(err, fault.ErrNoKey) {
		t.Errorf("a row without a key gave %v", err)
	}
}

func TestOnlyARowInTheEntrysSlotCounts(t *testing.T) {
	entry, sameShard := Entry{"a", int64(1)}, values{int64(1 + orders.Shards)}
	if entry.HasRow(orders, []values{sameShard, {nil}}) {
		t.Error("a row of another slot counted")
	}
	if !entry.HasRow(orders, []values{sameShard, {int64(1 + orders.Slots)}}) {
		t.Error("the entry's own row did not count")
	}
}

func TestStatements(t *testing.T) {
	integer := exact.Session{}.Column("bigint", "")
	s := SQL{Unique: layout.Unique{Table: "t", Columns: []string{"n"}}, Prefix: "`db`.", Types: []exact.Type{integer}}
	a, b := Entry{int64(1), int64(2)}, Entry{int64(3), int64(4)}
	const exactly = " FROM `db`.`t` WHERE (`n`=? AND `gormshard_slot`=?)"
	for _, c := range []struct {
		got  exact.Expr
		want string
	}{
		{s.Insert(a, b), "INSERT INTO `db`.`t` (`n`,`gormshard_slot`) VALUES (?,?),(?,?) [1 2 3 4]"},
		{s.Offer(a), "INSERT INTO `db`.`t` (`n`,`gormshard_slot`) VALUES (?,?) ON DUPLICATE KEY UPDATE gormshard_slot = gormshard_slot [1 2]"},
		{s.Delete(a), "DELETE" + exactly + " [1 2]"},
		{s.Count(a), "SELECT COUNT(*)" + exactly + " [1 2]"},
		{s.Exact("", a), "SELECT `n`,gormshard_slot" + exactly + " [1 2]"},
		{s.Select(" FOR UPDATE", a, b), "SELECT `n`,gormshard_slot FROM `db`.`t` WHERE (`n`=?) OR (`n`=?) FOR UPDATE [1 3]"},
		{s.SelectRow(orders, integer, "`orders_2`", a, ""), "SELECT `user_id` FROM `orders_2` WHERE (`n`=?) [1]"},
		{Beyond([]string{"a", "b", "c"}, exact.Greater, values{int64(1), int64(2), int64(3)}),
			"(a>?) OR (a=? AND b>?) OR (a=? AND b=? AND c>?) [1 1 2 1 2 3]"},
	} {
		if got := fmt.Sprintf("%s %v", c.got.SQL, c.got.Args); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

func TestDuplicateNamesTheIndexAsEachServerDoes(t *testing.T) {
	inLookup := &mysql.MySQLError{Number: fault.DuplicateKey, Message: "Duplicate entry 'a 'b' for key 'lookup.PRIMARY'"}
	for mariaDB, key := range map[bool]string{false: "'orders.by_sku'", true: "'by_sku'"} {
		if got := fault.Server(Duplicate(inLookup, "orders", "by_sku", mariaDB)).Message; got != "Duplicate entry 'a 'b' for key "+key {
			t.Errorf("got %s", got)
		}
	}
}
