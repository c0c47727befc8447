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
		token := text.Token(i)
		if kind := text.Kind(i); kind == sqltext.Param || kind == sqltext.String || kind == sqltext.Number ||
			strings.HasPrefix(token, "0x") || strings.HasPrefix(token, "0b") {
			token = "…"
		}
		sql.WriteString(token)
	}
	s.SQL, s.Args = sql.String(), nil
	return s
}
