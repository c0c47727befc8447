package check

import (
	"context"

	"github.com/gormshard/gormshard/shard/split/internal/server"
)

// connections needs a few for each database that an account reaches. With fewer than the workers want, they take turns.
func connections(ctx context.Context, s *Subject, f *Finding) error {
	needed := map[[2]string]int64{}
	for _, on := range s.Fleet.All {
		limit, err := on.Record(ctx, "SELECT @@max_user_connections AS most")
		if err != nil {
			return err
		}
		account := [2]string{on.Config.Addr, on.Config.User}
		needed[account] += server.LeastConnections
		if most := limit.Int("most"); most > 0 && most < needed[account] {
			f.fail("the account may have %d connections to server %s, and a split needs %d; raise its MAX_USER_CONNECTIONS", most, on.Name, needed[account])
		}
	}
	return nil
}
