package vtgate

import (
	"context"
	"database/sql/driver"
	"fmt"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/rowset"
)

// A transaction is one that BeginTx has begun.
type transaction struct {
	conn  *conn
	inner driver.Tx
	ctx   context.Context // of BeginTx, as Commit gets none
	wrote bool
	// isolation is the session's level from before, if the transaction has another. vtgate would keep that for the session.
	isolation string
	// lost is why Vitess has ended it, on some shards or all. Later statements there would commit by themselves.
	lost error
}

// BeginTx implements driver.ConnBeginTx.
func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx := &transaction{conn: c, ctx: ctx}
	if options.Isolation != 0 {
		level, err := rowset.Hold(c.QueryContext(Routed(ctx), "SELECT @@transaction_isolation LIMIT 1", nil))
		if err != nil {
			return nil, err
		}
		tx.isolation = exact.Printed(level.Values[0][0])
	}
	err := c.ready(ctx, &shape{verb: "COMMIT"}, false)
	if err == nil {
		tx.inner, err = c.inner.BeginTx(ctx, options)
	}
	if err != nil {
		tx.end()
		return nil, c.failed(ctx, err, false)
	}
	c.tx = tx
	return tx, nil
}

// end comes after the commit or the rollback.
func (tx *transaction) end() {
	c := tx.conn
	c.tx = nil
	if tx.isolation != "" {
		_, err := c.ExecContext(Routed(tx.ctx), "SET transaction_isolation = '"+tx.isolation+"'", nil)
		c.spoilt = c.spoilt || err != nil
	}
}

// Begin implements driver.Conn.
func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

// admit refuses a statement in a transaction that is lost. The transaction may be nil.
func (tx *transaction) admit() error {
	if tx == nil || tx.lost == nil {
		return nil
	}
	return fmt.Errorf("shard: the transaction is lost; roll it back and start again: %w", tx.lost)
}

// Commit implements driver.Tx.
func (tx *transaction) Commit() error {
	if err := tx.admit(); err != nil {
		_ = tx.Rollback() // the cause says more
		return err
	}
	if !tx.wrote { // Vitess would take every shard that it has read through two-phase commit
		return tx.Rollback()
	}
	defer tx.end()
	return tx.conn.commitFailed(tx.ctx, tx.inner.Commit())
}

// Rollback implements driver.Tx.
func (tx *transaction) Rollback() error {
	defer tx.end()
	err := tx.inner.Rollback()
	if tx.lost != nil && fault.Server(err) != nil { // it names the part that has ended already
		return nil
	}
	return err
}
