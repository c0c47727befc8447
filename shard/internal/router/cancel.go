package router

import (
	"context"
	"database/sql"
	"errors"
	"strconv"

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
		var session sql.NullInt64
		// If this fails, the query ends when it next writes to its closed connection.
		if db, err := l.server.DB(); err == nil && db.QueryRowContext(ctx, "SELECT IS_USED_LOCK(?)", name.Lock()).Scan(&session) == nil && session.Valid {
			_, _ = db.ExecContext(ctx, "KILL "+strconv.FormatInt(session.Int64, 10))
		}
	})
}
