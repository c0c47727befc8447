package router

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// harmlessVerbs start statements that never commit.
var harmlessVerbs = []string{"WITH", "DO", "EXPLAIN", "DESC", "DESCRIBE", "TABLE", "VALUES"}

var selectWord = sqltext.NewWatchlist("select")

// pass sends a statement to the main server as it is. One that names an unsplit
// table is watched: it is run here to the end, to be run again after a cut-over.
func (j *job) pass(watched bool) error {
	verb := verbOf(j.sql)
	if j.tx != nil && j.router.several && (verb == "SAVEPOINT" || verb == "ROLLBACK" || verb == "RELEASE") {
		return j.savepoint()
	}
	isWrite := verb == "INSERT" || verb == "REPLACE" || verb == "UPDATE" || verb == "DELETE"
	isRead := verb == "SELECT" || verb == "SHOW" || verb == "SET" || verb == "WITH" && j.wantsRows
	if verb == "SET" {
		if err := j.checkSet(); err != nil {
			return err
		}
	}
	if !isRead && !isWrite && j.tx.spansServers() && !slices.Contains(harmlessVerbs, verb) {
		return fault.New(fault.ErrUnsupported, "%s could commit the main server's part of a transaction that spans servers; run it before or after the transaction", cmp.Or(verb, "the statement"))
	}
	l, err := j.use(j.router.Cluster.Main(), !isRead, j.sql)
	if err != nil {
		return err
	}
	if j.tx != nil && verb != "SAVEPOINT" && (!isWrite || selectWord.Mentioned(j.sql)) {
		j.tx.noteSnapshot()
	}
	if err = j.send(l, watched); errors.Is(err, driver.ErrSkip) {
		return err
	}
	j.seen.Sent(l.server.Name, j.began, err)
	usual := isWrite || isRead && verb != "SET" || j.tx != nil && (verb == "SAVEPOINT" || verb == "RELEASE")
	if !usual || strings.Contains(j.sql, ";") { // DDL commits even if it fails
		j.noteUnusual()
	}
	if err != nil {
		return j.noteError(l, err)
	}
	if verb == "SET" {
		if err := j.noteSet(l); err != nil {
			return err
		}
	}
	if j.lastID != (lastID{}) && isWrite && (j.wantsRows || countsOf(j.result).insertID != 0) {
		j.lastID = lastID{}
	}
	if j.wantsRows && j.router.several {
		j.rows = j.watchRows(l, j.rows)
	}
	return nil
}

func (j *job) send(l *link, watched bool) (err error) {
	statement := plan.Statement{SQL: j.sql, Args: j.args}
	own := j.stmt != nil && j.stmt.link == l
	switch {
	case own && j.wantsRows:
		j.rows, err = j.stmt.physical.QueryContext(j.ctx, j.args)
	case own:
		j.result, err = j.stmt.physical.ExecContext(j.ctx, j.args)
	case (watched || j.stmt != nil) && j.wantsRows:
		j.rows, err = l.query(j.ctx, statement, j.stmt != nil)
		return err
	case watched || j.stmt != nil:
		j.result, err = l.exec(j.ctx, statement)
		return err
	case j.wantsRows:
		j.rows, err = l.QueryContext(j.ctx, j.sql, j.args)
	default:
		j.result, err = l.ExecContext(j.ctx, j.sql, j.args)
	}
	return l.failed(err)
}
