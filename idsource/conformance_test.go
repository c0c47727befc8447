package idsource_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/idsourcetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestMemoryConforms(t *testing.T) {
	idsourcetest.Run(t, func(*testing.T) idsourcetest.Backend {
		memory := idsource.NewMemory()
		return idsourcetest.Backend{Open: func(*testing.T) idsource.Source { return memory }}
	})
}

func TestBufferConforms(t *testing.T) {
	for name, options := range map[string]*idsource.BufferOptions{
		"Default":   nil,
		"OneAtOnce": {MaxBlock: 1},
		"Negative":  {MinBlock: -1, MaxBlock: -1, Timeout: -1},
	} {
		t.Run(name, func(t *testing.T) {
			idsourcetest.Run(t, func(*testing.T) idsourcetest.Backend {
				memory := idsource.NewMemory()
				return idsourcetest.Backend{Open: func(*testing.T) idsource.Source { return idsource.NewBuffer(memory, options) }}
			})
		})
	}
}
