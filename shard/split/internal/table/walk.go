package table

import (
	"context"
	"errors"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/split/internal/throttle"
)

const (
	firstChunkRows = 512
	chunkBytes     = 4 << 20
	// chunkBudget is where a chunk of unexpectedly big rows is given up and cut smaller.
	chunkBudget = 8 * chunkBytes
)

// A Walk visits tables in chunks. A chunk is one range of primary keys in all
// of them at once, so rows with the same key always meet. A Walk is run once.
type Walk struct {
	Shape    *Shape
	Parts    []Part
	Workers  int
	Throttle *throttle.Throttle
	// Visit reads a chunk with the Reader, and returns how many rows it has.
	Visit func(context.Context, *Reader, Range) (rows int, err error)
	// Done is called for each chunk in order, once it and all before it have been visited. The last has a nil key.
	Done func(through Row, rows int)

	mu       sync.Mutex
	after    Row
	ended    bool
	rows     int      // in the next chunk
	underway []*chunk // in order
}

type chunk struct {
	keys    Range
	rows    int
	visited bool
}

// Run visits every key above after.
func (w *Walk) Run(ctx context.Context, after Row) error {
	w.after, w.rows = after, min(firstChunkRows, w.Throttle.ChunkRows())
	group, ctx := errgroup.WithContext(ctx)
	for range w.Workers {
		group.Go(func() error { return w.work(ctx) })
	}
	return group.Wait()
}

func (w *Walk) work(ctx context.Context) error {
	for {
		c, err := w.next(ctx)
		if c == nil || err != nil {
			return err
		}
		if err := w.Throttle.Wait(ctx, c.rows); err != nil {
			return err
		}
		rows, bytes, err := w.visit(ctx, c.keys, c.rows)
		if err != nil {
			return err
		}
		w.finish(c, rows, bytes)
	}
}

func (w *Walk) next(ctx context.Context) (*chunk, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return nil, nil
	}
	r, err := w.narrow(ctx, Range{After: w.after}, w.rows)
	if err != nil {
		return nil, err
	}
	c := &chunk{keys: r, rows: w.rows}
	w.after, w.ended, w.underway = r.Through, r.Through == nil, append(w.underway, c)
	return c, nil
}

// narrow lowers the end of a range until no part has more than its share of
// the rows in it. Only the server knows how the keys are ordered.
func (w *Walk) narrow(ctx context.Context, r Range, rows int) (Range, error) {
	keys := &Reader{Shape: w.Shape.Only(func(*schema.Column) bool { return false })}
	for _, p := range w.Parts {
		f := w.Shape.Within(r)
		f.SQL += " ORDER BY " + list(w.Shape.KeyColumns(), (*Column).quoted) + " LIMIT 1 OFFSET " + strconv.Itoa(max(rows/len(w.Parts), 1)-1)
		last, err := keys.ByKey(ctx, p, f)
		if err != nil {
			return r, err
		}
		if len(last) > 0 {
			r.Through = keys.Shape.Key(last[0])
		}
	}
	return r, nil
}

// visit visits a range that should have about the planned number of rows. If they are too big, it goes through the range in smaller pieces.
func (w *Walk) visit(ctx context.Context, r Range, planned int) (rows, bytes int, err error) {
	reader := &Reader{Shape: w.Shape}
	if planned > 1 {
		reader.Budget = chunkBudget
	}
	rows, err = w.Visit(ctx, reader, r)
	if !errors.Is(err, ErrTooBig) {
		return rows, reader.Bytes, err
	}
	rows, planned = 0, max(planned/8, 1)
	for {
		piece, err := w.narrow(ctx, r, planned)
		if err != nil {
			return 0, 0, err
		}
		moreRows, moreBytes, err := w.visit(ctx, piece, planned)
		rows, bytes = rows+moreRows, bytes+moreBytes
		if err != nil || piece.Through.Identity() == r.Through.Identity() {
			return rows, bytes, err
		}
		r.After = piece.Through
	}
}

func (w *Walk) finish(c *chunk, rows, bytes int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if rows > 0 {
		w.rows = max(min(2*w.rows, w.Throttle.ChunkRows(), chunkBytes/(bytes/rows+1)), 1)
	}
	c.rows, c.visited = rows, true
	for ; len(w.underway) > 0 && w.underway[0].visited; w.underway = w.underway[1:] {
		w.Done(w.underway[0].keys.Through, w.underway[0].rows)
	}
}
