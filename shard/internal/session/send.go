package session

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// The exported methods in this file and in atomic.go implement engine.Session, which documents them.

// maxParallel bounds the servers that one statement waits for at a time.
const maxParallel = 16

// Exec sends a statement that writes.
func (c *Call) Exec(ctx context.Context, s plan.Statement) (counts rowset.Counts, err error) {
	if !c.commitsAtOnce() {
		return c.exec(ctx, s)
	}
	err = c.undoably(ctx, false, func() (err error) {
		counts, err = c.exec(ctx, s)
		return err
	})
	return counts, err
}

func (c *Call) exec(ctx context.Context, s plan.Statement) (rowset.Counts, error) {
	conn, err := c.connFor(ctx, s, plan.Writes)
	if err != nil {
		return rowset.Counts{}, err
	}
	began := conn.telemetry.Now()
	var result driver.Result
	err = c.Session.tx.send(conn, func() (err error) {
		result, err = conn.exec(ctx, s)
		return err
	})
	c.Seen.Sent(conn.server.Name, began, err)
	if err != nil {
		return rowset.Counts{}, c.Session.noteError(conn, err)
	}
	counts := rowset.CountsOf(result)
	if c.plan.Kind == plan.Read && counts.InsertID != 0 { // an unsharded table has counted up, so the main server has the newest ID
		c.Session.lastID = lastID{}
	}
	return counts, nil
}

// Query starts a statement that gives rows.
func (c *Call) Query(ctx context.Context, s plan.Statement, access plan.Access) (driver.Rows, error) {
	if access&plan.Writes != 0 && c.commitsAtOnce() {
		var held rowset.Held
		err := c.undoably(ctx, false, func() (err error) {
			held, err = rowset.Hold(c.Query(ctx, s, access))
			return err
		})
		return held.Rows(), err
	}
	conn, err := c.connFor(ctx, s, access)
	if err != nil {
		return nil, err
	}
	return c.queryOn(ctx, conn, s, access)
}

func (c *Call) queryOn(ctx context.Context, conn *serverConn, s plan.Statement, access plan.Access) (driver.Rows, error) {
	// The caller's values may all have gone to the parts of a merge, but must still decide the protocol of its result.
	binary := access&plan.Exact != 0 || c.Prepared != nil || access&plan.Scratch != 0 && len(c.Args) > 0
	began := conn.telemetry.Now()
	var result driver.Rows
	err := c.Session.tx.send(conn, func() (err error) {
		result, err = conn.query(ctx, s, binary)
		return err
	})
	c.Seen.Sent(conn.server.Name, began, err)
	if err != nil {
		discard(result)
		return nil, c.Session.noteError(conn, err)
	}
	if access&plan.Scratch != 0 {
		conn.stock.answering.Add(1)
		result = rowset.OnClose(result, func() error {
			conn.stock.answering.Add(-1)
			return nil
		})
	}
	if c.Session.tx != nil || c.Session.factory.several {
		result = c.Session.watch(conn, result)
	}
	return result, nil
}

// QueryAll starts the parts of a query, which are on different servers, in parallel.
// Parts that lock go one after the other, as no server would see a deadlock between two.
func (c *Call) QueryAll(ctx context.Context, parts []plan.Statement, access plan.Access) (_ []driver.Rows, err error) {
	conns, results, errs := make([]*serverConn, len(parts)), make([]driver.Rows, len(parts)), make([]error, len(parts))
	for i, part := range parts {
		if conns[i], err = c.connFor(ctx, part, access); err != nil {
			return nil, err
		}
	}
	var group errgroup.Group
	group.SetLimit(maxParallel)
	if parts[0].Locks {
		group.SetLimit(1)
	}
	for i, part := range parts {
		group.Go(func() error {
			results[i], errs[i] = c.queryOn(ctx, conns[i], part, access)
			return errs[i]
		})
	}
	if group.Wait() == nil {
		return results, nil
	}
	for i, result := range results {
		if result != nil {
			errs[i] = result.Close()
		}
	}
	return nil, cmp.Or(errs...)
}

// MayWrite reports whether the caller's own text may write, and then counts the servers of parts as written.
func (c *Call) MayWrite(ctx context.Context, parts []plan.Statement) (bool, error) {
	s := c.Session
	if c.plan.IsQuery() && (s.tx == nil || !s.factory.several) { // there is no commit to coordinate
		return false, nil
	}
	class, err := s.classify(ctx, c.SQL)
	if err == nil {
		err = s.checkClass(class, c.SQL)
	}
	if err != nil {
		return false, err
	}
	c.class = class
	if class.Access == sqltext.Read {
		return false, nil
	}
	for _, server := range s.factory.config.Cluster.Servers {
		if slices.ContainsFunc(parts, func(part plan.Statement) bool { return c.server(part.Server) == server }) {
			if _, err := c.enlist(ctx, server, true, ""); err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

// Columns runs a query only to learn its columns.
func (c *Call) Columns(ctx context.Context, s plan.Statement) ([]rowset.Column, error) {
	conn, err := c.enlist(ctx, c.server(s.Server), false, "")
	if err != nil {
		return nil, err
	}
	result, err := conn.query(ctx, s, c.Prepared != nil)
	if err != nil {
		return nil, c.Session.noteError(conn, err)
	}
	return rowset.ColumnsOf(result), c.Session.noteError(conn, conn.failed(result.Close()))
}

// Check has a server prepare a statement, for its errors, without running it.
func (c *Call) Check(ctx context.Context, s plan.Statement) error {
	conn, err := c.Session.conn(ctx, c.server(s.Server), 0)
	if err != nil {
		return err
	}
	stmt, err := conn.prepareAnew(ctx, s.SQL)
	if err != nil {
		return c.Session.noteError(conn, err)
	}
	return stmt.Close()
}

// EndDirty gives back the connections of a dirty read. A process has few, so they must not wait with the statement for anything else.
func (c *Call) EndDirty(ctx context.Context) { c.Session.partFrom(ctx, c.Session.dirty) }

// OpenScratch chooses the connection for the statement's temporary tables. It
// is outside the caller's transaction, as XA and read-only ones allow no such table.
func (c *Call) OpenScratch(ctx context.Context, server string) (err error) {
	s := c.Session
	if c.scratch, err = s.conn(ctx, c.server(server), plan.Scratch); err == nil && c.scratch.writableAt != c.scratch.version {
		err = s.noteError(c.scratch, c.scratch.do(ctx, sqlpool.ReadUncommitted))
	}
	if err != nil {
		s.partFrom(ctx, s.scratch)
		return err
	}
	c.scratch.writableAt = c.scratch.version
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

// DropScratch drops temporary tables, even after ctx has ended, and gives their connection back.
func (c *Call) DropScratch(ctx context.Context, tables []string) {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	if len(tables) > 0 && c.scratch.do(ctx, "DROP TEMPORARY TABLE IF EXISTS "+strings.Join(tables, ",")) != nil {
		_ = c.scratch.close() // which drops them too
	}
	c.Session.partFrom(ctx, c.Session.scratch)
}
