package telemetry

import (
	"context"
	"errors"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/gormshard/gormshard/shard/internal/fault"
)

// A Call is one statement of the caller's. Neither SQL nor an error's text is
// recorded, as both can hold users' data.
type Call struct {
	telemetry        *Telemetry
	ctx              context.Context
	span             trace.Span
	began            time.Time
	table, operation attribute.KeyValue
	shards           int
}

// Begin starts a Call, which End must follow.
func (t *Telemetry) Begin(ctx context.Context, operation, table string, began time.Time) *Call {
	c := &Call{telemetry: t, began: began, table: tableKey.String(table), operation: operationKey.String(operation)}
	c.ctx, c.span = t.tracer.Start(ctx, operation+" "+table, trace.WithTimestamp(began), trace.WithAttributes(c.table, c.operation))
	return c
}

// Touches notes how many shards the call needs.
func (c *Call) Touches(shards int) {
	if c != nil {
		c.shards = shards
	}
}

// Sent records a physical statement that has just answered. It is safe for concurrent use.
func (c *Call) Sent(server string, began time.Time, err error) {
	if c == nil {
		return
	}
	attributes := withError(err, c.table, c.operation, serverKey.String(server))
	c.telemetry.statements.Record(c.ctx, time.Since(began).Seconds(), metric.WithAttributes(attributes...))
	if c.span.IsRecording() {
		_, span := c.telemetry.tracer.Start(c.ctx, "server "+server, trace.WithTimestamp(began), trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attributes...))
		end(span, err)
	}
}

// End records the call's outcome.
func (c *Call) End(err error) {
	if c == nil {
		return
	}
	attributes := withError(err, c.table, c.operation)
	c.telemetry.calls.Record(c.ctx, time.Since(c.began).Seconds(), metric.WithAttributes(attributes...))
	if refusalOf(err) != "" {
		c.telemetry.refusals.Add(c.ctx, 1, metric.WithAttributes(attributes...))
	} else if c.shards > 0 {
		c.telemetry.shards.Record(c.ctx, int64(c.shards), metric.WithAttributes(c.table, c.operation))
	}
	c.span.SetAttributes(append(attributes, shardsKey.Int(c.shards))...)
	end(c.span, err)
}

func end(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, "")
	}
	span.End()
}

func refusalOf(err error) string {
	switch {
	case errors.Is(err, fault.ErrNoKey):
		return "no_key"
	case errors.Is(err, fault.ErrKeyChange):
		return "key_change"
	case errors.Is(err, fault.ErrUnsupported):
		return "unsupported"
	case errors.Is(err, fault.ErrLayoutChanged):
		return "layout_changed"
	}
	return ""
}

func withError(err error, attributes ...attribute.KeyValue) []attribute.KeyValue {
	kind := refusalOf(err)
	switch {
	case err == nil:
		return attributes
	case kind != "":
	case fault.Server(err) != nil:
		kind = strconv.Itoa(int(fault.Server(err).Number))
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		kind = "canceled"
	default:
		kind = "_OTHER"
	}
	return append(attributes, errorKey.String(kind))
}
