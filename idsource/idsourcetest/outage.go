package idsourcetest

import (
	"context"
	"sync"
	"time"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/pause"
)

const (
	outageDeadline = 200 * time.Millisecond
	// outageSlack allows for a busy machine, and is below clients' usual timeouts.
	outageSlack = 2 * time.Second
	outageBlock = 100
)

func (s *suite) outage() {
	if s.backend.Disconnect == nil {
		s.t.Skip("the backend has no Disconnect")
	}
	used, _ := s.open()
	s.reserve(used, users, 1)
	behindBuffer, _ := s.open()
	buffer := idsource.NewBuffer(behindBuffer, &idsource.BufferOptions{MinBlock: outageBlock, MaxBlock: outageBlock})
	defer buffer.Close()
	s.reserve(buffer, users, 1)
	fresh, _ := s.open()

	reconnect := sync.OnceFunc(s.backend.Disconnect(s.t))
	defer reconnect()
	if s.tryBriefly(fresh) == nil {
		s.t.Error("a new instance issued an ID while its backend was unreachable")
	}
	_ = s.tryBriefly(used) // it may hold IDs or a lease from before
	for held := outageBlock - 1; held > 0; held-- {
		if err := s.tryBriefly(buffer); err != nil {
			s.t.Fatalf("a Buffer that still held %d IDs failed: %v", held, err)
		}
	}
	_ = s.tryBriefly(buffer)

	reconnect()
	for _, source := range []idsource.Source{fresh, used, buffer} {
		s.awaitRecovery(source)
	}
}

func (s *suite) tryBriefly(source idsource.Source) error {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.ctx, outageDeadline)
	defer cancel()
	began := time.Now()
	_, err := s.try(ctx, source, users, 1)
	if took := time.Since(began); took > outageDeadline+outageSlack {
		s.t.Errorf("Reserve took %s under a deadline of %s", took, outageDeadline)
	}
	return err
}

func (s *suite) awaitRecovery(source idsource.Source) {
	s.t.Helper()
	for {
		_, err := s.try(s.ctx, source, users, 2*outageBlock)
		if err == nil {
			return
		}
		if pause.For(s.ctx, 50*time.Millisecond) != nil {
			s.t.Fatalf("Reserve still fails after the outage: %v", err)
		}
	}
}
