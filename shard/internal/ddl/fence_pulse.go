package ddl

import (
	"context"
	"database/sql"
	"sync"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
)

const (
	// silenceLimit is the seconds after which a server ends a connection whose pulse has stopped.
	silenceLimit  = 3
	pulseInterval = 250 * time.Millisecond
)

// A pulse ties the life of a connection to that of this process. A machine that loses power or its network closes
// no socket, so the server would keep the connection's locks, and the fence would stay up, for hours.
type pulse struct {
	// quiet is held while a result or a transaction is open on the connection, where a ping must not come in between.
	quiet sync.Mutex
	stop  func() // nil unless it is running
}

func (p *pulse) start(ctx context.Context, conn *sql.Conn) error {
	if p.stop != nil {
		return nil
	}
	if _, err := conn.ExecContext(ctx, "SET @gormshard_wait_timeout = @@wait_timeout, wait_timeout = ?", silenceLimit); err != nil {
		return err
	}
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var beats sync.WaitGroup
	beats.Go(func() {
		for pause.For(running, pulseInterval) == nil {
			p.quiet.Lock()
			send(running, conn, "DO 0")
			p.quiet.Unlock()
		}
	})
	p.stop = func() {
		cancel()
		beats.Wait()
		send(running, conn, "SET wait_timeout = @gormshard_wait_timeout")
	}
	return nil
}

func (p *pulse) end() {
	if p.stop != nil {
		p.stop()
		p.stop = nil
	}
}

// send ignores a failure. The connection is then gone, which the next step of the fence finds.
func send(ctx context.Context, conn *sql.Conn, statement string) {
	ctx, cancel := Uninterrupted(ctx)
	defer cancel()
	_, _ = conn.ExecContext(ctx, statement)
}
