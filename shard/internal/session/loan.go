package session

import (
	"cmp"
	"context"
	"database/sql"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/cluster"
)

// A Loan lets connections outside the pool work on behalf of a session, as those of a migration do.
// They get the session's settings, and the session does not time out meanwhile.
type Loan struct {
	settings  settings
	heartbeat *heartbeat // the session's, or else one that never runs
}

// NewLoan returns a Loan with the settings of a new session, if they are known.
func (f *Factory) NewLoan() *Loan {
	defaults := cmp.Or(f.defaults.Load(), &settingsVersion{})
	return &Loan{settings: defaults.settings, heartbeat: &heartbeat{}}
}

// From makes it a Loan of that session.
func (loan *Loan) From(ctx context.Context, s *Session) error {
	current, err := s.sync.current(ctx)
	if err != nil {
		return err
	}
	loan.settings, loan.heartbeat = current.settings, &s.heartbeat
	s.heartbeat.begin(nil)
	return nil
}

// Ready sets up a new connection to a server.
func (loan *Loan) Ready(ctx context.Context, server *cluster.Server, conn *sql.Conn) error {
	return conn.Raw(func(raw any) error {
		c, err := newServerConn(raw, server, &heartbeat{}, true)
		if err != nil {
			return err
		}
		if err := c.apply(ctx, loan.settings); err != nil {
			return err
		}
		// It may hold a lock for as long as another server is at work. The number is the most that any platform takes.
		return c.do(ctx, sqlpool.Independent+", wait_timeout = 2147483")
	})
}

// End lets the session be idle again.
func (loan *Loan) End() { loan.heartbeat.end(nil) }
