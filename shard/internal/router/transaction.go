package router

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/xa"
)

// cleanupTimeout bounds work that must go on after the caller's context has ended.
const cleanupTimeout = 5 * time.Second

// A transaction has a branch on each server that it has used. The first is a
// plain transaction; the others are XA branches, unless it is read-only.
type transaction struct {
	conn     *conn
	ctx      context.Context
	options  driver.TxOptions
	branches []*branch
	key      string // of the decision row; empty until there is an XA branch

	savepoints   []string // quoted, for servers that join later
	statements   int      // physical ones
	routed       bool     // it has named a sharded table
	updated      bool     // it may have changed a stored row of one
	mayHaveEnded bool     // by a statement such as DDL, which commits
	// snapshotAt is 1 more than the epoch of the layouts at its first read; 0 before.
	snapshotAt uint64
	// failed is why a server has ended its branch, after which statements there would autocommit.
	failed error
}

type branch struct {
	link          *link
	plain         driver.Tx // nil for an XA branch
	xid           xa.XID
	used, written bool
	prepared      bool // or perhaps so: the reply may have been lost
}

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx := &transaction{conn: c, ctx: ctx, options: options}
	if !c.router.several {
		if err := tx.join(ctx, c.links[0]); err != nil {
			return nil, err
		}
	}
	c.tx = tx
	return tx, nil
}

func (tx *transaction) branchOn(l *link) *branch {
	for _, b := range tx.branches {
		if b.link == l {
			return b
		}
	}
	return nil
}

func (tx *transaction) spansServers() bool {
	return tx != nil && slices.ContainsFunc(tx.branches, func(b *branch) bool { return b.link.server.Index > 0 })
}

// noticeEnd forgets a transaction that a statement has committed. As on one
// table, later statements then commit by themselves, and each must be whole.
func (c *conn) noticeEnd(ctx context.Context) error {
	tx := c.tx
	if tx == nil || !tx.mayHaveEnded || tx.failed != nil || tx.branchOn(c.links[0]) == nil {
		return nil
	}
	tx.mayHaveEnded, c.mayBeInTx = false, true
	open, err := c.inSQLTransaction(ctx)
	if err == nil && !open && tx.spansServers() {
		tx.fail(errors.New("a statement has committed its part on the main server"))
	} else if err == nil && !open {
		c.tx = nil
	}
	return err
}

// poisoned returns why the transaction cannot go on. On one server, one that
// has named no sharded table is left to behave as it does without the plugin.
func (tx *transaction) poisoned() error {
	if tx.failed == nil || !tx.routed && !tx.conn.router.several {
		return nil
	}
	if errors.Is(tx.failed, fault.ErrLayoutChanged) {
		return tx.failed
	}
	return fmt.Errorf("shard: the transaction is lost; roll it back and start again: %w", tx.failed)
}

func secondServerRefused(written, next *cluster.Server) error {
	return fault.New(fault.ErrUnsupported, "the transaction has written on server %s and would write on %s, "+
		"which Config.OneServerWrites refuses; use a transaction for each", written.Name, next.Name)
}

// enlist notes a statement on a link, and reports whether it is the first in a plain transaction.
func (tx *transaction) enlist(ctx context.Context, l *link, writes bool) (untouched bool, err error) {
	if err := tx.poisoned(); err != nil {
		return false, err
	}
	writes = writes && !tx.options.ReadOnly // its servers refuse what does write
	if writes && tx.conn.router.OneServerWrites {
		if at := slices.IndexFunc(tx.branches, func(b *branch) bool { return b.written && b.link != l }); at >= 0 {
			return false, secondServerRefused(tx.branches[at].link.server, l.server)
		}
	}
	if tx.branchOn(l) == nil {
		if err := tx.join(ctx, l); err != nil {
			return false, err
		}
	}
	b := tx.branchOn(l)
	untouched = !b.used && b.plain != nil
	b.used, b.written = true, b.written || writes
	tx.statements++
	return untouched, nil
}

