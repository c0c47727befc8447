// Package gate tells whether snapshots of several servers show the same commits, and whether a server has lost some.
//
// Each server keeps, for each other server, its peer, a digest of the commits that have written on both. Such a commit
// draws a random token, and changes the digest on each side by it, in the same branches as its rows. So two snapshots
// show the same commits exactly if their digests for each other are equal. A digest is the XOR of a few rows, its
// lanes, so that commits seldom wait for each other. All the rows of a server are its gate.
//
// The invariant is that a commit has locked a lane on every server that it writes before it takes effect on any. So while
// a reader holds the gates closed, by shared locks, no commit is half done. Digests that differ then will stay so: a
// server has lost commits, as in a failover. All take the gates in the order of the servers, so none deadlocks there.
package gate

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
)

const (
	lanes = 64
	// longestWait is for a commit whose client has died between two servers. Recovery finishes that within seconds.
	longestWait = 10 * time.Second
)

// peerOf returns the number by which other servers know one. Unlike its name, that reads the same in every character set.
func peerOf(server *cluster.Server) string {
	return strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(server.Name))), 10)
}

// peersOf returns those of the servers other than own, in the order of their rows.
func peersOf(own *cluster.Server, servers []*cluster.Server) []string {
	peers := lists.Map(slices.DeleteFunc(slices.Clone(servers), func(s *cluster.Server) bool { return s == own }), peerOf)
	slices.SortFunc(peers, func(a, b string) int { return strings.Compare(fmt.Sprintf("%10s", a), fmt.Sprintf("%10s", b)) })
	return peers
}

// A Passage is one commit's way through the gates.
type Passage struct {
	servers []*cluster.Server
	lane    int
	token   int64
}

// NewPassage returns that of a commit that has written on these servers.
func NewPassage(servers []*cluster.Server) Passage {
	return Passage{servers, rand.IntN(lanes), rand.Int64()}
}

// SQL returns the statement for the commit's branch on one server. prefix is the quoted database with its dot, or empty.
func (p Passage) SQL(own *cluster.Server, prefix string) string {
	rows := lists.Map(peersOf(own, p.servers), func(peer string) string { return fmt.Sprintf("(%s, %d, %d)", peer, p.lane, p.token) })
	return fmt.Sprintf("INSERT INTO %s%s (peer, lane, digest) VALUES %s ON DUPLICATE KEY UPDATE digest = digest ^ %d",
		prefix, cluster.GateTable, strings.Join(rows, ", "), p.token)
}

// Query gives the rows of a Reading.
func Query(prefix string) string {
	return "SELECT peer, BIT_XOR(digest) FROM " + prefix + cluster.GateTable + " GROUP BY peer LIMIT 1000000"
}

// A Reading is the digests of one server in one snapshot.
type Reading struct {
	Server *cluster.Server
	Rows   [][]driver.Value
}

func (r Reading) digest(peer *cluster.Server) string {
	for _, row := range r.Rows {
		if exact.Printed(row[0]) == peerOf(peer) {
			return exact.Printed(row[1])
		}
	}
	return "0"
}

// Agree reports whether the snapshots show each commit on all of their servers that it has written, or on none.
func Agree(readings []Reading) bool {
	for i, r := range readings {
		if slices.ContainsFunc(readings[:i], func(other Reading) bool { return r.digest(other.Server) != other.digest(r.Server) }) {
			return false
		}
	}
	return true
}

// A Hold keeps commits from passing between some servers.
type Hold struct {
	servers []*cluster.Server
	txs     []*sql.Tx
	cancels []context.CancelFunc
	// digests has that of each server for the others together.
	digests []int64
}

// Close waits for the commits that are under way between some servers, and holds back later ones until Open.
func Close(ctx context.Context, servers []*cluster.Server) (*Hold, error) {
	return closeGates(ctx, servers, " LOCK IN SHARE MODE")
}

func closeGates(ctx context.Context, servers []*cluster.Server, lock string) (*Hold, error) {
	h := &Hold{servers: slices.SortedFunc(slices.Values(servers), func(a, b *cluster.Server) int { return a.Index - b.Index })}
	for began := time.Now(); ; {
		server, err := h.try(ctx, lock)
		if err == nil {
			return h, nil
		}
		h.Open() // the commits that it holds back must not wait as long as it does
		if silent := slices.IndexFunc(h.servers, func(s *cluster.Server) bool { return s.Pulse.Silent() }); silent >= 0 {
			server, err = h.servers[silent], awaitAnswer(ctx, h.servers[silent])
		} else if fault.Is(err, fault.LockWaitTimeout, fault.Deadlock) && time.Since(began) <= longestWait {
			err = nil
		} else if fault.Is(err, fault.LockWaitTimeout, fault.Deadlock) {
			err = fmt.Errorf("a commit over several servers has stayed unfinished there for %v; shardctl status lists it: %w", longestWait, err)
		}
		if err != nil {
			return nil, server.Failed(err)
		}
	}
}

// awaitAnswer holds nothing while it waits for a server that has stalled. It fails for one that is down.
func awaitAnswer(ctx context.Context, server *cluster.Server) error {
	const untilHeard = 50 * time.Millisecond
	if _, err := server.ExecContext(ctx, "DO 0"); err != nil {
		return err
	}
	return pause.For(ctx, untilHeard)
}

// try closes no gate before every server has answered, and all open by themselves if one falls silent.
// Otherwise a server that stalls would hold back the commits between the others. It returns the server of its error.
func (h *Hold) try(ctx context.Context, lock string) (*cluster.Server, error) {
	for _, server := range h.servers {
		var cancel context.CancelFunc
		ctx, cancel = server.Pulse.UnlessSilent(ctx)
		h.cancels = append(h.cancels, cancel)
	}
	for _, server := range h.servers {
		db, err := server.Gate()
		if err != nil {
			return server, err
		}
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return server, err
		}
		h.txs = append(h.txs, tx)
	}
	h.digests = make([]int64, len(h.servers))
	for i, server := range h.servers {
		query := "SELECT BIT_XOR(digest) FROM " + cluster.GateTable + " FORCE INDEX (PRIMARY) WHERE peer IN (" + strings.Join(peersOf(server, h.servers), ", ") + ")" + lock
		if err := h.txs[i].QueryRowContext(ctx, query).Scan(&h.digests[i]); err != nil {
			return server, err
		}
	}
	return nil, nil
}

// Open lets commits pass again. It reports whether the gates have stayed closed until now.
func (h *Hold) Open() bool {
	errs := make([]error, len(h.txs))
	var ends sync.WaitGroup
	for i, tx := range h.txs {
		ends.Go(func() { errs[i] = tx.Rollback() }) // a connection that fails has lost its locks
	}
	ends.Wait()
	for _, cancel := range h.cancels {
		cancel()
	}
	h.txs, h.cancels = nil, nil
	return cmp.Or(errs...) == nil
}
