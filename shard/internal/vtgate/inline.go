package vtgate

import (
	"context"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// vtgate prepares only simple statements well. Of others it can miscount the placeholders, or send rows that cannot be decoded.
// It also prepares a query by sending it to a tablet. If the session is aimed, it runs it there with NULL for each value,
// which fails for a LIMIT. And it counts that shard as written, which a session that is held to one cannot afford.
// So in those cases a statement is not prepared, and its values are written into its text.

// inlined stands in for a prepared statement.
type inlined struct {
	conn  *conn
	shape *shape
	text  *sqltext.Text
}

func (q inlined) NumInput() int { return q.text.Params }

func (inlined) Close() error { return nil }

func (q inlined) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	sql, err := q.write(ctx, args)
	if err != nil {
		return nil, err
	}
	return q.conn.sender(q.shape).ExecContext(ctx, sql, nil)
}

func (q inlined) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	sql, err := q.write(ctx, args)
	if err != nil {
		return nil, err
	}
	return q.conn.sender(q.shape).QueryContext(ctx, sql, nil)
}

var errNoContext = errors.New("shard: the driver's statements need a context")

func (inlined) Exec([]driver.Value) (driver.Result, error) { return nil, errNoContext }

func (inlined) Query([]driver.Value) (driver.Rows, error) { return nil, errNoContext }

func (q inlined) write(ctx context.Context, args []driver.NamedValue) (string, error) {
	text := q.text
	if len(args) != text.Params {
		return "", fmt.Errorf("sql: expected %d arguments, got %d", text.Params, len(args))
	}
	var sql strings.Builder
	copied := 0
	for i := range text.Len() {
		if text.Kind(i) != sqltext.Param {
			continue
		}
		value := args[text.Ordinal(i)].Value
		if moment, ok := value.(time.Time); ok {
			var err error
			if value, err = q.conn.timeAsText(ctx, moment); err != nil {
				return "", err
			}
		}
		written, ok := literal(value)
		if !ok {
			return "", fmt.Errorf("shard: a value of type %T cannot be sent to Vitess", value)
		}
		sql.WriteString(text.SQL[copied:text.Start(i)] + " " + written + " ")
		copied = text.End(i)
	}
	return sql.String() + text.SQL[copied:], nil
}

// vtgate always reads UTF-8, and always takes a backslash for an escape.
var escaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\x00", `\0`)

func literal(value driver.Value) (string, bool) {
	var text string
	switch v := reflect.ValueOf(value); {
	case value == nil, v.Kind() == reflect.Slice && v.IsNil():
		return "NULL", true
	case v.Kind() == reflect.Bool, v.CanInt(), v.CanUint():
		return exact.Printed(value), true
	case v.CanFloat():
		return strconv.FormatFloat(v.Float(), 'e', -1, 64), true
	case v.Kind() == reflect.String:
		text = v.String()
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		text = string(v.Bytes())
	default:
		return "", false
	}
	if !utf8.ValidString(text) {
		return "_binary X'" + hex.EncodeToString([]byte(text)) + "'", true
	}
	return "'" + escaper.Replace(text) + "'", true
}

// timeAsText asks vtgate what the driver sends for a time, which depends on options that only the driver knows.
// It asks on a connection of the Gate's, as even this query would go to a tablet in a session that is aimed.
func (c *conn) timeAsText(ctx context.Context, moment time.Time) (text string, err error) {
	err = c.gate.plain.QueryRowContext(ctx, "SELECT CONCAT(?)", moment).Scan(&text)
	return text, err
}
