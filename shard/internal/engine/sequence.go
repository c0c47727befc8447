package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/idhook"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/telemetry"
)

// tablesPerQuery keeps a UNION short: a long one is slower than several.
const tablesPerQuery = 64

// An Uncommitted runs a query for one integer on a server, outside the caller's session. It sees rows that are not committed yet.
// If the answer is optional, it fails rather than wait for a server that has stalled.
type Uncommitted func(ctx context.Context, server, query string, optional bool) (int64, error)

// A Sequence draws the numbers from which one layout's IDs are made, and keeps
// its source ahead of the IDs that rows hold. It is safe for concurrent use.
type Sequence struct {
	// SourceFailed, if set, adds to the source's errors where it is. Set it before the first use.
	SourceFailed func(error) error

	layout     *layout.Layout
	current    func() *layout.Layout
	source     idsource.Source
	withholder idsource.Withholder
	returner   idsource.Returner
	query      Uncommitted
	telemetry  *telemetry.Telemetry

	batchesIn *layout.Layout // see KeepBatchesIn
	turn      atomic.Uint64  // counts the batches, which take the shards in turn

	seeding *semaphore.Weighted
	seeded  atomic.Bool
	queued  atomic.Pointer[error] // the error of the last seeding that failed with fault.ErrQueued
	passed  atomic.Int64          // the source is known to have reached this number
	ceiling atomic.Int64          // the highest ID that the last insert could have taken
}

// NewSequence does no I/O. The layouts that current gives may differ in their lookups and their periods, but not in how they make IDs.
func NewSequence(current func() *layout.Layout, source idsource.Source, query Uncommitted, t *telemetry.Telemetry) *Sequence {
	s := &Sequence{layout: current(), current: current, source: source, query: query, telemetry: t, seeding: semaphore.NewWeighted(1)}
	s.withholder, _ = idhook.Ability[idsource.Withholder](source)
	s.returner, _ = idhook.Ability[idsource.Returner](source)
	return s
}

// Left returns how many numbers remain before the IDs outgrow their column or their field. That is known after the first insert.
func (s *Sequence) Left() (numbers int64, known bool) {
	ceiling := s.ceiling.Load()
	return max(s.layout.Number(ceiling)-s.passed.Load(), 0), ceiling > 0
}

// context lets a source that has lost its record ask where to go on.
func (s *Sequence) context(ctx context.Context) context.Context {
	return idhook.WithFinder(s.telemetry.CountingRefills(ctx, s.layout.Table), func(ctx context.Context) (int64, error) { return s.highest(ctx, false) })
}

func (s *Sequence) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("shard: insert %s: get an ID: %w", s.layout.Table, err)
}

func (s *Sequence) take(ctx context.Context, n int) ([]int64, error) {
	defer s.telemetry.WaitedForIDs(ctx, s.layout.Table, s.telemetry.Now())
	if err := s.seed(ctx); err != nil {
		return nil, err
	}
	numbers, err := s.source.Reserve(s.context(ctx), s.layout.Table, n)
	if err == nil && len(numbers) != n {
		err = fmt.Errorf("the source %T returned %d IDs for a request of %d", s.source, len(numbers), n)
	}
	if err != nil {
		return nil, s.failed(s.sourceFailed(err))
	}
	s.notePassed(numbers[n-1])
	return numbers, nil
}

// seed moves the source past the stored rows, once in a process.
func (s *Sequence) seed(ctx context.Context) error {
	if s.seeded.Load() {
		return nil
	}
	before := s.queued.Load()
	if err := s.seeding.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.seeding.Release(1)
	if s.seeded.Load() {
		return nil
	}
	if meanwhile := s.queued.Load(); meanwhile != before { // or each waiter would hold the table up for as long again
		return *meanwhile
	}
	err := s.resync(ctx)
	s.seeded.Store(err == nil)
	if errors.Is(err, fault.ErrQueued) {
		s.queued.Store(&err)
	}
	return err
}

// resync moves the source past every stored row. If an ID names its shard, a server that is down
// can be left out: an ID that is taken there will clash with its row, and be replaced.
func (s *Sequence) resync(ctx context.Context) error {
	highest, err := s.highest(ctx, s.layout.KeyedByID() || s.layout.IDsCarrySlot())
	if err == nil && highest > 0 {
		err = s.advance(ctx, highest)
	}
	return s.failed(err)
}

// pass keeps later IDs above one that the caller chose.
func (s *Sequence) pass(ctx context.Context, id layout.Int) error {
	signed, fits := id.Int64()
	number := s.layout.Number(signed)
	if !fits || number <= s.passed.Load() || s.withholds(number) {
		return nil
	}
	if err := s.seed(ctx); err != nil || number <= s.passed.Load() {
		return err
	}
	return s.failed(s.advance(ctx, number))
}

func (s *Sequence) advance(ctx context.Context, number int64) error {
	err := s.source.AdvancePast(s.context(ctx), s.layout.Table, number)
	if err == nil {
		s.notePassed(number)
	}
	return s.sourceFailed(err)
}

func (s *Sequence) sourceFailed(err error) error {
	if s.SourceFailed == nil {
		return err
	}
	return s.SourceFailed(err)
}

func (s *Sequence) notePassed(number int64) {
	for passed := s.passed.Load(); number > passed && !s.passed.CompareAndSwap(passed, number); {
		passed = s.passed.Load()
	}
}

func (s *Sequence) withholds(number int64) bool {
	return s.withholder != nil && s.withholder.Withholds(s.layout.Table, number)
}

// highest returns the highest number that a row holds, or that of the layout's floor.
func (s *Sequence) highest(ctx context.Context, skipDown bool) (int64, error) {
	l := s.current()
	highest, optional := l.Number(l.Floor), skipDown && len(l.Servers()) > 1
	for _, server := range l.Servers() {
		var tables []string
		for shard := range l.Shards {
			if l.Server(shard) == server {
				tables = append(tables, sqltext.Quote(l.Name(shard)))
			}
		}
		for batch := range slices.Chunk(tables, tablesPerQuery) {
			number, err := s.highestIn(ctx, server, batch, optional)
			if err != nil && optional && fault.Server(err) == nil && ctx.Err() == nil {
				break
			} else if err != nil {
				return 0, err
			}
			highest = max(highest, number)
		}
	}
	return highest, nil
}

// highestIn returns the highest number in some shards. It leaves out the numbers that
// the source is set never to give, since it need not be moved past a row that has one.
func (s *Sequence) highestIn(ctx context.Context, server string, tables []string, optional bool) (int64, error) {
	column := sqltext.Quote(s.layout.ID)
	for limit := int64(math.MaxInt64); ; {
		branches := lists.Map(tables, func(table string) string {
			return fmt.Sprintf("SELECT MAX(%s) AS id FROM %s WHERE %[1]s <= %[3]d", column, table, limit)
		})
		query := branches[0]
		if len(branches) > 1 {
			query = "SELECT MAX(id) FROM (" + strings.Join(branches, " UNION ALL ") + ") AS shards"
		}
		id, err := s.query(ctx, server, query, optional)
		if number := s.layout.Number(id); err != nil || number <= 0 || !s.withholds(number) {
			return max(number, 0), err
		}
		limit = id - 1
	}
}
