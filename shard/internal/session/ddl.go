package session

import (
	"context"

	"github.com/gormshard/gormshard/shard/internal/fault"
)

// CommitBefore commits the caller's transaction on every server that it has used, as a server does before DDL.
// So the DDL waits for none of the caller's locks, and later statements commit by themselves. It returns the
// server's error for a statement that is not valid or a transaction that is read-only, and then commits nothing.
func (c *Call) CommitBefore(ctx context.Context, ddl string) error {
	const syntaxError, readOnlyTransaction = 1064, 1792
	s := c.Session
	if err := s.tx.forgetIfEnded(ctx); err != nil {
		return err
	}
	main, err := s.mainConn(ctx)
	if err != nil {
		return err
	}
	if stmt, err := main.prepareAnew(ctx, ddl); err == nil {
		_ = main.closeStmt(stmt) // fails only on a broken connection, which the next step finds
	} else if fault.Is(err, syntaxError) || fault.Server(err) == nil {
		return s.noteError(main, err)
	}
	tx := s.tx
	switch {
	case tx == nil:
		return s.noteError(main, main.do(ctx, "COMMIT")) // SQL or autocommit=0 may have begun one
	case tx.options.ReadOnly:
		return fault.AsServer(readOnlyTransaction, "25006", "Cannot execute statement in a READ ONLY transaction.")
	}
	if err := tx.Commit(); err != nil {
		s.tx, tx.branches = tx, nil
		return tx.abandon(err)
	}
	// The caller's own Commit or Rollback still ends what SQL may begin from here on.
	*tx = Transaction{session: s, ctx: tx.ctx, branches: []*branch{{conn: main, plain: sqlTx{main, tx}}}}
	return nil
}

// An sqlTx ends whatever transaction a connection has.
type sqlTx struct {
	conn *serverConn
	of   *Transaction
}

func (t sqlTx) Commit() error { return t.end("COMMIT") }

func (t sqlTx) Rollback() error { return t.end("ROLLBACK") }

func (t sqlTx) end(statement string) error {
	ctx, cancel := cleanupContext(t.of.ctx)
	defer cancel()
	_, err := t.conn.driver.ExecContext(ctx, statement, nil)
	return err
}
