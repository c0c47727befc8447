package telemetry_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/idsource/redisid"
	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

type User struct {
	ID   int16
	Name string
}

type Ticket struct{ ID int64 }

var check = require.NoError

func open(t *testing.T, d *testdb.Database, config shard.Config) *gorm.DB {
	db, err := gorm.Open(mysql.Open(d.DSN), &gorm.Config{Logger: logger.Discard})
	check(t, err)
	plugin := shard.New(config)
	check(t, db.Use(plugin))
	t.Cleanup(func() { check(t, plugin.Close()) })
	for _, table := range config.Tables {
		check(t, db.AutoMigrate(table.Model))
	}
	return db
}

// collect returns each series as its name and attribute values, with its value or count.
func collect(t *testing.T, reader sdkmetric.Reader) map[string]int64 {
	var all metricdata.ResourceMetrics
	check(t, reader.Collect(t.Context(), &all))
	series := map[string]int64{}
	for _, m := range all.ScopeMetrics[0].Metrics {
		put := func(attributes attribute.Set, value int64) {
			name := m.Name
			for _, pair := range attributes.ToSlice() {
				name += fmt.Sprint(" ", pair.Value.AsInterface())
			}
			series[name] = value
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				put(point.Attributes, point.Value)
			}
		case metricdata.Gauge[int64]:
			for _, point := range data.DataPoints {
				put(point.Attributes, point.Value)
			}
		case metricdata.Histogram[int64]:
			for _, point := range data.DataPoints {
				put(point.Attributes, point.Sum)
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				put(point.Attributes, int64(point.Count))
			}
		}
	}
	return series
}

func TestMetrics(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		client := redis.NewClient(&redis.Options{Addr: testdb.Redis(t)})
		t.Cleanup(func() { _ = client.Close() })
		durable, err := mysqlid.NewCounter(d.Direct, nil)
		check(t, err)
		queue, err := redisid.NewQueue(client, durable, &redisid.QueueOptions{Prefix: d.Name})
		check(t, err)
		t.Cleanup(func() { _, _ = queue.Close(), durable.Close() })
		reader := sdkmetric.NewManualReader()
		db := open(t, d, shard.Config{
			Tables:        []shard.Table{{Model: &User{}, Shards: 4}, {Model: &Ticket{}, Shards: 2, IDs: queue}},
			MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
		})
		check(t, db.Create(make([]User, 3)).Error)
		check(t, db.Create(&Ticket{}).Error)
		for range 2 {
			check(t, db.First(&User{}, 1).Error)
		}
		check(t, db.Find(&[]User{}).Error)
		db.Create(&User{ID: 1})
		db.Exec("UPDATE users SET id = id + 1")

		got := collect(t, reader)
		for name, want := range map[string]int64{
			"gormshard.call.duration users SELECT":           3,
			"gormshard.call.shards users SELECT":             1 + 1 + 4,
			"gormshard.call.shards users INSERT":             3 + 1,
			"gormshard.statement.duration users SELECT main": 3,
			"gormshard.call.duration users INSERT 1062":      1,
			"gormshard.refusals users UPDATE key_change":     1,
			"gormshard.cache.lookups plan true":              1,
			"gormshard.id.wait users":                        1,
			"gormshard.id.remaining users":                   math.MaxInt16 - 3,
			"gormshard.transactions.in_doubt":                0,
		} {
			if value, present := got[name]; !present || value != want {
				t.Errorf("%s: got %d, want %d", name, value, want)
			}
		}
		for _, name := range []string{"gormshard.id.refills users", "gormshard.id.queue.depth tickets", "gormshard.layout.reloads users", "gormshard.cache.lookups prepared true"} {
			if got[name] < 1 {
				t.Errorf("%s: got %d, want 1 or more", name, got[name])
			}
		}
	})
}

func TestSpans(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		recorder := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
		db := open(t, d, shard.Config{Tables: []shard.Table{{Model: &User{}, Shards: 4}}, TracerProvider: provider})
		ctx, request := provider.Tracer("test").Start(t.Context(), "request")
		check(t, db.WithContext(ctx).Exec("INSERT INTO users (name) VALUES ('secret'), ('secret')").Error)
		check(t, db.WithContext(ctx).Exec("SELECT 'users'").Error)
		request.End()

		var tree []string
		spans := recorder.Ended()
		for _, span := range spans {
			if at := slices.IndexFunc(spans, func(s sdktrace.ReadOnlySpan) bool { return s.SpanContext().Equal(span.Parent()) }); at >= 0 {
				tree = append(tree, spans[at].Name()+" > "+span.Name())
			}
			if text := fmt.Sprint(span.Attributes()); strings.Contains(text, "secret") {
				t.Errorf("a span holds a value: %s", text)
			}
		}
		if want := []string{"INSERT users > server main", "INSERT users > server main", "request > INSERT users"}; !slices.Equal(tree, want) {
			t.Errorf("got %q, want %q", tree, want)
		}
	})
}

func TestRareEventsAreLoggedOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		open(t, d, shard.Config{Tables: []shard.Table{{Model: &User{}, Shards: 4}}})
		var log bytes.Buffer
		db := open(t, d, shard.Config{Tables: []shard.Table{{Model: &User{}, Shards: 8}}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		check(t, db.Create(make([]User, 3)).Error)
		if lines := strings.Split(strings.TrimSpace(log.String()), "\n"); len(lines) != 1 || !strings.Contains(lines[0], "shards=4") {
			t.Errorf("the log is %q, want one line on the catalog's layout", lines)
		}
	})
}
