package ddl

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

const (
	// expiryWait is how long a DROP is tried again while transactions are in its way, unless the caller has set a deadline.
	expiryWait  = time.Minute
	expiryPause = time.Second
)

// An Expiry takes away the rows of a table's early periods. It drops the shards that have only such periods. From
// any other table, such as an open-ended shard or one on Vitess, it deletes them in batches. It can be run again.
type Expiry struct {
	Servers *cluster.Cluster
	// Layout gives the rule and the key. Unless Sharded is true, all the rows are under the table's own name.
	Layout  *layout.Layout
	Sharded bool

	// Plan sets the rest. Before is the first day of the first period that stays.
	Before time.Time
	Parts  []ExpiredPart
	period int
}

// An ExpiredPart is a physical table that has rows to take away, or that is dropped.
type ExpiredPart struct {
	Server  string `json:"server"`
	Table   string `json:"table"`
	Rows    int64  `json:"rows"`
	Dropped bool   `json:"dropped"`
}

// learnUnit asks an unsharded table whether its key is a TIMESTAMP.
func (e *Expiry) learnUnit(ctx context.Context) error {
	if e.Sharded {
		return nil
	}
	l := e.Layout
	columns, err := schema.ReadColumns(sqlrows.Query(ctx, e.Servers.Main()), sqltext.Quote(l.Table))
	key := (&schema.Table{Columns: columns}).Column(l.Key)
	if err != nil || key == nil {
		return cmp.Or(err, fmt.Errorf("it has no column %s", l.Key))
	}
	unit, err := key.TimeUnit(l.Periods.Unit)
	e.Layout = l.WithUnit(unit)
	return err
}

// AsStored returns what a program's time would be in the key's column, as a time in UTC. It asks the server, as
// that has the last word on the zones.
func (e *Expiry) AsStored(ctx context.Context, t time.Time) (time.Time, error) {
	if err := e.learnUnit(ctx); err != nil || e.Layout.Periods.Unit.PerSecond() > 0 {
		return t, err
	}
	query := "SELECT TIMESTAMPDIFF(SECOND, '1970-01-01', CAST(? AS DATETIME))"
	if e.Layout.Periods.Unit == layout.Instant {
		query = "SELECT FLOOR(UNIX_TIMESTAMP(CAST(? AS DATETIME)))"
	}
	_, rows, err := sqlrows.All(ctx, e.Servers.Main(), query, t.Truncate(time.Second))
	if err != nil {
		return t, err
	}
	number, ok := layout.ParseInt(rows[0][0])
	if seconds, _ := number.Int64(); ok {
		return time.Unix(seconds, 0), nil
	}
	return t, fmt.Errorf("its key cannot hold the time %s", t.Format(time.DateOnly))
}

// Plan counts the rows of the periods that end by a stored time. It changes nothing.
func (e *Expiry) Plan(ctx context.Context, before time.Time) error {
	if err := e.learnUnit(ctx); err != nil {
		return err
	}
	return e.whileShardsChange(ctx, func() error { return e.countAll(ctx, before) })
}

// whileShardsChange repeats a step that has missed a shard, because another process has added or expired periods.
func (e *Expiry) whileShardsChange(ctx context.Context, step func() error) error {
	for {
		err := step()
		if !e.Sharded || !fault.Is(err, fault.NoSuchTable) {
			return err
		}
		was := e.Layout
		entries, errLoad := loadAtRest(ctx, e.Servers.Main(), []string{was.Table})
		now := entries[was.Table].Layout
		if errLoad != nil || now == nil || now.Generation != was.Generation || !now.ByTime() || slices.Equal(now.Periods.Starts, was.Periods.Starts) {
			return err
		}
		e.Layout = now
	}
}

func (e *Expiry) countAll(ctx context.Context, before time.Time) error {
	l := e.Layout
	e.period, e.Parts = l.PeriodOf(before), []ExpiredPart{}
	e.Before = l.FirstDay(e.period)
	if !e.Sharded {
		return e.count(ctx, ExpiredPart{Server: layout.MainServer, Table: l.Table})
	}
	if err := cmp.Or(e.Servers.Require(l), e.Servers.VerifyServers(ctx, l)); err != nil {
		return err
	}
	for shard := 0; shard < l.Shards && l.Start(shard) < e.period; shard++ {
		if err := e.count(ctx, ExpiredPart{Server: l.Server(shard), Table: l.Name(shard), Dropped: e.drops(l, shard)}); err != nil {
			return err
		}
	}
	return nil
}

