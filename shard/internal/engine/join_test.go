package engine_test

import (
	"database/sql/driver"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/fault"
)

func TestAJoinAcrossServersImportsTheNarrowSide(t *testing.T) {
	b := newBench(t, "SELECT u.email FROM orders o JOIN users u ON u.id = o.n WHERE o.id = 4",
		answer{to: "orders_0", rows: [][]driver.Value{{int64(4), int64(7), []byte("a"), int64(1)}}})
	if _, _, err := b.run(t); err != nil {
		t.Fatal(err)
	}
	b.asked(t, "query second: …`orders_0`…o.id = 4…LIMIT 101…", "query main: …JSON_TABLE(…) AS `o` JOIN `users_1` AS `u`…")
}

func TestAJoinOfTwoLargeSidesIsRefusedOnceTheyAreCounted(t *testing.T) {
	many := answer{to: "COUNT(*)", rows: ints(100_001)}
	few := answer{to: "LIMIT 101", rows: slices.Repeat([][]driver.Value{{int64(1), int64(1), int64(1)}}, 101)}
	b := newBench(t, "SELECT 1 FROM orders o JOIN users u ON u.n = o.n", slices.Concat(slices.Repeat([]answer{few}, 3), slices.Repeat([]answer{many}, 6))...)
	if _, _, err := b.run(t); !errors.Is(err, fault.ErrUnsupported) || !strings.Contains(err.Error(), "orders and users") {
		t.Errorf("got %v", err)
	}
	if moved := slices.DeleteFunc(b.session.log, func(sent string) bool {
		return strings.Contains(sent, "COUNT(*)") || strings.Contains(sent, "LIMIT 101")
	}); len(moved) > 0 {
		t.Errorf("it has also sent %q", moved)
	}
}
