// Package pause sleeps in a way that a context can end. Loops that retry or poll use it in
// place of time.Sleep, so that a cancelled call returns at once.
package pause

import (
	"context"
	"time"
)

// For waits for a time, or until ctx ends.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