func (e *Expiry) drops(l *layout.Layout, shard int) bool {
	return shard > 0 && shard < l.Shards-1 && l.Start(shard+1) <= e.period
}

func (e *Expiry) condition() string {
	return e.Layout.Before(sqltext.Quote(e.Layout.Key), e.period)
}

// count refuses to drop a shard with a row that should stay, which a write without the plugin can have put there.
func (e *Expiry) count(ctx context.Context, p ExpiredPart) error {
	server, from := e.Servers.Server(p.Server), " FROM "+sqltext.Quote(p.Table)
	query := "SELECT COUNT(*), COUNT(*)" + from + " WHERE " + e.condition()
	if p.Dropped {
		query = "SELECT COUNT(NULLIF(" + e.condition() + ", 0)), COUNT(*)" + from
	}
	var all int64
	err := e.Servers.InTurn(ctx, func() error { return sqlrows.Each(ctx, server, query, nil, []any{&p.Rows, &all}, func() {}) })
	if err != nil {
		return server.Failed(err)
	}
	if all > p.Rows {
		return fmt.Errorf("%s holds %d rows that are not from before %s, so nothing is dropped; %s lists them",
			p.Table, all-p.Rows, e.Before.Format(time.DateOnly), advice.Command("verify", e.Layout.Table))
	}
	if p.Dropped || p.Rows > 0 {
		e.Parts = append(e.Parts, p)
	}
	return nil
}

// Run takes away what Plan has found, and any rows of those periods that have come since.
func (e *Expiry) Run(ctx context.Context) error {
	if !e.Sharded {
		return e.Servers.InTurn(ctx, func() error { return e.deleteRows(ctx, e.Servers.Main(), e.Layout.Table) })
	}
	_, hasDeadline := ctx.Deadline()
	var lostView error // is reported last, as it need not stop the rest
	for began := time.Now(); ; {
		err := changePeriods(ctx, e.Servers, e.Layout.Table, func(c *periodChange) error {
			err := e.dropShards(ctx, c)
			lostView = cmp.Or(lostView, c.lostView)
			return err
		})
		if err == nil {
			break
		} else if !errors.Is(err, ErrNotNow) {
			return errors.Join(err, lostView)
		}
		if !hasDeadline && time.Since(began) > expiryWait || pause.For(ctx, expiryPause) != nil {
			return errors.Join(fmt.Errorf("%w; run the expiry again once that has ended", err), ctx.Err(), lostView)
		}
	}
	err := e.whileShardsChange(ctx, func() error {
		return e.Servers.InTurn(ctx, func() error { return e.deleteRest(ctx) })
	})
	if err == nil && lostView != nil {
		return fmt.Errorf("the periods are gone, but %w", lostView)
	}
	return errors.Join(err, lostView)
}

// deleteRest follows the drops. It takes the expired rows from the shards that stay, and all their entries from the lookups.
func (e *Expiry) deleteRest(ctx context.Context) error {
	l := e.Layout
	for shard := 0; shard < l.Shards && l.Start(shard) < e.period; shard++ {
		if err := e.deleteRows(ctx, e.Servers.Server(l.Server(shard)), l.Name(shard)); err != nil {
			return err
		}
	}
	for _, u := range l.Uniques {
		if err := prune(&filler{ctx: ctx, servers: e.Servers, layout: l, sql: lookup.SQL{Unique: u}, slotsBelow: e.period}); err != nil {
			return err
		}
	}
	return nil
}

