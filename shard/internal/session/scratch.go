package session

import (
	"context"
	"strings"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// OpenScratch chooses the connection for the statement's temporary tables. It
// is outside the caller's transaction, as XA and read-only ones allow no such table.
func (c *Call) OpenScratch(ctx context.Context, server string) (err error) {
	if c.scratch, err = c.Session.conn(ctx, c.server(server), plan.Scratch); err != nil || c.scratch.writableAt == c.scratch.snapshot {
		return err
	}
	if err := c.scratch.do(ctx, sqlpool.ReadUncommitted); err != nil {
		return c.Session.noteError(c.scratch, err)
	}
	c.scratch.writableAt = c.scratch.snapshot
	return nil
}

// ExecScratch creates or fills a temporary table.
func (c *Call) ExecScratch(ctx context.Context, s plan.Statement) error {
	_, err := c.scratch.exec(ctx, s)
	return c.Session.noteError(c.scratch, err)
}

// ScratchColumns describes a temporary table.
func (c *Call) ScratchColumns(ctx context.Context, table string) ([]schema.Column, error) {
	columns, err := schema.ReadColumns(show(ctx, c.scratch), table)
	return columns, c.Session.noteError(c.scratch, err)
}

// DropScratch drops temporary tables, even after ctx has ended.
func (c *Call) DropScratch(ctx context.Context, tables []string) {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	if len(tables) > 0 && c.scratch.do(ctx, "DROP TEMPORARY TABLE IF EXISTS "+strings.Join(tables, ",")) != nil {
		_ = c.scratch.close() // which drops them too
	}
}
