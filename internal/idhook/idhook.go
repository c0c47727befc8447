// Package idhook carries what the plugin offers an ID source beyond the Source
// interface. A hook is a function in the context of a call. So Source stays
// small, and a source that wraps another passes the hooks on without knowing them.
// Every hook is optional: a source that is used without the plugin gets none.
package idhook

import "context"

// A Finder returns the highest number of a sequence that rows already hold, or 0.
// A source asks only when its own record is missing or has gone back.
type Finder func(ctx context.Context) (int64, error)

// An Observer is told the outcome each time that an idsource.Buffer fetches IDs.
type Observer func(ctx context.Context, err error)

type (
	finderKey   struct{}
	observerKey struct{}
)

// WithFinder returns a context that carries find.
func WithFinder(ctx context.Context, find Finder) context.Context {
	return context.WithValue(ctx, finderKey{}, find)
}

// HighestInUse asks the context's Finder. It returns 0 if there is none.
func HighestInUse(ctx context.Context) (int64, error) {
	if find, ok := ctx.Value(finderKey{}).(Finder); ok {
		return find(ctx)
	}
	return 0, nil
}

// WithObserver returns a context that carries observe.
func WithObserver(ctx context.Context, observe Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, observe)
}

// ReportRefill tells the context's Observer, if it has one.
func ReportRefill(ctx context.Context, err error) {
	if observe, ok := ctx.Value(observerKey{}).(Observer); ok {
		observe(ctx, err)
	}
}
