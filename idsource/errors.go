package idsource

import "errors"

var (
	// ErrExhausted reports that a sequence has too few numbers left.
	ErrExhausted = errors.New("the sequence is exhausted")

	// ErrClosed reports that a source, or the database under it, is closed.
	ErrClosed = errors.New("the ID source is closed")
)
