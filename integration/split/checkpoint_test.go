package split_test

import (
	"testing"

	"github.com/gormshard/gormshard/internal/testdb"
	"github.com/gormshard/gormshard/shard/split"
)

// A stored key has integers as numbers, and the rest in base 64: a string's own bytes, a time's text in UTC, a decimal's digits.
func TestTheCopyGoesOnFromAStoredKey(t *testing.T) {
	const through = `["6TE=", "MjAyMy0xMS0xNCAyMjoxMzoyNS4yNQ==", "ODMuNTA=", 334]`
	each(t, func(t *testing.T, d *testdb.Database) {
		run(t, session(t, d), "SET time_zone = '+00:00'",
			"CREATE TABLE items (a VARCHAR(9) CHARACTER SET latin1, at TIMESTAMP(2) NOT NULL DEFAULT '2001-01-01', m DECIMAL(9,2), k BIGINT, PRIMARY KEY (a, at, m, k))",
			`INSERT INTO items VALUES ('é0', '2024-01-01', 99, 999), ('é1', '2023-11-14 22:13:25.24', 99, 999), ('é1', '2023-11-14 22:13:25.25', 83.5, 334),
				('é1', '2023-11-14 22:13:25.25', 83.5, 335), ('é1', '2023-11-14 22:13:25.25', 100, 1), ('é1', '2023-11-14 22:13:25.26', 0, 1), ('é2', '2001-01-01', 0, 1)`)
		admin := open(t, d, nil)
		stopAt(t, admin, "compare", split.Options{Shards: 2, Key: "k"})
		run(t, d.Direct, "DELETE FROM items_0", "DELETE FROM items_1",
			"UPDATE gormshard_splits SET job = JSON_SET(job, '$.through', JSON_EXTRACT('"+through+"', '$'), '$.copied', JSON_EXTRACT('false', '$'))")
		splitItems(t, admin, split.Options{Progress: at("compare", func() { wantValue(t, d.Direct, "SELECT COUNT(*) FROM "+bothShards, "4") })})
		wantSameRows(t, d, "a, at, m, k")
	})
}
