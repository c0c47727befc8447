package vtgate

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/rowset"
)

// A transaction is one that BeginTx has begun.
type transaction struct {
	conn    *conn
	inner   driver.Tx
	ctx     context.Context // of BeginTx, as Commit gets none
	options driver.TxOptions
	// used is true once it has had a statement, and wrote once it has had one that may write.
	used, wrote bool
	// isolation is the session's level from before, if the transaction has another. vtgate would keep that for the session.
	isolation string
	// lost is why Vitess has ended it, on some shards or all. Later statements there would commit by themselves.
	lost error
}

// BeginTx implements driver.ConnBeginTx.
func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx := &transaction{conn: c, ctx: ctx, options: options}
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

// outlives reports whether a statement can be sent again after an error. The transaction may be nil.
// If Vitess has ended it before it has read or written anything, it is begun anew.
func (tx *transaction) outlives(ctx context.Context, err error) bool {
	if tx == nil || !endsTransaction(err) {
		return true
	}
	if tx.used {
		return false
	}
	_, err = tx.conn.inner.BeginTx(ctx, tx.options) // the first one's Commit and Rollback serve for it
	return err == nil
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
	err := tx.inner.Commit()
	if err != nil && tx.conn.commitInDoubt(tx.ctx, err) {
		tx.conn.spoilt = true // vtgate may refuse its next statement
		return tx.conn.unknownOutcome(err)
	}
	return tx.conn.failed(tx.ctx, err, false)
}

// Rollback implements driver.Tx.
func (tx *transaction) Rollback() error {
	defer tx.end()
	err := tx.inner.Rollback()
	if tx.lost != nil && (fault.Server(err) != nil || tx.conn.brokenBy(err)) { // it names the part that has ended already
		return nil
	}
	return err
}

// commitInDoubt reports whether a COMMIT may take effect in spite of its error.
func (c *conn) commitInDoubt(ctx context.Context, err error) bool {
	if fault.Server(err) == nil {
		return true
	}
	if refusesTwoPhase(err) || says(err, "VT09032") {
		return false
	}
	if doubt, told := c.warnsOfDoubt(ctx); told {
		return doubt
	}
	return !says(err, "ended at", "VT15001") // its one shard had no such transaction, or was not reached
}

// writeInDoubt is like commitInDoubt for a write outside a transaction.
func (c *conn) writeInDoubt(ctx context.Context, err error) bool {
	if fault.Server(err) == nil {
		return c.brokenBy(err) && !errors.Is(err, driver.ErrBadConn) // which means that nothing was sent
	}
	if refusesTwoPhase(err) || !brokeDown(err) && (isAboutData(err) || !fromShard.MatchString(reasonOf(err))) {
		return false
	}
	if doubt, told := c.warnsOfDoubt(ctx); told {
		return doubt
	}
	// "No healthy tablet" proves nothing: vtgate also says it when it has lost a tablet's answer and looks for another to ask.
	return brokeDown(err) && !isTooLarge(err) && !says(err, "transaction rolled back", "ended at", "lookup.Create", "VT15001", "code = ResourceExhausted")
}

// isAboutData is true if a server has rejected the statement's rows, so that no commit was tried.
func isAboutData(err error) bool {
	return hasAny(string(fault.Server(err).SQLState[:2]), "21", "22", "23")
}

// warnsOfDoubt asks vtgate how far a commit on several shards has got. It is not told if the last statement has begun none.
func (c *conn) warnsOfDoubt(ctx context.Context) (doubt, told bool) {
	held, err := rowset.Hold(c.inner.QueryContext(ctx, "SHOW WARNINGS", nil))
	if err != nil {
		return !says(err, "VT09032"), true // which follows only a statement that vtgate has rolled back
	}
	for _, row := range held.Values {
		switch warning := exact.Printed(row[len(row)-1]); {
		case hasAny(warning, "transaction will be committed", "failed after committing"):
			return true, true
		case hasAny(warning, "rollback attempted"):
			told = true
		}
	}
	return false, told
}

// unknownOutcome wraps no cause but the end of a context. Others could make a caller, or database/sql, run the write again.
func (c *conn) unknownOutcome(cause error) error {
	extent := "it takes effect on every shard or on none"
	if c.gate.mode.Load() == nil {
		extent += " unless transaction_mode is 'multi'"
	}
	err := fault.New(fault.ErrCommitUnknown, "the outcome of the commit is unknown (%s); %s, so read before you retry", cmp.Or(reasonOf(cause), cause.Error()), extent)
	if errors.Is(cause, context.Canceled) || errors.Is(cause, context.DeadlineExceeded) {
		return fmt.Errorf("%w: %w", cause, err)
	}
	return err
}
