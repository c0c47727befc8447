package table

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gormshard/gormshard/internal/lists"
)

// A Row is values of the types nil, int64, uint64 (above every int64) and
// []byte, which is the Data of an exact.Value. The stored checkpoint has a key in this form.
type Row []any

// Unsigned returns a number as a value of a Row.
func Unsigned(n uint64) any {
	if n > math.MaxInt64 {
		return n
	}
	return int64(n)
}

// Pick returns some of the values.
func (r Row) Pick(indexes []int) Row {
	return lists.Map(indexes, func(at int) any { return r[at] })
}

// Differs returns the first column in which two rows differ by a byte, or -1.
func (r Row) Differs(other Row) int {
	for i, value := range r {
		ours, isText := value.([]byte)
		theirs, alsoText := other[i].([]byte)
		if isText != alsoText || isText && !bytes.Equal(ours, theirs) || !isText && value != other[i] {
			return i
		}
	}
	return -1
}

// Identity returns a map key that is equal for rows with the same bytes.
func (r Row) Identity() string {
	id := make([]byte, 0, 32)
	for _, value := range r {
		switch v := value.(type) {
		case int64:
			id = binary.BigEndian.AppendUint64(append(id, 'i'), uint64(v))
		case uint64:
			id = binary.BigEndian.AppendUint64(append(id, 'u'), v)
		case []byte:
			id = append(binary.AppendUvarint(append(id, 's'), uint64(len(v))), v...)
		default:
			id = append(id, 'n')
		}
	}
	return string(id)
}

// Size is about how much memory the row takes.
func (r Row) Size() int {
	const perValue = 40
	size := perValue * len(r)
	for _, value := range r {
		text, _ := value.([]byte)
		size += len(text)
	}
	return size
}

// String shows a key in a message.
func (r Row) String() string {
	shown := make([]string, len(r))
	for i, value := range r {
		switch text, isText := value.([]byte); {
		case value == nil:
			shown[i] = "NULL"
		case !isText:
			shown[i] = fmt.Sprint(value)
		case utf8.Valid(text):
			shown[i] = fmt.Sprintf("%.80q", text)
		default:
			shown[i] = fmt.Sprintf("0x%.40x", text)
		}
	}
	return strings.Join(shown, ", ")
}

// UnmarshalJSON reads a key as encoding/json writes it: numbers, and bytes in base 64.
func (r *Row) UnmarshalJSON(data []byte) error {
	var values []json.RawMessage
	err := json.Unmarshal(data, &values)
	*r = nil
	for _, value := range values {
		if signed, failure := strconv.ParseInt(string(value), 10, 64); failure == nil {
			*r = append(*r, signed)
		} else if unsigned, failure := strconv.ParseUint(string(value), 10, 64); failure == nil {
			*r = append(*r, unsigned)
		} else {
			var text []byte
			err = cmp.Or(err, json.Unmarshal(value, &text))
			*r = append(*r, text)
		}
	}
	return err
}
