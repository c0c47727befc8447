// Package inuse lets the plugin tell an ID source how to find the highest ID
// that rows already hold. A source asks only when its own record is missing or
// has gone back, so the question travels in the context and Source stays small.
package inuse

import "context"

// Finder returns the highest number of a sequence that is in use, or 0.
type Finder func(ctx context.Context) (int64, error)

type key struct{}

// With returns a context that carries find.
func With(ctx context.Context, find Finder) context.Context {
	return context.WithValue(ctx, key{}, find)
}

// Highest asks the context's Finder. It returns 0 if there is none.
func Highest(ctx context.Context) (int64, error) {
	if find, ok := ctx.Value(key{}).(Finder); ok {
		return find(ctx)
	}
	return 0, nil
}
