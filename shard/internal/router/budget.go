package router

import (
	"context"
	"database/sql/driver"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// All clients share max_prepared_stmt_count.
const (
	preparedShare = 4  // a process keeps to this fraction of it
	preparedStep  = 64 // and looks at the others' use after adding this fraction
	crowdedFor    = 10 * time.Second
)

// A budget is what one server allows a process.
type budget struct {
	known atomic.Bool
	// The server's settings.
	packet, shared atomic.Int64
	chains         atomic.Bool

	// Prepared statements: those kept, their text, the most to keep, and how many to add before looking again.
	kept, text, limit, step atomic.Int64
	crowdedUntil            atomic.Int64
}

// learnBudget reads the server's settings, once, and readies a new link for them.
func (l *link) learnBudget(ctx context.Context) error {
	b := l.budget
	if !b.known.Load() {
		rows, err := l.all(ctx, plan.Statement{SQL: "SELECT @@max_prepared_stmt_count, @@max_allowed_packet, @@completion_type LIMIT 1"}, false)
		if err != nil {
			return err
		}
		shared, _ := strconv.ParseInt(text(rows[0][0]), 10, 64)
		packet, _ := strconv.ParseInt(text(rows[0][1]), 10, 64)
		b.shared.Store(shared)
		b.limit.Store(shared / preparedShare)
		b.packet.Store(packet)
		b.chains.Store(text(rows[0][2]) != "NO_CHAIN")
		b.known.Store(true)
	}
	if b.chains.Load() { // a commit would open a transaction that nobody ends
		return l.do(ctx, noChain)
	}
	return nil
}

// crowded reports whether half of the server's prepared statements are in use. Then
// no process keeps more than it has, or many would exhaust them together.
func (l *link) crowded(ctx context.Context) bool {
	b := l.budget
	if now() < b.crowdedUntil.Load() {
		return true
	}
	if b.step.Add(-1) >= 0 {
		return false
	}
	var inUse int64
	db, err := l.server.DB()
	if err == nil {
		err = db.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'").Scan(new(string), &inUse)
	}
	if err == nil && inUse > b.shared.Load()/2 {
		b.crowdedUntil.Store(now() + int64(crowdedFor))
		return true
	}
	b.step.Store(b.shared.Load() / preparedStep) // without an answer, the share still holds
	return false
}

// checkSize refuses a statement that repetition for several shards has made
// too long. The server would hang up, and so end the caller's transaction.
func (j *job) checkSize(l *link, s plan.Statement) error {
	if limit := l.budget.packet.Load(); packetSize(s.SQL, s.Args) >= limit && packetSize(j.sql, j.args) < limit {
		return fault.New(fault.ErrUnsupported, "table %s: over all its shards the statement is past max_allowed_packet, %d bytes on server %s; "+
			"narrow it by the key, send less at once, or raise that", j.planned.tables[0].Wanted.Table, limit, l.server.Name)
	}
	return nil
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
