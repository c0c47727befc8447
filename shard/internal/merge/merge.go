// Package merge makes one sorted result of several, and holds only one row of each.
//
// A stream is one server's result, which is already sorted. Its rows end with their keys: numbers, or the collation
// weights of text, which the server has computed. So the order is the server's, and this package knows no collation.
package merge

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
)

// An Order says how results are merged. Each row ends with the columns of the Keys.
type Order struct {
	Keys          []Key
	Offset, Limit uint64
}

// Rows is the merged result, without the columns of the keys.
type Rows struct {
	order   Order
	streams []*stream
	width   int
	// waiting holds the streams that have a row, the next one first.
	waiting []*stream
	// due are the streams to read before the next row is chosen. The driver's
	// values are valid only until its next read, so that cannot come earlier.
	due []*stream
}

type stream struct {
	driver.Rows
	index int // among the results
	row   []driver.Value
	key   []keyValue
}

// New merges results that are each sorted by order. It closes them when it is closed.
func New(order Order, results []driver.Rows) *Rows {
	columns := len(results[0].Columns())
	r := &Rows{order: order, width: columns}
	for _, key := range order.Keys {
		r.width -= key.columns()
	}
	for i, result := range results {
		r.streams = append(r.streams, &stream{result, i, make([]driver.Value, columns), make([]keyValue, len(order.Keys))})
	}
	r.due = slices.Clone(r.streams)
	return r
}

// Columns implements driver.Rows.
func (r *Rows) Columns() []string { return r.streams[0].Columns()[:r.width] }

// Next implements driver.Rows.
func (r *Rows) Next(dest []driver.Value) error {
	for r.order.Limit > 0 {
		for ; len(r.due) > 0; r.due = r.due[:len(r.due)-1] {
			if err := r.advance(r.due[len(r.due)-1]); err != nil {
				return err
			}
		}
		if len(r.waiting) == 0 {
			break
		}
		first := r.waiting[0]
		r.waiting, r.due = slices.Delete(r.waiting, 0, 1), append(r.due, first)
		if r.order.Offset == 0 {
			r.order.Limit--
			copy(dest, first.row[:r.width])
			return nil
		}
		r.order.Offset--
	}
	return io.EOF
}

func (r *Rows) advance(s *stream) (err error) {
	if err := s.Next(s.row); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	at := r.width
	for i, key := range r.order.Keys {
		if s.key[i], err = key.read(s.row[at:]); err != nil {
			return err
		}
		at += key.columns()
	}
	place, _ := slices.BinarySearchFunc(r.waiting, s, r.compare)
	r.waiting = slices.Insert(r.waiting, place, s)
	return nil
}

func (r *Rows) compare(a, b *stream) int {
	for i, key := range r.order.Keys {
		if order := key.compare(a.key[i], b.key[i]); order != 0 {
			return order
		}
	}
	return cmp.Compare(a.index, b.index) // so the order of ties does not depend on where a page begins
}

// Close implements driver.Rows.
func (r *Rows) Close() (err error) {
	for _, s := range r.streams {
		err = cmp.Or(err, s.Close())
	}
	return err
}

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
