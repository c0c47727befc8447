// Package refill lets the plugin count the fetches of an idsource.Buffer that
// someone else has made. The observer travels in the context, so Source stays small.
package refill

import "context"

// An Observer is told the outcome of each fetch.
type Observer func(ctx context.Context, err error)

type key struct{}

// With returns a context that carries observe.
func With(ctx context.Context, observe Observer) context.Context {
	return context.WithValue(ctx, key{}, observe)
}

// Report tells the context's Observer, if it has one.
func Report(ctx context.Context, err error) {
	if observe, ok := ctx.Value(key{}).(Observer); ok {
		observe(ctx, err)
	}
}
