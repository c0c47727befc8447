package migrate

import (
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A modification is an ALTER TABLE .. MODIFY COLUMN, as GORM's migrator writes it.
type modification struct{ column, definition string }

func modificationIn(query string, mode sqltext.Mode) (m modification, found bool) {
	const column = 5                     // ALTER TABLE t MODIFY COLUMN c
	text, _ := sqltext.Scan(query, mode) // the server reports a fault
	if text.Len() <= column || !text.Is(0, "ALTER") || !text.Is(column-2, "MODIFY") || !text.IsName(column) {
		return m, false
	}
	return modification{text.Value(column), query[text.End(column):]}, true
}

// checkKeyType refuses to give the key or the ID another kind of type.
func checkKeyType(l *layout.Layout, m modification) error {
	name, newType := m.column, m.definition
	if l.Places(name) && !schema.CanBeKey(newType, l.TextKey && strings.EqualFold(name, l.Key)) {
		return fault.New(fault.ErrUnsupported, "table %s: cannot make %s a %s, as rows are placed and found by it; "+
			"an integer must stay one, and a string must compare byte by byte", l.Table, name, strings.TrimSpace(newType))
	}
	return nil
}
