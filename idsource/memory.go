package idsource

import (
	"context"
	"math"
	"sync"

	"github.com/gormshard/gormshard/idsource/internal/request"
)

// Memory is a Source for unit tests. Each name counts 1, 2, 3, and everything
// is forgotten with the value. The zero value is ready to use.
type Memory struct {
	mu   sync.Mutex
	last map[string]int64
}

// NewMemory returns an empty Memory.
func NewMemory() *Memory { return &Memory{} }

// Reserve returns the next n numbers of name.
func (m *Memory) Reserve(ctx context.Context, name string, n int) ([]int64, error) {
	if err := request.CheckCount(ctx, name, n); err != nil {
		return nil, request.Failed("idsource: reserve", name, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	last := m.last[name]
	if last > math.MaxInt64-int64(n) {
		return nil, request.Failed("idsource: reserve", name, ErrExhausted)
	}
	m.raise(name, last+int64(n))
	return request.After(last, n), nil
}

// AdvancePast makes every later ID of name greater than id.
func (m *Memory) AdvancePast(ctx context.Context, name string, id int64) error {
	if err := request.Check(ctx, name); err != nil {
		return request.Failed("idsource: advance", name, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.raise(name, id)
	return nil
}

func (m *Memory) raise(name string, id int64) {
	if m.last == nil {
		m.last = map[string]int64{}
	}
	m.last[name] = max(m.last[name], id)
}
