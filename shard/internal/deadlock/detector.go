// Package deadlock ends the deadlocks that span servers, which no server sees whole.
//
// A wait is one statement of a transaction that also has branches on other servers. If it lasts, its process posts it:
// it stores a row, on the server where it waits, with the transaction's connection on each server. One wait is blocked
// by another if, on its server, its connection waits for that of the other's transaction, directly or through others.
// A deadlock is a cycle of such waits.
//
// The invariant is that a process ends only its own statements. Of each cycle one wait gives way: the youngest
// of those that can run again, or else the youngest of all. All processes agree on it, as it has the greatest name.
package deadlock

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/xa"
)

const (
	// lookEvery exceeds the tenth of a second for which a server must be left alone before it renews its list of lock waits.
	lookEvery = 125 * time.Millisecond
	postAfter = 125 * time.Millisecond
	// presumeAfter is how long a cycle must last if the account may not read who waits for whom.
	presumeAfter = 750 * time.Millisecond
	lookTimeout  = 2 * time.Second
)

// A Wait is a statement that may be waiting for a lock.
type Wait struct {
	Server *cluster.Server
	// Session is that of its connection there.
	Session xa.Session
	// Connections has the ID of the transaction's connection to each server, by the server's name.
	Connections map[string]int64
	// First is true if it is its transaction's first statement, which can run again at no cost to the caller.
	First bool

	// The Detector's mutex guards the rest.
	began time.Duration
	name  string        // empty until it is posted
	ended chan struct{} // nil unless it has been chosen to give way; closed once its statement has been killed
}

// A Detector watches the waits of one process. It is safe for concurrent use.
type Detector struct {
	cluster *cluster.Cluster
	mu      sync.Mutex
	waits   map[*Wait]bool
	// posted has the rows that this process has stored, by name. Only Run uses it.
	posted map[string]*cluster.Server
}

// New does no I/O.
func New(c *cluster.Cluster) *Detector {
	return &Detector{cluster: c, waits: map[*Wait]bool{}, posted: map[string]*cluster.Server{}}
}

// During runs a statement. If it returns true, the statement has been killed or has ended just before, and its transaction must be given up.
func (d *Detector) During(w *Wait, statement func()) (victim bool) {
	d.mu.Lock()
	w.began, w.name, d.waits[w] = clock.Now(), "", true
	d.mu.Unlock()
	statement()
	d.mu.Lock()
	delete(d.waits, w)
	ended := w.ended
	d.mu.Unlock()
	if ended != nil {
		<-ended // or the KILL could meet the connection's next statement
	}
	return ended != nil
}

// Run looks for deadlocks until ctx ends. It asks no server while no wait lasts.
func (d *Detector) Run(ctx context.Context) {
	for pause.For(ctx, lookEvery) == nil {
		if lasting := d.lasting(); len(lasting)+len(d.posted) > 0 {
			bounded, cancel := context.WithTimeout(ctx, lookTimeout)
			d.look(bounded, lasting)
			cancel()
		}
	}
}

// lasting names and returns the waits that have lasted long enough to be posted.
func (d *Detector) lasting() (lasting []post) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for w := range d.waits {
		age := clock.Now() - w.began
		if age < postAfter || w.ended != nil {
			continue
		}
		if w.name == "" {
			w.name = fmt.Sprintf("%t %016x %s", w.First, time.Now().Add(-age).UnixMicro(), rand.Text()[:8])
		}
		lasting = append(lasting, post{name: w.name, server: w.Server, connections: w.Connections, own: w, age: age})
	}
	return lasting
}

// look ignores errors. A deadlock that it cannot see ends by the servers' lock timeout.
func (d *Detector) look(ctx context.Context, own []post) {
	for name, server := range d.posted {
		if !slices.ContainsFunc(own, func(p post) bool { return p.name == name }) && unpost(ctx, server, name) == nil {
			delete(d.posted, name)
		}
	}
	for _, p := range own {
		if d.posted[p.name] == nil && p.store(ctx) == nil {
			d.posted[p.name] = p.server
		}
	}
	if len(own) == 0 {
		return
	}
	g := &graph{posts: readPosts(ctx, d.cluster), lockWaits: func(server *cluster.Server) (map[int64][]int64, error) { return readLockWaits(ctx, server) }}
	for _, p := range own {
		if g.mustGiveWay(p) {
			d.kill(ctx, p)
		}
	}
}

func (d *Detector) kill(ctx context.Context, p post) {
	d.mu.Lock()
	if !d.waits[p.own] || p.own.name != p.name { // the statement has ended meanwhile
		d.mu.Unlock()
		return
	}
	ended := make(chan struct{})
	p.own.ended = ended
	d.mu.Unlock()
	defer close(ended)
	_, _ = p.server.ExecContext(ctx, "KILL QUERY "+strconv.FormatInt(p.connections[p.server.Name], 10)) // if it fails, the lock timeout ends the wait
}
