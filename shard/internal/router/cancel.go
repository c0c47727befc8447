package router

import (
	"context"
	"errors"

	"github.com/gormshard/gormshard/shard/internal/xa"
)

// When a context ends, the driver only hangs up, and the server goes on with the
// query. Over several servers the router ends it there too.

// label has the link's session take a lock with a name of its own.
func (l *link) label(ctx context.Context) error {
	l.session = xa.NewSession()
	return l.do(ctx, "DO GET_LOCK('"+l.session.Lock()+"', 0)")
}

// stopIfCancelled ends, in the background, the session of a link that a context has cut.
func (r *Router) stopIfCancelled(l *link, cause error) {
	name := l.session
	if name == "" || !l.broken || !errors.Is(cause, context.Canceled) && !errors.Is(cause, context.DeadlineExceeded) {
		return
	}
	l.session = ""
	r.spawn(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
		defer cancel()
		_ = l.server.End(ctx, name) // if it fails, the query ends when it next writes to its closed connection
	})
}
