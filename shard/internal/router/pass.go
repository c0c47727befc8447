package router

import (
	"database/sql/driver"
	"errors"

	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// pass sends a statement to the main server as it is. One that names an unsplit
// table is watched: it is run here to the end, to be run again after a cut-over.
func (j *job) pass(watched bool) error {
	class, err := j.classify()
	if err != nil {
		return err
	}
	if j.tx != nil && j.router.several && (class.Savepoint || class.Access == sqltext.Control && sqltext.Verb(j.sql) == "ROLLBACK") {
		return j.savepoint(class)
	}
	if err := j.admitClass(class); err != nil {
		return err
	}
	l, err := j.use(j.router.Cluster.Main(), class.Access > sqltext.Read, j.sql)
	if err != nil {
		return err
	}
	if class.Snapshot {
		j.tx.noteSnapshot()
	}
	if err = j.send(l, watched); errors.Is(err, driver.ErrSkip) {
		return err
	}
	j.seen.Sent(l.server.Name, j.began, err)
	if j.noteClass(class, err != nil); err != nil {
		return j.noteError(l, err)
	}
	if j.lastID != (lastID{}) && class.ChangesRows && (j.wantsRows || countsOf(j.result).insertID != 0) {
		j.lastID = lastID{}
	}
	if j.wantsRows && j.router.several {
		j.rows = j.watchRows(l, j.rows)
	}
	return nil
}

func (j *job) send(l *link, watched bool) (err error) {
	l.heartbeat.begin(l)
	defer l.heartbeat.end(l)
	statement := plan.Statement{SQL: j.sql, Args: j.args}
	own := j.stmt != nil && j.stmt.link == l
	switch {
	case own && j.wantsRows:
		j.rows, err = l.untilClosed(j.stmt.physical.QueryContext(j.ctx, j.args))
	case own:
		j.result, err = j.stmt.physical.ExecContext(j.ctx, j.args)
		err = l.failed(err)
	case (watched || j.stmt != nil) && j.wantsRows:
		j.rows, err = l.query(j.ctx, statement, j.stmt != nil)
	case watched || j.stmt != nil:
		j.result, err = l.exec(j.ctx, statement)
	case j.wantsRows:
		j.rows, err = l.untilClosed(l.QueryContext(j.ctx, j.sql, j.args))
	default:
		j.result, err = l.ExecContext(j.ctx, j.sql, j.args)
		err = l.failed(err)
	}
	return err
}
