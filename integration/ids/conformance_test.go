package ids_test

import (
	"testing"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/idsourcetest"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, r := range andBuffered(allRecipes...) {
		for _, kind := range r.kinds() {
			t.Run(r.name+"/"+string(kind), func(t *testing.T) {
				t.Parallel()
				idsourcetest.Run(t, func(t *testing.T) idsourcetest.Backend {
					var net network
					s := net.reroute(t, r.siteIn(t, testdb.New(t, kind)))
					return idsourcetest.Backend{
						Open:       func(t *testing.T) idsource.Source { return r.open(t, s) },
						Disconnect: net.swallowReplies,
					}
				})
			})
		}
	}
}
