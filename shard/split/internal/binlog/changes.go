package binlog

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// source finds a watched table, or gives -1.
func (f *Follower) source(database, name string) int {
	if !f.Server.Facts.SameName(database, f.Server.Database()) {
		return -1
	}
	return slices.IndexFunc(f.watch.Parts, func(p table.Part) bool { return p.Server == f.Server && f.Server.Facts.SameName(p.Name, name) })
}

// decode skips the rows of other tables, the copies above all.
func (f *Follower) decode(event *replication.RowsEvent, data []byte) error {
	at, err := event.DecodeHeader(data)
	if err != nil || f.source(string(event.Table.Schema), string(event.Table.Table)) < 0 {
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
	source := f.source(string(event.Table.Schema), string(event.Table.Table))
	if source < 0 {
		return nil, nil
	}
	updates := event.Type() == replication.EnumRowsEventTypeUpdate || kind == replication.PARTIAL_UPDATE_ROWS_EVENT
	columns := append(f.watch.Shape.KeyColumns(), f.watch.ShardKey)
	var before table.Row
	for i, image := range event.Rows {
		values := make(table.Row, len(columns))
		for j, c := range columns {
			if c.Position >= 0 && c.Position < len(image) {
				values[j] = valueOf(c.Schema, image[c.Position])
			}
			if values[j] == nil && updates && i%2 == 1 { // a minimal after-image has only what changed
				values[j] = before[j]
			}
		}
		key := values[:len(values)-1]
		if slices.Contains(key, nil) {
			return nil, fmt.Errorf("a change of %s in the binlog lacks the primary key; set binlog_row_image=FULL; %w", f.watch.Parts[source].Name, ErrBroken)
		}
		before, changes = values, append(changes, Change{source, key, values[len(key)]})
	}
	return changes, nil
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

// checkStatement refuses a statement that may have changed a watched table, as it comes without rows.
func (f *Follower) checkStatement(database, statement string) error {
	if statement == "BEGIN" || strings.HasPrefix(statement, ddl.FencePrefix) { // the fence's own renames change no row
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
