package binlog

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// checkStatement refuses a statement that may have changed a watched table, as it comes without rows.
func (f *Follower) checkStatement(database, statement string) error {
	if statement == "BEGIN" || f.watch.OwnPrefix != "" && strings.HasPrefix(statement, f.watch.OwnPrefix) {
		return nil
	}
	// The session's mode is not known. Read so, a word in double quotes can only raise a false alarm.
	text, _ := sqltext.Scan(statement, sqltext.Mode{ANSIQuotes: true}) // it has the tokens even so
	verb := text.Verb()
	if text.Is(verb, "ANALYZE", "OPTIMIZE", "FLUSH", "GRANT", "REVOKE", "SAVEPOINT", "ROLLBACK", "XA") {
		return nil
	}
	creates := text.Is(verb, "CREATE") && text.Is(verb+1, "TABLE")
	for i, ref := range text.Tables() {
		onlyRead := creates && i > 0 && !text.Is(ref.At-1, "REFERENCES") && !text.Is(ref.At-3, "REFERENCES")
		if onlyRead || f.source(cmp.Or(ref.Database, database), ref.Name) < 0 {
			continue
		}
		// The statement itself is not shown: it may hold the application's data.
		if word := strings.ToUpper(text.Token(verb)); text.IsDML() || word == "LOAD" {
			return fmt.Errorf("%s on %s was logged as a statement, without its rows; make every session use binlog_format=ROW; %w", word, ref.Name, ErrBroken)
		}
		return fmt.Errorf("the schema changed: the binlog has %s on %s; %w", strings.ToUpper(text.Token(verb)), ref.Name, ErrBroken)
	}
	return nil
}
