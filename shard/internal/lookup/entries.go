// Package lookup keeps the tables that make an index unique over all shards.
//
// A lookup has an entry for each row that has no NULL in the index: the index's
// columns as the primary key, and the slot of the row's key. The columns have
// the shards' own types, so the server compares them as it would in one table.
// A row without its entry would be a wrong answer. An entry without its row,
// which a cascading delete leaves, is only in the way, and whoever meets it removes it.
package lookup

import (
	"database/sql/driver"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// SlotColumn is the column of a lookup that says where the row is.
const SlotColumn = "gormshard_slot"

// Batch is how many entries go in one statement.
const Batch = 500

// An Entry is the values of an index's columns, then a slot.
type Entry []driver.Value

// Values returns the entry without its slot.
func (e Entry) Values() []driver.Value { return e[: len(e)-1 : len(e)-1] }

// Slot returns where the entry's row is.
func (e Entry) Slot() int {
	slot, _ := layout.ParseInt(e[len(e)-1])
	return int(slot.Abs)
}

// Columns lists an index's columns as SQL.
func Columns(names []string) string { return joined(names, ",") }

// Match is a condition that takes a value for each column.
func Match(names []string) string { return "(" + joined(names, "=? AND ") + "=?)" }

func joined(names []string, separator string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = sqltext.Quote(name)
	}
	return strings.Join(quoted, separator)
}

// Repeat lists a part of a statement n times.
func Repeat(part, separator string, n int) string { return part + strings.Repeat(separator+part, n-1) }

// SQL writes the statements on one lookup.
type SQL struct {
	layout.Unique
	// Prefix is the quoted database with its dot, or empty.
	Prefix string
}

func (s SQL) table() string { return s.Prefix + sqltext.Quote(s.Table) }

func (s SQL) withSlot() []string {
	return append(s.Columns[:len(s.Columns):len(s.Columns)], SlotColumn)
}

// Insert takes n entries, and fails on one that is taken.
func (s SQL) Insert(n int) string {
	return "INSERT INTO " + s.table() + " (" + Columns(s.withSlot()) + ") VALUES " + Repeat("("+Repeat("?", ",", len(s.Columns)+1)+")", ",", n)
}

// Offer is like Insert, but only locks an entry that is taken.
func (s SQL) Offer(n int) string {
	return s.Insert(n) + " ON DUPLICATE KEY UPDATE " + SlotColumn + " = " + SlotColumn
}

// Delete takes n entries.
func (s SQL) Delete(n int) string {
	return "DELETE FROM " + s.table() + " WHERE " + Repeat(Match(s.withSlot()), " OR ", n)
}

// Select takes the values of n entries, and gives those that are stored.
func (s SQL) Select(n int) string {
	return "SELECT " + Columns(s.withSlot()) + " FROM " + s.table() + " WHERE " + Repeat(Match(s.Columns), " OR ", n)
}

// Exact takes n entries, and gives those that are stored with the same slot.
func (s SQL) Exact(n int) string {
	return "SELECT " + Columns(s.withSlot()) + " FROM " + s.table() + " WHERE " + Repeat(Match(s.withSlot()), " OR ", n)
}

// Count takes n entries, and counts those that are stored with the same slot.
func (s SQL) Count(n int) string {
	return "SELECT COUNT(*) FROM " + s.table() + " WHERE " + Repeat(Match(s.withSlot()), " OR ", n)
}

// Clear removes every entry.
func (s SQL) Clear() string { return "DELETE FROM " + s.table() }
