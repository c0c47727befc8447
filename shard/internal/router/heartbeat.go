package router

import (
	"context"
	"database/sql/driver"
	"slices"
	"strconv"
	"sync"
	"time"
)

// A heartbeat pings a session's idle links while it is at work on another, since each server
// counts wait_timeout by its own link alone. Raising the timeout instead would
// take away its use: a session that is idle everywhere must still lose its locks.
type heartbeat struct {
	mu     sync.Mutex
	links  []*link
	period time.Duration // 0 until the timeout is known
	timer  *time.Timer
	armed  bool
	busy   int    // pieces of work under way
	done   uint64 // and finished on a link
}

// A pulse is a link's part of its heartbeat, whose mutex guards it.
type pulse struct {
	users  int
	heard  int64         // when the server last heard from the link
	seen   uint64        // heartbeat.done at that time
	pinged chan struct{} // closed when the ping under way ends; nil if there is none
}

const beatsPerTimeout = 4

// idleLimits are MariaDB's timeouts beside wait_timeout. Zero switches one off.
var idleLimits = []string{"idle_transaction_timeout", "idle_readonly_transaction_timeout", "idle_write_transaction_timeout"}

// idleLimit returns the shortest time after which a server may end an idle session.
func (s settings) idleLimit() time.Duration {
	shortest, _ := strconv.Atoi(s["wait_timeout"])
	for _, name := range idleLimits {
		if seconds, _ := strconv.Atoi(s[name]); seconds > 0 {
			shortest = min(shortest, seconds)
		}
	}
	return time.Duration(shortest) * time.Second
}

func (h *heartbeat) setTimeout(timeout time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if period := timeout / beatsPerTimeout; period != h.period {
		h.period = period
		h.arm(period)
	}
}

func (h *heartbeat) stop() { h.setTimeout(0) }

func (h *heartbeat) running() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.period > 0
}

func (h *heartbeat) arm(delay time.Duration) {
	if h.timer != nil {
		h.timer.Stop()
	}
	if h.armed = h.period > 0; h.armed {
		h.timer = time.AfterFunc(delay, h.beat)
	}
}

func (h *heartbeat) add(l *link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.links, l.pulse.heard = append(h.links, l), now()
}

func (h *heartbeat) remove(l *link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.links = slices.DeleteFunc(h.links, func(other *link) bool { return other == l })
}

// reserve keeps pings off a link until free. Every use of the driver's connection needs it, and it nests.
func (h *heartbeat) reserve(l *link) {
	h.mu.Lock()
	l.pulse.users++
	pinged := l.pulse.pinged
	h.mu.Unlock()
	if pinged != nil {
		<-pinged
	}
}

func (h *heartbeat) free(l *link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l.pulse.users--
}

// begin reserves a link for work that its server sees. With nil, the work is outside the session's links.
func (h *heartbeat) begin(l *link) {
	if l != nil {
		h.reserve(l)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.busy++; !h.armed {
		h.arm(0) // the other links may be close to their timeout
	}
}

func (h *heartbeat) end(l *link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.busy--
	if l != nil {
		h.done++
		l.pulse.users--
		l.pulse.heard, l.pulse.seen = now(), h.done
	}
}

func (h *heartbeat) beat() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.period == 0 {
		return
	}
	again := h.busy > 0
	for _, l := range h.links {
		switch p := &l.pulse; {
		case h.busy == 0 && p.seen == h.done:
		case p.users > 0 || p.pinged != nil || now()-p.heard < int64(h.period):
			again = true // a ping resets ROW_COUNT(), so it waits until it is needed
		default:
			p.heard, p.seen, p.pinged = now(), h.done, make(chan struct{})
			go h.ping(l) // closing the link waits for it
		}
	}
	if h.armed = false; again {
		h.arm(h.period)
	}
}

func (h *heartbeat) ping(l *link) {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	if pinger, ok := l.physicalConn.(driver.Pinger); ok {
		_ = pinger.Ping(ctx) // a link that is lost says so at its next use
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	close(l.pulse.pinged)
	l.pulse.pinged = nil
}

// untilClosed counts an open result as work on its link, which the caller has begun and will end.
func (l *link) untilClosed(result driver.Rows, err error) (driver.Rows, error) {
	if err != nil || !l.heartbeat.running() {
		return result, l.failed(err)
	}
	l.heartbeat.begin(l)
	return &rows{Rows: result, closed: func() error {
		l.heartbeat.end(l)
		return nil
	}}, nil
}
