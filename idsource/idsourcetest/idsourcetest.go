// Package idsourcetest checks that an idsource.Source keeps its contract. Every
// source in this module runs it; run it on yours, against the real backend:
//
//	func TestSource(t *testing.T) {
//		idsourcetest.Run(t, func(t *testing.T) idsourcetest.Backend {
//			store := newEmptyStore(t)
//			return idsourcetest.Backend{
//				Open: func(t *testing.T) idsource.Source { return mysource.New(store) },
//			}
//		})
//	}
//
// The suite does not expect IDs to be dense or in order, or names to be independent.
package idsourcetest

import (
	"context"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/idhook"
)

// callTimeout turns a call that hangs into a failure.
const callTimeout = time.Minute

// A Backend is one place where sequences are stored.
type Backend struct {
	// Open returns another instance of the source, as a new process would make
	// it. The suite closes the instance if it is an io.Closer.
	Open func(t *testing.T) idsource.Source

	// Disconnect makes the backend unreachable, at best without refusing
	// connections, until the function it returns is called. If it is nil, as for
	// a source that needs no server, the suite runs no outage.
	Disconnect func(t *testing.T) (reconnect func())
}

// Run runs each check as a subtest, on an empty backend from newBackend.
func Run(t *testing.T, newBackend func(t *testing.T) Backend) {
	t.Helper()
	for _, check := range []struct {
		name string
		run  func(*suite)
	}{
		{"Counts", (*suite).counts},
		{"BadCounts", (*suite).badCounts},
		{"ConcurrentFirstUse", (*suite).concurrentFirstUse},
		{"Restart", (*suite).restart},
		{"AdvancePast", (*suite).advancePast},
		{"AdvancePastUnderLoad", (*suite).advancePastUnderLoad},
		{"Cancellation", (*suite).cancellation},
		{"LargeIDs", (*suite).largeIDs},
		{"Overflow", (*suite).overflow},
		{"Names", (*suite).names},
		{"Outage", (*suite).outage},
	} {
		t.Run(check.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), callTimeout)
			defer cancel()
			check.run(&suite{t: t, ctx: ctx, backend: newBackend(t), issued: map[issuedID]bool{}})
		})
	}
}

// A suite is one check's backend and every ID that it has issued.
type suite struct {
	t       *testing.T
	ctx     context.Context
	backend Backend

	mu     sync.Mutex
	issued map[issuedID]bool
}

type issuedID struct {
	name string
	id   int64
}

// open returns an instance, and a function that ends it before the check does.
func (s *suite) open() (source idsource.Source, stop func()) {
	source = s.backend.Open(s.t)
	stop = sync.OnceFunc(func() {
		if closer, ok := source.(io.Closer); ok {
			if err := closer.Close(); err != nil {
				s.t.Errorf("Close: %v", err)
			}
		}
	})
	s.t.Cleanup(stop)
	return source, stop
}

// try calls Reserve and checks what holds whether or not it fails.
func (s *suite) try(ctx context.Context, source idsource.Source, name string, n int) ([]int64, error) {
	s.t.Helper()
	ids, err := source.Reserve(ctx, name, n)
	if err != nil && len(ids) > 0 || err == nil && len(ids) != n {
		s.t.Errorf("Reserve(%.40q, %d) returned %d IDs and the error %v", name, n, len(ids), err)
	}
	spanner, spans := idhook.Ability[idsource.Spanner](source)
	withholder, withholds := idhook.Ability[idsource.Withholder](source)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range ids {
		var fault string
		switch {
		case id < 1:
			fault = "is not positive"
		case s.issued[issuedID{name, id}]:
			fault = "was issued before"
		case spans && id > spanner.MaxID():
			fault = "is above MaxID"
		case withholds && withholder.Withholds(name, id):
			fault = "is withheld"
		}
		if fault != "" {
			s.t.Errorf("Reserve(%.40q, %d) returned %d, which %s", name, n, id, fault)
			break
		}
		s.issued[issuedID{name, id}] = true
	}
	return ids, err
}

// reserve is try for a call that must succeed, on the test's own goroutine.
func (s *suite) reserve(source idsource.Source, name string, n int) []int64 {
	s.t.Helper()
	ids, err := s.try(s.ctx, source, name, n)
	if err != nil || len(ids) != n {
		s.t.Fatalf("Reserve(%.40q, %d): %v", name, n, err)
	}
	return ids
}
