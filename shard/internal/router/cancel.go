package router

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"strconv"
)

// When a context ends, the driver only hangs up, and the server goes on with the
// query. Over several servers the router ends it there too. It finds the session
// by a lock that only that session holds: after a restart, a number is someone else's.

// label has the link's session take a lock with a name of its own.
func (l *link) label(ctx context.Context) error {
	l.lockName = "gormshard:" + rand.Text()
	return l.do(ctx, "DO GET_LOCK('"+l.lockName+"', 0)")
}

// stopIfCancelled ends, in the background, the session of a link that a context has cut.
func (r *Router) stopIfCancelled(l *link, cause error) {
	name := l.lockName
	if name == "" || !l.broken || !errors.Is(cause, context.Canceled) && !errors.Is(cause, context.DeadlineExceeded) {
		return
	}
	l.lockName = ""
	r.spawn(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
		defer cancel()
		var session sql.NullInt64
		// If this fails, the query ends when it next writes to its closed connection.
		if db, err := l.server.DB(); err == nil && db.QueryRowContext(ctx, "SELECT IS_USED_LOCK(?)", name).Scan(&session) == nil && session.Valid {
			_, _ = db.ExecContext(ctx, "KILL "+strconv.FormatInt(session.Int64, 10))
		}
	})
}
