package session

import (
	"cmp"
	"context"
	"strconv"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// lastID says where a session's LAST_INSERT_ID() is. The zero value means on the main server.
// The value is sent to a server just before a statement that names the function, and is then
// left there, because that statement may set it.
type lastID struct {
	// pending is an ID that the plugin has assigned and no server has been told, or 0.
	pending int64
	// holder is the connection that last ran such a statement, if that is not the caller's.
	holder *serverConn
	// unsent is true if no server has the value, even if pending is 0.
	unsent bool
}

var lastInsertID = sqltext.NewWatchlist("last_insert_id")

// sendLastID gives a connection the session's LAST_INSERT_ID(), if sql names it.
func (s *Session) sendLastID(ctx context.Context, c *serverConn, sql string) error {
	holder := cmp.Or(s.lastID.holder, s.own[0])
	if s.lastID.unsent {
		holder = nil
	}
	if s.lastID.pending == 0 && holder == c || !lastInsertID.Mentioned(sql) {
		return nil
	}
	// If the value went with a lost connection it is 0, as on a new connection to one server.
	id := strconv.FormatUint(uint64(s.lastID.pending), 10)
	if s.lastID.pending == 0 && holder != nil && !holder.broken {
		row, err := holder.row(ctx, "SELECT LAST_INSERT_ID() LIMIT 1")
		if err != nil {
			return s.noteError(holder, err)
		}
		id = row[0]
	}
	if err := c.do(ctx, s.factory.flavor().evaluate+" LAST_INSERT_ID("+id+")"); err != nil {
		return s.noteError(c, err)
	}
	switch c {
	case s.own[0]:
		s.lastID = lastID{}
	case s.own[c.server.Index]:
		s.lastID = lastID{holder: c}
	}
	return nil
}

// takeLastID keeps the session's LAST_INSERT_ID() from leaving with a borrowed connection. If that is lost, it is 0.
func (s *Session) takeLastID(ctx context.Context, c *serverConn) {
	if s.lastID.holder != c {
		return
	}
	s.lastID.holder, s.lastID.unsent = nil, true
	if s.lastID.pending != 0 || c.broken {
		return
	}
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	if row, err := c.row(ctx, "SELECT LAST_INSERT_ID() LIMIT 1"); s.noteError(c, err) == nil {
		id, _ := strconv.ParseUint(row[0], 10, 64)
		s.lastID.pending = int64(id)
	}
}
