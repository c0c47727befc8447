package main

import (
	"context"
	"log"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"gorm.io/gorm"
)

const healthTimeout = 2 * time.Second

// A healthCheck answers 200 while every server that holds shards does.
type healthCheck http.Handler

func newHealthCheck(db *gorm.DB) (healthCheck, error) {
	pool, err := db.DB()
	if err != nil {
		return nil, err
	}
	type health struct {
		Status string `json:"status"`
	}
	return respond(http.StatusOK, func(r *http.Request) (health, error) {
		ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
		defer cancel()
		if err := pool.PingContext(ctx); err != nil {
			log.Printf("%s: %v", r.Pattern, err) // it can name addresses and accounts
			return health{}, refuse(http.StatusServiceUnavailable, "a database server does not answer")
		}
		return health{"ok"}, nil
	}), nil
}

// newRegistry holds what /metrics serves. It starts with the figures of the Go runtime and the process.
func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// newMeterProvider adds whatever is measured through it to the registry.
func newMeterProvider(registry *prometheus.Registry) (metric.MeterProvider, func(), error) {
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo())
	if err != nil {
		return nil, nil, err
	}
	provider := sdk.NewMeterProvider(sdk.WithReader(reader))
	return provider, func() { _ = provider.Shutdown(context.Background()) }, nil // it is scraped, so it has nothing to flush
}
