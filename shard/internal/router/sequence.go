package router

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/idhook"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/telemetry"
)

// tablesPerQuery keeps a UNION short: a long one is slower than several.
const tablesPerQuery = 64

// A sequence gives the numbers from which one layout's IDs are made.
type sequence struct {
	servers    *cluster.Cluster
	telemetry  *telemetry.Telemetry
	source     idsource.Source
	layout     *layout.Layout
	withholder idsource.Withholder
	returner   idsource.Returner

	seeding *semaphore.Weighted
	seeded  atomic.Bool
	passed  atomic.Int64 // the source is known to have reached this number
	ceiling atomic.Int64 // the highest ID that the last insert could have taken
}

// Ability finds an optional interface on a source, or on one that it wraps.
func Ability[T any](source idsource.Source) (ability T, ok bool) {
	for source != nil {
		if ability, ok = source.(T); ok {
			break
		}
		wrapper, wraps := source.(interface{ Unwrap() idsource.Source })
		if !wraps {
			break
		}
		source = wrapper.Unwrap()
	}
	return ability, ok
}

func (r *Router) newSequence(source idsource.Source, l *layout.Layout) *sequence {
	s := &sequence{servers: r.Cluster, telemetry: r.Telemetry, source: source, layout: l, seeding: semaphore.NewWeighted(1)}
	s.withholder, _ = Ability[idsource.Withholder](source)
	s.returner, _ = Ability[idsource.Returner](source)
	return s
}

// context lets a source that has lost its record ask where to go on.
func (s *sequence) context(ctx context.Context) context.Context {
	return idhook.WithFinder(s.telemetry.CountingRefills(ctx, s.layout.Table), func(ctx context.Context) (int64, error) { return s.highest(ctx, false) })
}

func (s *sequence) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("shard: insert %s: get an ID: %w", s.layout.Table, err)
}

func (s *sequence) take(ctx context.Context, n int) ([]int64, error) {
	defer s.telemetry.WaitedForIDs(ctx, s.layout.Table, s.telemetry.Now())
	if err := s.seed(ctx); err != nil {
		return nil, err
	}
	numbers, err := s.source.Reserve(s.context(ctx), s.layout.Table, n)
	if err == nil && len(numbers) != n {
		err = fmt.Errorf("the source %T returned %d IDs for a request of %d", s.source, len(numbers), n)
	}
	if err != nil {
		return nil, s.failed(err)
	}
	s.notePassed(numbers[n-1])
	return numbers, nil
}

func (s *sequence) seed(ctx context.Context) error {
	if s.seeded.Load() {
		return nil
	}
	if err := s.seeding.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.seeding.Release(1)
	if s.seeded.Load() {
		return nil
	}
	err := s.resync(ctx)
	s.seeded.Store(err == nil)
	return err
}

// resync moves the source past every stored row. It can do without a server
// that is down where a taken ID would clash with its row, and be replaced.
func (s *sequence) resync(ctx context.Context) error {
	highest, err := s.highest(ctx, s.layout.KeyedByID() || s.layout.IDsCarrySlot())
	if err == nil && highest > 0 {
		err = s.advance(ctx, highest)
	}
	return s.failed(err)
}

// pass keeps later IDs above one that the caller chose.
func (s *sequence) pass(ctx context.Context, id layout.Int) error {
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

func (s *sequence) advance(ctx context.Context, number int64) error {
	err := s.source.AdvancePast(s.context(ctx), s.layout.Table, number)
	if err == nil {
		s.notePassed(number)
	}
	return err
}

func (s *sequence) notePassed(number int64) {
	for passed := s.passed.Load(); number > passed && !s.passed.CompareAndSwap(passed, number); {
		passed = s.passed.Load()
	}
}

func (s *sequence) withholds(number int64) bool {
	return s.withholder != nil && s.withholder.Withholds(s.layout.Table, number)
}

// highest returns the highest number that a row holds, or the floor's.
func (s *sequence) highest(ctx context.Context, skipDown bool) (int64, error) {
	l := s.layout
	highest := l.Number(l.Floor)
	for _, name := range l.Servers() {
		var tables []string
		for shard := range l.Shards {
			if l.Server(shard) == name {
				tables = append(tables, sqltext.Quote(l.Name(shard)))
			}
		}
		server := s.servers.Server(name)
		for ; len(tables) > 0; tables = tables[min(len(tables), tablesPerQuery):] {
			number, err := s.highestIn(ctx, server, tables[:min(len(tables), tablesPerQuery)])
			if err != nil && skipDown && len(l.Servers()) > 1 && fault.Server(err) == nil && ctx.Err() == nil {
				break
			} else if err != nil {
				return 0, server.Failed(err)
			}
			highest = max(highest, number)
		}
	}
	return highest, nil
}

func (s *sequence) highestIn(ctx context.Context, server *cluster.Server, tables []string) (int64, error) {
	db, err := server.Dirty()
	if err != nil {
		return 0, err
	}
	column := sqltext.Quote(s.layout.ID)
	for limit := int64(math.MaxInt64); ; {
		branches := make([]string, len(tables))
		for i, table := range tables {
			branches[i] = fmt.Sprintf("SELECT MAX(%s) AS id FROM %s WHERE %[1]s <= %[3]d", column, table, limit)
		}
		var id sql.NullInt64
		err := db.QueryRowContext(ctx, "SELECT MAX(id) FROM ("+strings.Join(branches, " UNION ALL ")+") AS shards").Scan(&id)
		if number := s.layout.Number(id.Int64); err != nil || number <= 0 || !s.withholds(number) {
			return max(number, 0), err
		}
		limit = id.Int64 - 1
	}
}
