// Package telemetry reports metrics and spans to OpenTelemetry. A call is one statement of the
// application's, and a statement is one that the plugin sends to a server for it. Every method
// but Begin does nothing on a nil receiver, which is what a program without a provider has.
package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/gormshard/gormshard/internal/idhook"
)

const scope = "github.com/gormshard/gormshard/shard"

const (
	tableKey     = attribute.Key("db.collection.name")
	operationKey = attribute.Key("db.operation.name")
	errorKey     = attribute.Key("error.type")
	serverKey    = attribute.Key("gormshard.server")
	shardsKey    = attribute.Key("gormshard.shards")
	cacheKey     = attribute.Key("gormshard.cache")
	hitKey       = attribute.Key("gormshard.hit")
)

// Telemetry holds the instruments of one plugin.
type Telemetry struct {
	meter  metric.Meter
	tracer trace.Tracer

	calls, statements, idWaits         metric.Float64Histogram
	shards                             metric.Int64Histogram
	refusals, caches, refills, reloads metric.Int64Counter
	cacheOutcomes                      map[cacheOutcome][]metric.AddOption
	gauges                             metric.Registration
}

// New returns nil if there is no provider.
func New(meters metric.MeterProvider, tracers trace.TracerProvider) (*Telemetry, error) {
	switch {
	case meters == nil && tracers == nil:
		return nil, nil
	case meters == nil:
		meters = metricnoop.NewMeterProvider()
	case tracers == nil:
		tracers = tracenoop.NewTracerProvider()
	}
	t := &Telemetry{meter: meters.Meter(scope), tracer: tracers.Tracer(scope), cacheOutcomes: map[cacheOutcome][]metric.AddOption{}}
	var errs []error
	duration := func(name, description string) metric.Float64Histogram {
		h, err := t.meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(0.00001, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 10))
		errs = append(errs, err)
		return h
	}
	counter := func(name, description string) metric.Int64Counter {
		c, err := t.meter.Int64Counter(name, metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	t.calls = duration("gormshard.call.duration", "Statements of the caller's on configured tables, until the first row")
	t.statements = duration("gormshard.statement.duration", "Statements sent to servers for those, until the first row")
	t.idWaits = duration("gormshard.id.wait", "Time that inserts wait for their IDs")
	t.refusals = counter("gormshard.refusals", "Statements that the plugin has refused")
	t.caches = counter("gormshard.cache.lookups", "Uses of the caches of plans and of prepared statements")
	t.refills = counter("gormshard.id.refills", "Blocks that a Buffer has fetched")
	t.reloads = counter("gormshard.layout.reloads", "Changes of a table's catalog entry that this process has taken up")
	var err error
	t.shards, err = t.meter.Int64Histogram("gormshard.call.shards", metric.WithDescription("Shards that one statement touches"),
		metric.WithExplicitBucketBoundaries(1, 2, 4, 8, 16, 64, 256, 1024))
	for _, outcome := range []cacheOutcome{{Plans, true}, {Plans, false}, {Prepared, true}, {Prepared, false}} {
		t.cacheOutcomes[outcome] = []metric.AddOption{metric.WithAttributes(cacheKey.String(string(outcome.cache)), hitKey.Bool(outcome.hit))}
	}
	return t, errors.Join(append(errs, err)...)
}

// A Cache names one of the plugin's caches.
type Cache string

// The caches.
const (
	Plans    Cache = "plan"
	Prepared Cache = "prepared"
)

type cacheOutcome struct {
	cache Cache
	hit   bool
}

// Looked counts one use of a cache.
func (t *Telemetry) Looked(ctx context.Context, cache Cache, hit bool) {
	if t != nil {
		t.caches.Add(ctx, 1, t.cacheOutcomes[cacheOutcome{cache, hit}]...)
	}
}

// Reloaded counts a change of a table's entry.
func (t *Telemetry) Reloaded(ctx context.Context, table string) {
	if t != nil {
		t.reloads.Add(ctx, 1, metric.WithAttributes(tableKey.String(table)))
	}
}

// Now returns the time only if something will be measured with it.
func (t *Telemetry) Now() (now time.Time) {
	if t != nil {
		now = time.Now()
	}
	return now
}

// WaitedForIDs records a request for IDs that has just ended.
func (t *Telemetry) WaitedForIDs(ctx context.Context, table string, began time.Time) {
	if t != nil {
		t.idWaits.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(tableKey.String(table)))
	}
}

// CountingRefills returns a context for a table's ID source.
func (t *Telemetry) CountingRefills(ctx context.Context, table string) context.Context {
	if t == nil {
		return ctx
	}
	return idhook.WithObserver(ctx, func(ctx context.Context, err error) {
		t.refills.Add(ctx, 1, metric.WithAttributes(withError(err, tableKey.String(table))...))
	})
}

// Levels are what the gauges show. The maps are by table.
type Levels struct {
	IDsLeft, QueueDepth map[string]int64
	InDoubt             int64
}

// Watch has each collection of metrics call read, until Close.
func (t *Telemetry) Watch(read func(context.Context) Levels) (err error) {
	if t == nil {
		return nil
	}
	left, errLeft := t.meter.Int64ObservableGauge("gormshard.id.remaining", metric.WithDescription("IDs that still fit the table's ID column and field"))
	depth, errDepth := t.meter.Int64ObservableGauge("gormshard.id.queue.depth", metric.WithDescription("IDs waiting in the table's Redis queue"))
	inDoubt, errInDoubt := t.meter.Int64ObservableGauge("gormshard.transactions.in_doubt", metric.WithDescription("XA branches that have stayed prepared for a second or more"))
	if err := errors.Join(errLeft, errDepth, errInDoubt); err != nil {
		return err
	}
	t.gauges, err = t.meter.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		levels := read(ctx)
		for table, n := range levels.IDsLeft {
			observer.ObserveInt64(left, n, metric.WithAttributes(tableKey.String(table)))
		}
		for table, n := range levels.QueueDepth {
			observer.ObserveInt64(depth, n, metric.WithAttributes(tableKey.String(table)))
		}
		observer.ObserveInt64(inDoubt, levels.InDoubt)
		return nil
	}, left, depth, inDoubt)
	return err
}

// Close ends the gauges.
func (t *Telemetry) Close() error {
	if t == nil || t.gauges == nil {
		return nil
	}
	return t.gauges.Unregister()
}
