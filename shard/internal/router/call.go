package router

import (
	"context"

	"github.com/gormshard/gormshard/shard/internal/engine"
	"github.com/gormshard/gormshard/shard/internal/session"
)

// A Call is a context that carries what the plugin knows about one GORM call.
type Call struct {
	context.Context
	// AllShards exempts the call from strict mode.
	AllShards bool
	// Tracer, if set, is told of each physical statement.
	Tracer session.Tracer
	// Created, if set, receives the IDs of an INSERT.
	Created *engine.Created
}

type callKey struct{}

// Value implements context.Context.
func (c *Call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

var noCall = &Call{}

// CallOf returns the innermost Call of ctx, or an empty one. It must not be changed.
func CallOf(ctx context.Context) *Call {
	if call, ok := ctx.Value(callKey{}).(*Call); ok {
		return call
	}
	return noCall
}
