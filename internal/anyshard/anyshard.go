// Package anyshard lets a SHOW COLUMNS or SHOW INDEX describe a sharded table by the shard that is cheapest to ask.
// A migration needs the last shard, with its logical names; a page of rows does not.
package anyshard

import "context"

type key struct{}

// Allow returns a context whose statements may be answered so.
func Allow(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// Allowed reports whether ctx comes from Allow.
func Allowed(ctx context.Context) bool { return ctx.Value(key{}) != nil }
