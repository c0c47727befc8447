package router

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/cluster"
)

// A Loan lets connections outside the Router's pool work on behalf of one of
// its sessions. They get its settings, and it does not time out meanwhile.
type Loan struct {
	settings  settings
	heartbeat *heartbeat
}

// An Execer is the Router's pool, or one of its connections or transactions.
type Execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// database/sql gives no way to the driver behind a transaction, so a Loan travels in the context of this statement.
const loanRequest = "DO 'gormshard loan'"

type loanKey struct{}

// Borrow returns a Loan from a session. For nil, that is the one which the pool
// would use next, or a new one if none is free. The caller must End it.
func (r *Router) Borrow(ctx context.Context, session Execer) (*Loan, error) {
	loan := &Loan{}
	if defaults := r.defaults.Load(); defaults != nil {
		loan.settings = defaults.settings
	}
	if session == nil {
		if r.db.Stats().Idle == 0 {
			return loan, nil
		}
		session = r.db
	}
	if _, err := session.ExecContext(context.WithValue(ctx, loanKey{}, loan), loanRequest); err != nil {
		return nil, fmt.Errorf("shard: read the session's settings: %w", err)
	}
	return loan, nil
}

func (c *conn) lend(ctx context.Context, loan *Loan) error {
	current, err := c.currentSettings(ctx)
	if err != nil {
		return err
	}
	loan.settings, loan.heartbeat = current.settings, &c.heartbeat
	c.heartbeat.begin(nil)
	return nil
}

// Ready sets up a new connection to a server.
func (loan *Loan) Ready(ctx context.Context, server *cluster.Server, conn *sql.Conn) error {
	return conn.Raw(func(raw any) error {
		l, err := newLink(raw, server, &heartbeat{})
		if err != nil {
			return err
		}
		l.named = true
		if err := l.adopt(ctx, loan.settings); err != nil {
			return err
		}
		// It may hold a lock for as long as another server is at work. The number is the most that any platform takes.
		return l.do(ctx, sqlpool.Independent+", wait_timeout = 2147483")
	})
}

// End lets the session be idle again.
func (loan *Loan) End() {
	if loan.heartbeat != nil {
		loan.heartbeat.end(nil)
	}
}