func (tx *transaction) join(ctx context.Context, l *link) (err error) {
	b := &branch{link: l, used: len(tx.savepoints) > 0}
	if len(tx.branches) == 0 || tx.options.ReadOnly {
		err = l.call(func() (err error) {
			b.plain, err = l.BeginTx(ctx, tx.options)
			return err
		})
	} else {
		err = tx.startXA(ctx, b)
	}
	if err != nil {
		return tx.conn.noteError(l, err)
	}
	tx.branches = append(tx.branches, b)
	for _, name := range tx.savepoints {
		if err := l.do(ctx, "SAVEPOINT "+name); err != nil {
			tx.fail(err)
			return tx.conn.noteError(l, err)
		}
	}
	return nil
}

func (tx *transaction) startXA(ctx context.Context, b *branch) (err error) {
	servers := tx.conn.router.Cluster
	if tx.key == "" {
		tx.key = xa.NewTransaction()
	}
	b.xid.Transaction, b.xid.Owner = tx.key, b.link.session
	if b.xid.Decider, err = servers.Verify(ctx, tx.branches[0].link.server); err != nil {
		return err
	}
	if b.xid.Branch, err = servers.Verify(ctx, b.link.server); err != nil {
		return err
	}
	// The first branch's driver has accepted the level, so it is one that MySQL names alike.
	if level := sql.IsolationLevel(tx.options.Isolation); level != sql.LevelDefault {
		err = b.link.do(ctx, "SET TRANSACTION ISOLATION LEVEL "+strings.ToUpper(level.String()))
	}
	if err == nil {
		err = b.link.do(ctx, "XA START "+b.xid.String())
	}
	if err != nil {
		_ = b.link.close() // its state is unknown
	}
	return err
}

func (tx *transaction) fail(cause error) {
	if tx.failed == nil {
		tx.failed = cause
	}
}

// endedBy reports whether an error has rolled back the link's whole branch.
func (tx *transaction) endedBy(l *link, err error) bool {
	if !fault.Is(err, fault.LockWaitTimeout) {
		return fault.Is(err, fault.Deadlock, fault.SnapshotOutOfDate, fault.LockTableFull)
	}
	rows, err := l.all(tx.ctx, plan.Statement{SQL: "SELECT @@innodb_rollback_on_timeout"}, false)
	return err != nil || text(rows[0][0]) != "0"
}

func (tx *transaction) noteSnapshot() {
	if tx != nil && tx.snapshotAt == 0 {
		tx.snapshotAt = tx.conn.router.tables.epoch.Load() + 1
	}
}

// admit refuses a read of tables that were filled after the transaction's
// snapshot was taken: it would silently see old rows in them.
func (tx *transaction) admit(p *planned) error {
	if tx == nil {
		return nil
	}
	tx.routed = tx.routed || p.Kind != plan.Plain
	tx.updated = tx.updated || p.Updates()
	for _, use := range p.tables {
		if tx.snapshotAt != 0 && use.epoch >= tx.snapshotAt && use.Layout != nil && p.ReadsSnapshot() {
			return tx.abandon(use.Wanted.Table, nil)
		}
	}
	return tx.poisoned()
}

// abandon dooms a transaction that a cut-over has overtaken.
func (tx *transaction) abandon(table string, cause error) error {
	err := fault.New(fault.ErrLayoutChanged, "table %s was moved to new shards during the transaction; roll it back and run it again, as shard.Transaction does", table)
	if cause != nil {
		err = fmt.Errorf("%w (%w)", err, cause)
	}
	if tx != nil {
		tx.failed, tx.routed = err, true
	}
	return err
}

// restart begins anew a transaction that had done nothing before the statement at hand.
func (tx *transaction) restart(ctx context.Context, before int) bool {
	if before > 0 || len(tx.savepoints) > 0 {
		return false
	}
	_ = tx.rollBack() // a link that fails is closed, and joining it fails below
	*tx = transaction{conn: tx.conn, ctx: tx.ctx, options: tx.options}
	if !tx.conn.router.several {
		tx.failed = tx.join(ctx, tx.conn.links[0])
	}
	return tx.failed == nil
}
