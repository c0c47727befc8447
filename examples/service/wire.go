//go:build wireinject

package main

import (
	"context"
	"net/http"

	"github.com/google/wire"

	"github.com/gormshard/gormshard/shard/shardwire"
)

func newHandler(ctx context.Context, dsn dataSource) (http.Handler, func(), error) {
	panic(wire.Build(
		shardwire.Set, shardwire.CounterSet,
		openPool, newDialector, newGormConfig, newShardConfig,
		newRegistry, newMeterProvider, newHealthCheck,
		newUsers, newOrders, wire.Struct(new(api), "*"), routes,
	))
}
