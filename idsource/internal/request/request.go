// Package request holds what all ID sources do alike with a call: they check its arguments
// against the same limits, and name the operation and the sequence in its error.
package request

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"
)

const (
	// MaxCount is the most IDs that one call reserves.
	MaxCount = 1 << 20
	// MaxName is the longest name, in bytes.
	MaxName = 255
)

// Check refuses a call whose context has ended or whose name is out of limits.
func Check(ctx context.Context, name string) error {
	switch {
	case name == "":
		return errors.New("the name is empty; name the sequence")
	case len(name) > MaxName:
		return fmt.Errorf("the name has %d bytes; use at most %d", len(name), MaxName)
	case !utf8.ValidString(name):
		return errors.New("the name is not valid UTF-8")
	}
	return ctx.Err()
}

// CheckCount is Check for a call that asks for n IDs.
func CheckCount(ctx context.Context, name string, n int) error {
	if n < 1 || n > MaxCount {
		return fmt.Errorf("%d IDs were asked for; ask for 1 to %d", n, MaxCount)
	}
	return Check(ctx, name)
}

// Failed adds the operation and the name of the sequence to err. It returns nil if err is nil.
func Failed(operation, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %.80q: %w", operation, name, err)
}

// After returns the n numbers that follow last.
func After(last int64, n int) []int64 {
	ids := make([]int64, n)
	for i := range ids {
		ids[i] = last + 1 + int64(i)
	}
	return ids
}
