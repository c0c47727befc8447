package router

import (
	"context"
	"strconv"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// lastID says where a session's LAST_INSERT_ID() is. The zero value means on the main server.
// The value is carried to a server just before a statement that names the function, and is then
// left there, because that statement may set it.
type lastID struct {
	// pendingLastInsertID is an ID that the plugin has assigned and no server has been told, or 0.
	pendingLastInsertID int64
	// idHolder is the link that last ran such a statement, if that is not the main one.
	idHolder *link
}

var lastInsertID = sqltext.NewWatchlist("last_insert_id")

// payID gives l the session's LAST_INSERT_ID(), if sql names it.
func (c *conn) payID(ctx context.Context, l *link, sql string) error {
	holder := c.idHolder
	if holder == nil {
		holder = c.links[0]
	}
	if c.pendingLastInsertID == 0 && holder == l || !lastInsertID.Mentioned(sql) {
		return nil
	}
	id, err := c.readLastID(ctx, holder)
	if err != nil {
		return err
	}
	if err := l.do(ctx, "DO LAST_INSERT_ID("+strconv.FormatUint(id, 10)+")"); err != nil {
		return c.noteError(l, err)
	}
	switch l {
	case c.links[0]:
		c.lastID = lastID{}
	case c.links[l.server.Index]:
		c.lastID = lastID{idHolder: l}
	}
	return nil
}

// readLastID gives 0 if the value went with a lost connection, as a new connection to one server would.
func (c *conn) readLastID(ctx context.Context, holder *link) (uint64, error) {
	if c.pendingLastInsertID != 0 || holder == nil || holder.broken {
		return uint64(c.pendingLastInsertID), nil
	}
	rows, err := holder.all(ctx, plan.Statement{SQL: "SELECT LAST_INSERT_ID() LIMIT 1"}, false)
	if err != nil {
		return 0, c.noteError(holder, err)
	}
	id, _ := layout.ParseInt(rows[0][0])
	return id.Abs, nil
}
