package binlog

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// find returns the Watch of a table, and its index among that one's Parts. Both are -1 if it has none.
func (f *Follower) find(database, name string) (watch, source int) {
	for i := 0; i < len(f.watches) && f.Server.Facts.SameName(database, f.Server.Database()); i++ {
		if source := table.Find(f.watches[i].Parts, f.Server, name); source >= 0 {
			return i, source
		}
	}
	return -1, -1
}

func (f *Follower) isWatched(database, name string) bool {
	watch, _ := f.find(database, name)
	return watch >= 0
}

// decode skips the rows of other tables, the copies above all.
func (f *Follower) decode(event *replication.RowsEvent, data []byte) error {
	at, err := event.DecodeHeader(data)
	if err != nil || !f.isWatched(string(event.Table.Schema), string(event.Table.Table)) {
		return err
	}
	return event.DecodeData(at, data)
}

func (f *Follower) changesIn(event *replication.BinlogEvent) ([]Change, error) {
	switch e := event.Event.(type) {
	case *replication.RowsEvent:
		return f.changedRows(e, event.Header.EventType)
	case *replication.QueryEvent:
		return nil, f.checkStatement(string(e.Schema), string(e.Query))
	case *replication.ExecuteLoadQueryEvent:
		_, statement, _ := bytes.Cut(event.RawData, []byte("LOAD DATA"))
		return nil, f.checkStatement(f.Server.Database(), "LOAD DATA"+string(statement))
	}
	return nil, nil
}

func (f *Follower) changedRows(event *replication.RowsEvent, kind replication.EventType) (changes []Change, err error) {
	watch, source := f.find(string(event.Table.Schema), string(event.Table.Table))
	if watch < 0 {
		return nil, nil
	}
	w := &f.watches[watch]
	for before, after := range versions(event, kind) {
		cascades, complete := w.cascades(before, after)
		if !complete {
			return nil, fmt.Errorf("a change of %s in the binlog lacks a column that a foreign key refers to; set binlog_row_image=FULL; %w", w.Parts[source].Name, ErrBroken)
		}
		if w.Shape == nil && len(cascades) > 0 {
			changes = append(changes, Change{Watch: watch, Source: source, Cascades: cascades})
		}
		for _, version := range []*image{before, after} {
			if version == nil || w.Shape == nil {
				continue
			}
			key, _ := version.values(w.Shape.KeyColumns())
			if slices.Contains(key, nil) {
				return nil, fmt.Errorf("a change of %s in the binlog lacks the primary key; set binlog_row_image=FULL; %w", w.Parts[source].Name, ErrBroken)
			}
			shardKey, _ := version.value(w.ShardKey)
			changes = append(changes, Change{Watch: watch, Source: source, Key: key, ShardKey: shardKey, Cascades: cascades})
			cascades = nil
		}
	}
	return changes, nil
}

// keepsOwnView reports whether a statement makes or drops the view under a watched table's
// name, or one of gormshard's own. A cut-over does so, also one that is given up.
func (f *Follower) keepsOwnView(text *sqltext.Text) bool {
	at := text.FindWord(sqltext.Span{To: text.Len()}, "VIEW", "TABLE", "INDEX", "TRIGGER")
	if !text.Is(text.Verb(), "CREATE", "DROP") || !text.Is(at, "VIEW") {
		return false
	}
	at++
	if text.Is(at, "IF") && text.Is(at+1, "EXISTS") {
		at += 2
	}
	if text.Is(at+1, ".") {
		at += 2
	}
	if !text.IsName(at) {
		return false
	}
	name := text.Value(at)
	return strings.HasPrefix(name, "gormshard_") || slices.ContainsFunc(f.watches, func(w Watch) bool { return f.Server.Facts.SameName(w.Name, name) })
}

// checkStatement refuses a statement that may have changed a watched table, as it comes without rows.
func (f *Follower) checkStatement(database, statement string) error {
	if statement == "BEGIN" || strings.HasPrefix(statement, ddl.FencePrefix) || strings.HasPrefix(statement, ddl.AlterPrefix) { // a split's own change no row
		return nil
	}
	// The session's mode is not known. Read so, a word in double quotes can only raise a false alarm.
	text, _ := sqltext.Scan(statement, sqltext.Mode{ANSIQuotes: true}) // it has the tokens even so
	verb := text.Verb()
	if text.Is(verb, "ANALYZE", "OPTIMIZE", "FLUSH", "GRANT", "REVOKE", "SAVEPOINT", "ROLLBACK", "XA") || f.keepsOwnView(text) {
		return nil
	}
	creates := text.Is(verb, "CREATE") && text.Is(verb+1, "TABLE")
	for i, ref := range text.Tables() {
		onlyRead := creates && i > 0 && !text.Is(ref.At-1, "REFERENCES") && !text.Is(ref.At-3, "REFERENCES")
		if onlyRead || !f.isWatched(cmp.Or(ref.Database, database), ref.Name) {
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
