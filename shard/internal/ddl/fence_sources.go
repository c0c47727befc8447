package ddl

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// serverSources are the sources on one server. One statement renames them all, so they go and come back together.
type serverSources struct {
	hold  Hold
	names []string
}

func sourcesByServer(moves []Move) (servers []serverSources) {
	for _, m := range moves {
		for _, source := range m.Sources {
			at := slices.IndexFunc(servers, func(on serverSources) bool { return on.hold == source.Hold })
			if at < 0 {
				at, servers = len(servers), append(servers, serverSources{hold: source.Hold})
			}
			servers[at].names = append(servers[at].names, source.Name)
		}
	}
	return servers
}

// away returns the sources that are renamed away. It goes by which tables exist, since a RENAME can run after its client has died.
func (on serverSources) away(ctx context.Context) (away []string, err error) {
	exists, err := on.hold.Tables(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range on.names {
		switch retired := layout.Retired(name); {
		case !exists(retired):
		case exists(name):
			if server := on.hold.ServerName(); server != layout.MainServer {
				retired += " on " + server
			}
			return nil, fmt.Errorf("the rows are in %s, and something has made a new %s; move that away, and run the command again", retired, name)
		default:
			away = append(away, name)
		}
	}
	return away, nil
}

func (on serverSources) putBack(ctx context.Context) error {
	for attempt := 1; ; attempt++ {
		if err := on.hold.Renew(ctx); err != nil {
			return err
		}
		away, err := on.away(ctx)
		if err != nil || len(away) == 0 {
			return err
		}
		_, err = on.hold.ExecContext(ctx, renameStatement(away, true))
		if err == nil {
			return nil
		}
		if attempt == putBackAttempts || !lostLockWait(err) {
			return on.failed(err)
		}
	}
}

func (on serverSources) failed(err error) error {
	return fmt.Errorf("server %s: %w", on.hold.ServerName(), err)
}

// Retire gives a table the name that a source has behind a fence, for good.
func Retire(ctx context.Context, hold Hold, table string) error {
	_, err := hold.ExecContext(ctx, renameStatement([]string{table}, false))
	return err
}

// renameStatement gives tables their retired names, or their own names back.
func renameStatement(names []string, back bool) string {
	pairs := make([]string, len(names))
	for i, name := range names {
		from, to := name, layout.Retired(name)
		if back {
			from, to = to, from
		}
		pairs[i] = sqltext.Quote(from) + " TO " + sqltext.Quote(to)
	}
	return FencePrefix + strings.Join(pairs, ", ")
}

func lostLockWait(err error) bool {
	return fault.Is(err, queryInterrupted, fault.LockWaitTimeout, fault.Deadlock)
}
