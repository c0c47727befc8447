package session

import "context"

// GiveWay rolls back the caller's transaction, as a cut-over of a table needs its locks. It returns nil
// if the statement can run again even so, and otherwise the error with which the transaction now fails.
func (c *Call) GiveWay(ctx context.Context, table string) error {
	tx := c.Session.tx
	if c.Restart(ctx) || tx == nil { // one that was begun in SQL is beyond reach
		return nil
	}
	_ = tx.rollBack() // a connection that fails is closed, which does the same
	tx.branches = nil
	return c.Abandon(table, nil)
}
