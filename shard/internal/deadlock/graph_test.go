package deadlock

import (
	"errors"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
)

func TestWhichWaitGivesWay(t *testing.T) {
	a, b := &cluster.Server{Name: "a"}, &cluster.Server{Name: "b"}
	// Transaction n has the connection n on both servers. 1 waits on a and 2 on b; 3 is on one server only.
	older := post{name: "1", server: a, connections: map[string]int64{"a": 1, "b": 1}}
	younger := post{name: "2", server: b, connections: map[string]int64{"a": 2, "b": 2}}
	denied := fault.AsServer(privilegeDenied, "42000", "Access denied")
	for _, c := range []struct {
		name     string
		onA, onB map[int64][]int64
		err      error
		lasted   bool
		want     bool
	}{
		{name: "each waits for the other", onA: map[int64][]int64{1: {2}}, onB: map[int64][]int64{2: {1}}, want: true},
		{name: "through a third", onA: map[int64][]int64{1: {3}, 3: {2}}, onB: map[int64][]int64{2: {1}}, want: true},
		{name: "one waits for a third", onA: map[int64][]int64{1: {3}}, onB: map[int64][]int64{2: {1}}, lasted: true},
		{name: "both are only slow", lasted: true},
		{name: "the account may not ask", err: denied},
		{name: "and they have lasted", err: denied, lasted: true, want: true},
		{name: "a server is down", err: errors.New("down"), lasted: true},
	} {
		g := &graph{posts: []post{older, younger}, lockWaits: func(server *cluster.Server) (map[int64][]int64, error) {
			return map[*cluster.Server]map[int64][]int64{a: c.onA, b: c.onB}[server], c.err
		}}
		first, second := older, younger
		if c.lasted {
			first.age, second.age = presumeAfter, presumeAfter
		}
		if g.mustGiveWay(first) || g.mustGiveWay(second) != c.want {
			t.Errorf("%s: the older gives way: %v; the younger: %v", c.name, g.mustGiveWay(first), g.mustGiveWay(second))
		}
	}
}
