package telemetry_test

import (
	"slices"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
	"gorm.io/plugin/opentelemetry/tracing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestGORMsTracingPluginKeepsParentsAndAddress(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		for _, tracingFirst := range []bool{true, false} {
			recorder := tracetest.NewSpanRecorder()
			provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
			sharding := shard.New(shard.Config{Tables: []shard.Table{{Model: &Ticket{}, Shards: 2}}})
			t.Cleanup(func() { check(t, sharding.Close()) })
			plugins := []gorm.Plugin{sharding, tracing.NewPlugin(tracing.WithTracerProvider(provider), tracing.WithoutMetrics())}
			if tracingFirst {
				slices.Reverse(plugins)
			}
			db, err := gorm.Open(mysql.Open(d.DSN), &gorm.Config{Logger: logger.Discard})
			check(t, err)
			for _, plugin := range plugins {
				check(t, db.Use(plugin))
			}
			check(t, db.AutoMigrate(&Ticket{}))
			recorder.Reset()

			ctx, request := provider.Tracer("test").Start(t.Context(), "request")
			check(t, db.WithContext(ctx).Model(&Ticket{}).Count(new(int64)).Find(&[]Ticket{}).Error)
			spans := recorder.Ended()
			if len(spans) != 2 {
				t.Fatalf("tracing first %t: got %d spans, want 2", tracingFirst, len(spans))
			}
			for i, span := range spans {
				attributes := attribute.NewSet(span.Attributes()...)
				address, _ := attributes.Value("server.address")
				if !span.Parent().Equal(request.SpanContext()) || address.AsString() == "" {
					t.Errorf("tracing first %t: span %d has the parent %s and the address %q", tracingFirst, i, span.Parent().SpanID(), address.AsString())
				}
			}
		}
	})
}
