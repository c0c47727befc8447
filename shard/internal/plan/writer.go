package plan

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

const (
	maxPlaceholders = 65535 // the protocol's limit for one statement
	// MaxRoutedBytes bounds a statement that is sent: the default max_allowed_packet of MySQL.
	MaxRoutedBytes = 64 << 20
)

// inlining says which bound values are written as literals, as they must be
// when the branches together have more placeholders than the protocol allows.
type inlining uint8

const (
	inlineNothing inlining = iota
	inlineIntegers
	inlineStrings // too, in hexadecimal
)

// A writer collects the SQL and the bound values of one statement, and the servers that it needs.
type writer struct {
	errs    *firstError
	charset string // of the connection
	sql     strings.Builder
	bound   []driver.NamedValue
	inline  inlining
	// derived is true while the values of a derived table are being written.
	derived bool
	// server is the first server that the statement needs. With an otherServer it cannot be sent as it is.
	server, otherServer string
}

// reset starts a statement, with room for about that many bytes and values.
func (w *writer) reset(bytes, values int) {
	w.server, w.otherServer = "", ""
	w.sql.Reset()
	w.sql.Grow(min(bytes, 1024) + 32)
	w.bound = make([]driver.NamedValue, 0, min(values, 64)+1)
}

// runOn notes a server that the statement being written needs.
func (w *writer) runOn(server string) {
	if w.server == "" {
		w.server = server
	} else if w.server != server {
		w.otherServer = server
	}
}

func (w *writer) write(texts ...string) {
	for _, text := range texts {
		w.sql.WriteString(text)
	}
	if w.sql.Len() > MaxRoutedBytes && w.errs.err == nil {
		w.errs.refuse("over all its shards the statement is past the limit of %d MiB; narrow it by the key, or send less at once", MaxRoutedBytes>>20)
	}
}

// list yields the numbers below n, and writes the separator between them.
func (w *writer) list(separator string, n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ {
			if i < n-1 {
				w.write(separator)
			}
		}
	}
}

// expr writes SQL that has values of its own.
func (w *writer) expr(e exact.Expr) {
	text, _ := sqltext.Scan(e.SQL, sqltext.Mode{}) // it is ours, and a quoted name may have a question mark
	copied := 0
	for i := range text.Len() {
		if text.Kind(i) == sqltext.Param {
			w.write(e.SQL[copied:text.Start(i)])
			w.bind(e.Args[text.Ordinal(i)])
			copied = text.End(i)
		}
	}
	w.write(e.SQL[copied:])
}

// bind writes a value: as a placeholder if possible, and otherwise as a literal.
func (w *writer) bind(value driver.Value) {
	if _, carried := value.(exact.Value); carried {
		w.expr(exact.Write(value))
	} else if literal := cmp.Or(w.wholeLiteral(value), w.inlined(value)); literal != "" {
		w.write(literal)
	} else {
		w.sql.WriteByte('?')
		w.bound = append(w.bound, driver.NamedValue{Ordinal: len(w.bound) + 1, Value: value})
	}
}

// inlined returns a literal for a value of a type that is being inlined, or else nothing.
func (w *writer) inlined(value driver.Value) string {
	switch v := value.(type) {
	case int64, uint64:
		if w.inline >= inlineIntegers {
			return fmt.Sprintf(" %d ", v)
		}
	case []byte:
		if w.inline == inlineStrings && !utf8.Valid(v) {
			return hexLiteral("binary", string(v))
		} else if w.inline == inlineStrings && v != nil { // the driver sends bytes as text
			return hexLiteral(w.charset, string(v))
		}
	case string:
		if w.inline == inlineStrings && utf8.ValidString(v) {
			return hexLiteral(w.charset, v)
		}
	}
	return ""
}

func hexLiteral(charset, data string) string { return fmt.Sprintf(" _%s X'%x' ", charset, data) }

// wholeLiteral returns a literal for a string that a derived table would cut short if it were bound, or else
// nothing. The server takes a parameter there for text of at most 16,383 characters.
func (w *writer) wholeLiteral(value driver.Value) string {
	if !w.derived {
		return ""
	}
	data, _ := value.(string)
	if raw, ok := value.([]byte); ok {
		data = string(raw)
	}
	const longestBound = 16383
	switch {
	case strings.HasPrefix(w.charset, "utf8") && !utf8.ValidString(data):
		return hexLiteral("binary", data)
	case len(data) > longestBound:
		return hexLiteral(w.charset, data)
	}
	return ""
}
