package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"
)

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
