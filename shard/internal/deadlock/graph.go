package deadlock

import (
	"slices"

	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
)

// A graph is the posted waits of all processes at one time.
type graph struct {
	posts []post
	// lockWaits returns, for each connection that waits on a server, those that it waits for.
	lockWaits func(*cluster.Server) (map[int64][]int64, error)
	read      map[*cluster.Server]serverWaits
}

type serverWaits struct {
	blockers map[int64][]int64
	err      error
}

// mustGiveWay reports whether a wait has the greatest name of a cycle.
func (g *graph) mustGiveWay(victim post) bool {
	// The posts alone rule out nearly every wait, and the servers are then not asked.
	return g.hasCycle(victim, func(_, _ post) bool { return true }) &&
		g.hasCycle(victim, func(waiter, holder post) bool { return g.blocks(holder, waiter, victim.age >= presumeAfter) })
}

// hasCycle looks for a way from a wait back to it, through lesser ones. Each step goes to a
// transaction that has a branch on the same server and waits on another, as a server finds any other cycle itself.
func (g *graph) hasCycle(victim post, blocked func(waiter, holder post) bool) bool {
	candidates := append(slices.DeleteFunc(slices.Clone(g.posts), func(p post) bool { return p.name >= victim.name }), victim)
	seen := map[string]bool{}
	for reached := []post{victim}; len(reached) > 0; reached = reached[1:] {
		for _, holder := range candidates {
			waiter := reached[0]
			if seen[holder.name] || holder.server == waiter.server || holder.connections[waiter.server.Name] == 0 || !blocked(waiter, holder) {
				continue
			}
			if holder.name == victim.name {
				return true
			}
			seen[holder.name], reached = true, append(reached, holder)
		}
	}
	return false
}

// The server's error for a table of information_schema that needs the privilege PROCESS.
const privilegeDenied = 1227

// blocks reports whether holder's transaction blocks a wait. If the account may not ask, the answer is presumed.
func (g *graph) blocks(holder, waiter post, presumed bool) bool {
	server := waiter.server
	waits, known := g.read[server]
	if !known {
		waits.blockers, waits.err = g.lockWaits(server)
		if g.read == nil {
			g.read = map[*cluster.Server]serverWaits{}
		}
		g.read[server] = waits
	}
	if waits.err != nil {
		return presumed && fault.Is(waits.err, privilegeDenied, fault.TableDenied, fault.NoSuchTable)
	}
	reached := []int64{waiter.connections[server.Name]}
	for i := 0; i < len(reached); i++ {
		for _, blocker := range waits.blockers[reached[i]] {
			if !slices.Contains(reached, blocker) {
				reached = append(reached, blocker)
			}
		}
	}
	return slices.Contains(reached, holder.connections[server.Name])
}
