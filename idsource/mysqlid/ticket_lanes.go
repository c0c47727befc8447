package mysqlid

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync"
)

// A lane is the numbers that one ticket server issues.
type lane struct{ increment, offset int64 }

// lanes sees to it that no two ticket servers issue the same numbers. A conflict
// is final: were one server just passed over, another process might pass over
// the other.
type lanes struct {
	mu       sync.Mutex
	byServer []lane // zero until the server has been reached
	err      error
}

// check reads the lane of a server and compares it with all those seen so far.
func (l *lanes) check(ctx context.Context, conn *sql.Conn, server int) error {
	if len(l.byServer) == 1 {
		return nil
	}
	var found lane
	err := conn.QueryRowContext(ctx, "SELECT @@auto_increment_increment, @@auto_increment_offset").Scan(&found.increment, &found.offset)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fits(server, found) {
		l.byServer[server] = found
	} else if l.err == nil {
		l.err = fmt.Errorf("ticket server %d has auto_increment_increment %d and auto_increment_offset %d, so it could repeat another's IDs; "+
			"give all %d the same increment and each a lasting offset of its own, then restart this program",
			server+1, found.increment, found.offset, len(l.byServer))
	}
	return l.err
}

func (l *lanes) fits(server int, found lane) bool {
	if known := l.byServer[server]; known != (lane{}) {
		return found == known
	}
	clashes := func(other lane) bool {
		return other != (lane{}) && (other.increment != found.increment || other.offset == found.offset)
	}
	return found.increment >= int64(len(l.byServer)) && found.offset <= found.increment && !slices.ContainsFunc(l.byServer, clashes)
}

// hold reports whether ids lie in the server's lane. They do not once a restart
// has undone a SET GLOBAL.
func (l *lanes) hold(server int, ids []int64) bool {
	l.mu.Lock()
	known := l.byServer[server]
	l.mu.Unlock()
	return known == (lane{}) || !slices.ContainsFunc(ids, func(id int64) bool { return (id-known.offset)%known.increment != 0 })
}

func (l *lanes) conflict() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}
