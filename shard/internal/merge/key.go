package merge

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"fmt"
	"math/big"
)

// A Key is one term of an ORDER BY. A number is one column. Text is two: its
// weights in the collation, and the weight of a space if the collation pads.
type Key struct{ Text, Descending bool }

func (k Key) columns() int {
	if k.Text {
		return 2
	}
	return 1
}

type keyValue struct {
	null           bool
	integer        int64
	exact          *big.Rat // nil if the number is an int64
	weights, space []byte
}

func (k Key) read(columns []driver.Value) (v keyValue, err error) {
	v.null = columns[0] == nil
	if k.Text {
		v.weights, _ = columns[0].([]byte)
		v.space, _ = columns[1].([]byte)
		return v, nil
	}
	switch number := columns[0].(type) {
	case nil:
		return v, nil
	case int64:
		return keyValue{integer: number}, nil
	case uint64:
		v.exact = new(big.Rat).SetUint64(number)
	case float64:
		v.exact = new(big.Rat).SetFloat64(number)
	case []byte:
		v.exact, _ = new(big.Rat).SetString(string(number))
	}
	if v.exact == nil {
		return v, fmt.Errorf("shard: a server sent a %T to sort by, which is not a number", columns[0])
	}
	return v, nil
}

func (v keyValue) rational() *big.Rat {
	if v.exact == nil {
		return big.NewRat(v.integer, 1)
	}
	return v.exact
}

func (k Key) compare(a, b keyValue) int {
	if k.Descending {
		a, b = b, a
	}
	switch {
	case a.null && b.null:
		return 0
	case a.null:
		return -1
	case b.null:
		return 1
	case k.Text:
		shared := min(len(a.weights), len(b.weights))
		return cmp.Or(bytes.Compare(a.weights[:shared], b.weights[:shared]),
			againstPadding(a.weights[shared:], a.space), -againstPadding(b.weights[shared:], b.space))
	case a.exact == nil && b.exact == nil:
		return cmp.Compare(a.integer, b.integer)
	}
	return a.rational().Cmp(b.rational())
}

// againstPadding compares the rest of the longer text with what the shorter is
// padded with. Under PAD SPACE, "a\t" sorts before "a".
func againstPadding(rest, space []byte) int {
	if len(space) == 0 {
		return min(len(rest), 1)
	}
	for i, weight := range rest {
		if order := cmp.Compare(weight, space[i%len(space)]); order != 0 {
			return order
		}
	}
	return 0
}
