package session

import (
	"context"
	"database/sql/driver"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/cluster"
)

// All the clients of a server share its max_prepared_stmt_count.
const (
	preparedShare = 4  // a process keeps to this fraction of it
	preparedStep  = 64 // and looks at the others' use each time that it has added this fraction
	crowdedFor    = 10 * time.Second
)

// A budget is what one server allows a process. All its connections to that server share it.
type budget struct {
	known atomic.Bool
	// The server's max_allowed_packet, its max_prepared_stmt_count, and whether its completion_type chains.
	packet, shared atomic.Int64
	chains         atomic.Bool

	kept, text   atomic.Int64 // the prepared statements that are kept, and the length of their SQL
	limit        atomic.Int64 // the most to keep
	untilLook    atomic.Int64 // how many more may be prepared before the next look at the others' use
	crowdedUntil clock.Mark
}

// learnBudget reads the server's settings, once, and readies a new connection for them.
func (c *serverConn) learnBudget(ctx context.Context) error {
	b := c.budget
	if !b.known.Load() {
		row, err := c.row(ctx, "SELECT @@max_prepared_stmt_count, @@max_allowed_packet, @@completion_type LIMIT 1")
		if err != nil {
			return err
		}
		shared, _ := strconv.ParseInt(row[0], 10, 64)
		packet, _ := strconv.ParseInt(row[1], 10, 64)
		b.shared.Store(shared)
		b.limit.Store(shared / preparedShare)
		b.packet.Store(packet)
		b.chains.Store(row[2] != "NO_CHAIN")
		b.known.Store(true)
	}
	if b.chains.Load() {
		return c.do(ctx, noChain)
	}
	return nil
}

// crowded reports whether half of the server's prepared statements are in use. Then
// no process keeps more than it has, or many would exhaust them together.
func (b *budget) crowded(ctx context.Context, server *cluster.Server) bool {
	if clock.Now() < b.crowdedUntil.Time() {
		return true
	}
	if b.untilLook.Add(-1) >= 0 {
		return false
	}
	var inUse int64
	db, err := server.DB()
	if err == nil {
		err = db.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'").Scan(new(string), &inUse)
	}
	if err == nil && inUse > b.shared.Load()/2 {
		b.crowdedUntil.Set(clock.Now() + crowdedFor)
		return true
	}
	b.untilLook.Store(b.shared.Load() / preparedStep) // without an answer, the share still holds
	return false
}

// packetSize is no less than the largest packet that a statement needs.
func packetSize(sql string, args []driver.NamedValue) int64 {
	const mostPerValue = 32 // its type and length, or a whole number or time
	size := len(sql) + mostPerValue*(len(args)+1)
	for _, arg := range args {
		switch value := arg.Value.(type) {
		case string:
			size += len(value)
		case []byte:
			size += len(value)
		}
	}
	return int64(size)
}
