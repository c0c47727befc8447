package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// Vitess writes a statement's entries in a lookup that it keeps apart before it writes any of the rows. If two rows get
// equal values, the second finds the first one's entry without a row, takes it for a leftover, and replaces it. In
// different shards both are then stored. Only values that one INSERT spells alike are caught.
// So rows that may be such twins go in separate statements.

// Runs divides the rows of one INSERT, in their order, so that no two in a run can have equal values in such a lookup.
func (b *InsertRows) Runs(rows []int) (runs [][]int) {
	type entry struct{ lookup, form string }
	seen, start, closed := map[entry]bool{}, 0, false
	for at := 0; at < len(rows) && len(rows) > 1; at++ {
		var entries []entry
		unsure := false
		for _, l := range b.table.Layout.Vitess.Lookups {
			if !l.Apart {
				continue
			}
			form, entered, sure := b.entryForm(rows[at], l)
			if unsure = unsure || !sure; entered {
				entries = append(entries, entry{l.Table, form})
			}
		}
		if at > start && (closed || unsure || slices.ContainsFunc(entries, func(e entry) bool { return seen[e] })) {
			runs, start = append(runs, rows[start:at]), at
			clear(seen)
		}
		for _, e := range entries {
			seen[e] = true
		}
		closed = unsure
	}
	return append(runs, rows[start:])
}

// entryForm returns a text that is the same for all rows whose entries in a lookup are equal, if it is sure of one.
// It leaves out the columns whose values only a server can compare.
func (b *InsertRows) entryForm(i int, l layout.Lookup) (form string, entered, sure bool) {
	sure = true
	for _, name := range l.Columns {
		c := b.table.Column(name)
		if c == nil {
			continue
		}
		offered, known := b.Offered(i, []string{name})
		if known && offered[0] == nil {
			return "", false, true
		}
		rule, err := c.TextRule()
		if c.Bits == 0 && err != nil {
			continue
		}
		var part string
		if known {
			offered[0], _, known = c.Stored(b.plan.env.Session(), offered[0])
		}
		if known {
			part, known = comparedForm(c, rule, offered[0])
		}
		form, sure = form+part+"\x00", sure && known
	}
	return form, true, sure
}

// comparedForm drops what a column may ignore in a stored value. Beyond printable ASCII only a collation can tell that.
func comparedForm(c *schema.Column, rule layout.Rule, stored driver.Value) (form string, sure bool) {
	if c.Bits > 0 {
		number, isInt := layout.ParseInt(stored)
		return number.String(), isInt
	}
	text, isText := textValue(stored)
	if text = strings.TrimRight(text, " "); rule == layout.CRC32 {
		return text, isText
	}
	return strings.ToLower(text), isText && !strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' })
}

// entersLookup reports whether an UPDATE gives the rows of s new entries in such a lookup.
func (d *Delegation) entersLookup(s *source) bool {
	return s.sharded() && slices.ContainsFunc(s.table.Layout.Vitess.Lookups, func(l layout.Lookup) (enters bool) {
		for _, a := range d.plan.change.assigned {
			if a.column.source != s || indexFold(l.Columns, a.column.name) < 0 || s.table.Layout.Places(a.column.name) {
				continue
			}
			if a.known && a.value.value(d.r.args) == nil {
				return false
			}
			enters = l.Apart
		}
		return enters
	})
}

// GoesKeyByKey reports whether the statement is an UPDATE that could make twins, and so needs Keys and then ForEachKey.
func (d *Delegation) GoesKeyByKey() bool {
	if d.subject == nil || d.plan.change == nil || d.OneRow || !d.entersLookup(d.subject) {
		return false
	}
	if _, oneKey := d.subject.filter.onlyKey(d.r.args); oneKey && !d.blind {
		return false
	}
	last := d.r.text.Len() - 1
	count, _ := operandAt(d.r.text, span{From: last, To: last + 1})
	number, _ := layout.ParseInt(count.value(d.r.args))
	return d.subject.block.limit == nil || number.Abs > 1
}

// ForEachKey returns what to send in the place of Statement, given the rows of Keys.
// Rows with one key are in one shard, whose own index keeps them apart.
func (d *Delegation) ForEachKey(keys [][]driver.Value) (statements []Statement, _ error) {
	keys = distinctKeys(keys)
	if len(keys) > 1 && d.subject.block.limit != nil {
		return nil, d.plan.unsupported("Vitess could miss a clash between the rows of an UPDATE with LIMIT that sets a unique column; select the IDs, then update by ID")
	}
	for key := range slices.Chunk(keys, 1) {
		one := *d
		if c := d.subject.table.Column(d.subject.table.Layout.Key); c.Collation != "" { // or "acme" would also take the rows of "ACME"
			one.guards = append(slices.Clip(d.guards), guard{write: func() { writeSameBytes(d.r, c.Quoted(), key[0][0]) }})
		}
		statement, err := one.StatementFor(key)
		if err != nil {
			return nil, err
		}
		statements = append(statements, statement)
	}
	return statements, nil
}