// dropShards goes from the earliest, so that the first shard takes over each period as it goes.
func (e *Expiry) dropShards(ctx context.Context, c *periodChange) error {
	if c.from.Generation != e.Layout.Generation {
		return errors.New("it has been split or made anew since its rows were counted; run the expiry again")
	}
	for e.Layout = c.from; e.drops(c.from, 1); e.Layout = c.from {
		l, end, began := c.from, 2, time.Now()
		for e.drops(l, end) && l.Server(end) == l.Server(1) {
			end++
		}
		if err := c.apply(ctx, slices.Delete(slices.Clone(l.Periods.Starts), 1, end), l.Server(1), DropStatement(l.Names()[1:end]...)); err != nil {
			return err
		}
		if !e.drops(c.from, 1) {
			continue
		}
		// Each DROP has the statements on the early shards plan again, so they get as long to run as they have waited.
		if err := pause.For(ctx, min(time.Since(began), expiryPause)); err != nil {
			return err
		}
	}
	return nil
}

// deleteRows goes through a table once, by its primary key, and locks only the rows that it deletes.
func (e *Expiry) deleteRows(ctx context.Context, server *cluster.Server, table string) error {
	facts, errFacts := cluster.ReadFacts(ctx, server)
	t, errTable := schema.Read(sqlrows.Query(ctx, server), table, sqltext.Quote(table))
	if err := cmp.Or(errFacts, errTable); err != nil {
		return server.Failed(err)
	}
	expired, limit := " FROM "+sqltext.Quote(table)+" WHERE "+e.condition(), fmt.Sprint(" LIMIT ", lookup.BatchSize)
	if len(t.Primary) == 0 {
		for {
			if deleted, err := deleteBatch(ctx, server, exact.Expr{SQL: "DELETE" + expired + limit}); err != nil || deleted == 0 {
				return err
			}
		}
	}
	columns, types := lookup.Quoted(t.Primary), t.Types(exact.Session{MariaDB: facts.MariaDB}, t.Primary)
	types = slices.Concat(types, lists.Map(types, exact.Type.Ordered))
	query := "SELECT " + exact.ReadAll(types, slices.Concat(columns, columns)) + expired
	for after := (exact.Expr{}); ; {
		page := after.Between(query, " ORDER BY "+lookup.Columns(t.Primary)+limit)
		rows, err := (&filler{ctx: ctx}).query(server, page, types)
		if err != nil || len(rows) == 0 {
			return server.Failed(err)
		}
		if _, err := deleteBatch(ctx, server, keysOf(t.Primary, rows).Between("DELETE"+expired+" AND (", ")")); err != nil {
			return err
		}
		after = lookup.Beyond(columns, exact.Greater, rows[len(rows)-1][len(columns):]).Between(" AND (", ")")
	}
}

// keysOf matches rows by the primary key that they begin with. Vitess finds the shards of a list, but not of alternatives.
func keysOf(primary []string, rows [][]driver.Value) exact.Expr {
	keys := lists.Map(rows, func(row []driver.Value) driver.Value { return row[0] })
	if len(primary) > 1 || slices.ContainsFunc(keys, func(key driver.Value) bool { return !exact.Listable(key) }) {
		return lookup.Match(primary, rows...)
	}
	return exact.Tuple(keys).Between(sqltext.Quote(primary[0])+" IN ", "")
}

func deleteBatch(ctx context.Context, server *cluster.Server, statement exact.Expr) (int64, error) {
	for {
		result, err := server.ExecContext(ctx, statement.SQL, statement.Arguments()...)
		if err == nil {
			return result.RowsAffected()
		} else if !fault.Is(err, fault.Deadlock, fault.LockWaitTimeout) {
			return 0, server.Failed(err)
		}
	}
}

// ExpiryOf returns that of a table in the catalog, or else of a plain one for which wanted has a rule of time. wanted may be nil.
func ExpiryOf(servers *cluster.Cluster, entry catalog.Entry, wanted *layout.Layout) (*Expiry, error) {
	sharded := entry.Layout != nil && entry.Layout.Vitess == nil
	if sharded {
		wanted = entry.Layout
	}
	if entry.Err != nil || wanted == nil || !wanted.ByTime() {
		return nil, cmp.Or(entry.Err, errors.New("it has no rule of time, so it has no periods to expire"))
	}
	return &Expiry{Servers: servers, Layout: wanted, Sharded: sharded}, nil
}
