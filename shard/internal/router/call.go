package router

import (
	"context"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// A Call is a context that carries what the plugin knows about one GORM call.
type Call struct {
	context.Context
	// AllShards exempts the call from strict mode.
	AllShards bool
	// Tracer, if set, is told of each physical statement.
	Tracer Tracer
	// Created, if set, receives the IDs of an INSERT.
	Created *Created
}

// A Tracer observes physical statements.
type Tracer interface {
	Trace(ctx context.Context, statement plan.Statement)
}

// Created passes the IDs of an INSERT back to the models.
type Created struct {
	Table string
	// MaxID is the highest ID that the model's field can hold.
	MaxID int64
	// IDs has the ID of the stored row for each row offered, or zero if there is none.
	IDs []layout.Int
	// Changed tells which rows were offered without that ID.
	Changed []bool
	// InsertID is what one table would report as the last insert ID.
	InsertID int64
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
