package plan

import (
	"strings"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Redacted returns the statement as a log may show it. The caller's values stay, for the logger's own filter to judge.
// A statement that may hold anything that was read from a row loses all its values, bound or written.
func (s Statement) Redacted() Statement {
	if s.CallersValues {
		return s
	}
	text, _ := sqltext.Scan(s.SQL, sqltext.Mode{}) // what follows a fault is left out
	var sql strings.Builder
	for i := range text.Len() {
		if i > 0 && text.End(i-1) < text.Start(i) {
			sql.WriteByte(' ')
		}
		switch text.Kind(i) {
		case sqltext.Param, sqltext.String, sqltext.Number:
			sql.WriteString("…")
		default:
			sql.WriteString(text.Token(i))
		}
	}
	s.SQL, s.Args = sql.String(), nil
	return s
}
