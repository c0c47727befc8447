package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/fault"
)

// RunExpression names a run of a server: it changes with a restart, and when an address leads to another server.
// The high bits of UUID_SHORT are the time at which the server started.
const RunExpression = "CONCAT(@@server_id, ':', UUID_SHORT() >> 24)"

const (
	pulseEvery = 500 * time.Millisecond
	// silentAfter is how long a server may take to answer before work that can do without it leaves it out.
	silentAfter = time.Second
	// pulseTimeout ends a question, so that the next one is asked on a new connection.
	pulseTimeout = 5 * time.Second
)

// ErrSilent is the cause with which a context from UnlessSilent ends.
var ErrSilent = errors.New("it does not answer")

// A Pulse is what a process knows of whether a server answers, and of which run of it does. Its zero value knows no trouble.
type Pulse struct {
	mu sync.Mutex
	// answering ends when the server falls silent, and is replaced when it is heard again.
	answering context.Context
	silence   context.CancelFunc
	run       string
	runs      int
}

// Saw records the value of RunExpression on a connection.
func (p *Pulse) Saw(run string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if run != p.run {
		p.run, p.runs = run, p.runs+1
	}
}

// Run returns the last run that was seen, and how often that has changed. It is 1 for the first.
func (p *Pulse) Run() (name string, count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.run, p.runs
}

// state returns the context of the present spell. If heard is true, a silent one ends.
func (p *Pulse) state(heard bool) (context.Context, context.CancelFunc) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.answering == nil || heard && p.answering.Err() != nil {
		p.answering, p.silence = context.WithCancel(context.Background())
	}
	return p.answering, p.silence
}

// Silent reports whether the server has stopped answering.
func (p *Pulse) Silent() bool {
	answering, _ := p.state(false)
	return answering.Err() != nil
}

// UnlessSilent returns a context for work that can do without the server. It ends once that is silent.
func (p *Pulse) UnlessSilent(ctx context.Context) (context.Context, context.CancelFunc) {
	answering, _ := p.state(false)
	ctx, cancel := context.WithCancelCause(ctx)
	if answering.Err() != nil {
		cancel(ErrSilent)
	}
	stop := context.AfterFunc(answering, func() { cancel(ErrSilent) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Keep asks a server for its run again and again, until ctx ends.
func (p *Pulse) Keep(ctx context.Context, server sqlrows.Querier) {
	for pause.For(ctx, pulseEvery) == nil {
		_, silence := p.state(false)
		late := time.AfterFunc(silentAfter, silence)
		asking, cancel := context.WithTimeout(ctx, pulseTimeout)
		run, err := sqlrows.Strings(asking, server, "SELECT "+RunExpression)
		cancel()
		late.Stop()
		if err != nil && fault.Server(err) == nil {
			silence()
			continue
		}
		p.state(true)
		if err == nil {
			p.Saw(run[0])
		}
	}
}
