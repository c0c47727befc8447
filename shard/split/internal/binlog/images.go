package binlog

import (
	"iter"
	"reflect"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// An image is one version of a row, as an event has it.
type image struct {
	logged  []any
	skipped []int  // the positions that the event leaves out
	before  *image // of an update, whose minimal after-image has only what changed
}

// versions yields each row of an event as it was and as it is. An insert has no first version, and a delete no second.
func versions(event *replication.RowsEvent, kind replication.EventType) iter.Seq2[*image, *image] {
	updates := event.Type() == replication.EnumRowsEventTypeUpdate || kind == replication.PARTIAL_UPDATE_ROWS_EVENT
	return func(yield func(before, after *image) bool) {
		var before *image
		for i, logged := range event.Rows {
			version, more := &image{logged: logged, skipped: event.SkippedColumns[i]}, true
			switch {
			case updates && i%2 == 0:
				before = version
			case event.Type() == replication.EnumRowsEventTypeDelete:
				more = yield(version, nil)
			default:
				version.before = before
				more = yield(before, version)
			}
			if !more {
				return
			}
		}
	}
}

func (m *image) has(c *table.Column) bool {
	return c.Position >= 0 && c.Position < len(m.logged) && !slices.Contains(m.skipped, c.Position)
}

func (m *image) value(c *table.Column) (value any, known bool) {
	switch {
	case m.has(c):
		return valueOf(c.Schema, m.logged[c.Position]), true
	case m.before != nil:
		return m.before.value(c)
	}
	return nil, false
}

// values returns nothing, and no lack, for a nil image.
func (m *image) values(columns []*table.Column) (values table.Row, complete bool) {
	complete = true
	for i := 0; m != nil && i < len(columns); i++ {
		value, known := m.value(columns[i])
		values, complete = append(values, value), complete && known
	}
	return values, complete
}

// cascades returns those that the change of one row sets off, unless the event lacks their values.
func (w *Watch) cascades(before, after *image) (found []Cascade, complete bool) {
	updated := before != nil && after != nil
	for i, t := range w.Triggers {
		fires := before == nil && t.OnInsert || after == nil && t.OnDelete || updated && t.OnUpdate && slices.ContainsFunc(t.Columns, after.has)
		if !fires {
			continue
		}
		lost, hasLost := before.values(t.Columns)
		gained, hasGained := after.values(t.Columns)
		if !hasLost || !hasGained {
			return nil, false
		}
		for _, values := range []table.Row{lost, gained} {
			if values != nil && !slices.Contains(values, nil) && (!updated || lost.Differs(gained) >= 0) {
				found = append(found, Cascade{Trigger: i, Values: values, Updated: updated})
			}
		}
	}
	return found, true
}

// CanRead reports whether the log gives the values of a column in the form in which a query does.
func CanRead(c *schema.Column) bool {
	return c.Bits > 0 || c.Is("char", "varchar", "binary", "varbinary", "decimal", "date", "datetime", "timestamp")
}

// valueOf turns a key's value into the form in which a query gives it.
func valueOf(c *schema.Column, logged any) any {
	if text, ok := logged.(string); ok {
		value := []byte(text)
		if c.Is("binary") { // the binlog drops the padding
			value = append(value, make([]byte, max(c.Bytes-len(value), 0))...)
		}
		return value
	}
	switch number := reflect.ValueOf(logged); {
	case !number.CanInt():
		return nil
	case c.Unsigned: // the binlog does not say so
		return table.Unsigned(uint64(number.Int()) << (64 - c.Bits) >> (64 - c.Bits))
	default:
		return number.Int()
	}
}
