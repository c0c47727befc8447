package mysqlid

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync"
)

// An autoIncrement is the settings of one server, which issues the numbers offset + k*increment.
type autoIncrement struct{ increment, offset int64 }

// offsets checks that no two ticket servers can issue the same numbers. After a conflict every call
// fails. It would not do to skip one of the two servers, because another process might skip the other.
type offsets struct {
	mu       sync.Mutex
	byServer []autoIncrement // zero until the server has been reached
	err      error
}

// check reads the settings of a server and compares them with all those seen so far.
func (o *offsets) check(ctx context.Context, conn *sql.Conn, server int) error {
	if len(o.byServer) == 1 {
		return nil
	}
	var found autoIncrement
	err := conn.QueryRowContext(ctx, "SELECT @@auto_increment_increment, @@auto_increment_offset").Scan(&found.increment, &found.offset)
	if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.fits(server, found) {
		o.byServer[server] = found
	} else if o.err == nil {
		o.err = fmt.Errorf("ticket server %d has auto_increment_increment %d and auto_increment_offset %d, so it could repeat another's IDs; "+
			"give all %d the same increment and each a lasting offset of its own, then restart this program",
			server+1, found.increment, found.offset, len(o.byServer))
	}
	return o.err
}

func (o *offsets) fits(server int, found autoIncrement) bool {
	if known := o.byServer[server]; known != (autoIncrement{}) {
		return found == known
	}
	clashes := func(other autoIncrement) bool {
		return other != (autoIncrement{}) && (other.increment != found.increment || other.offset == found.offset)
	}
	return found.increment >= int64(len(o.byServer)) && found.offset <= found.increment && !slices.ContainsFunc(o.byServer, clashes)
}

// match reports whether ids agree with the server's known settings. They do not once a
// restart has undone a SET GLOBAL.
func (o *offsets) match(server int, ids []int64) bool {
	o.mu.Lock()
	known := o.byServer[server]
	o.mu.Unlock()
	return known == (autoIncrement{}) || !slices.ContainsFunc(ids, func(id int64) bool { return (id-known.offset)%known.increment != 0 })
}

func (o *offsets) conflict() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}
