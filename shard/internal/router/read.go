package router

import (
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

const syntaxError = 1064

// resolutionErrors are the server's complaints about a statement's text. After
// the same statement has passed on one shard, they are the rewrite's fault.
var resolutionErrors = []uint16{1052, 1054, 1055, 1056, 1060, syntaxError, 1111, 1116, 1137, 1140, 1191, 1221, 1235, 1247, 1267, 1271, 1463, 1473, 3065}

// read runs a statement that writes no sharded table.
func (j *job) read(route *plan.Route) (err error) {
	j.tx.noteSnapshot()
	step := route.Steps[0]
	var class sqltext.Class
	if !j.planned.IsQuery() || j.tx != nil && (j.router.several || route.SkipLocked != nil) { // other queries have no use for it
		if class, err = j.classify(); err != nil {
			return err
		}
		if err := j.admitClass(class); err != nil {
			return err
		}
		defer func() { j.noteClass(class, err != nil) }()
	}
	writes := class.Access > sqltext.Read
	described, err := j.describe(route)
	if err != nil {
		return err
	}
	if route.SkipLocked != nil && j.tx != nil && j.env.AtHome("") && !class.UserVariables {
		if step, err = j.lockUnlocked(route.SkipLocked); err != nil {
			return err
		}
	}
	if !j.planned.IsQuery() && !j.wantsRows {
		done, err := j.exec(step)
		if j.result = done; done.insertID != 0 {
			j.lastID = lastID{}
		}
		return err
	}
	if writes && (step.Stream != nil || step.Inputs != nil) {
		if err := j.enlistWriters(step.Flat()); err != nil {
			return err
		}
	}
	result, err := j.query(step, writes, j.binary())
	if err != nil {
		return j.blameRewrite(route, err)
	}
	if !j.wantsRows {
		j.result = counts{}
		return result.Close()
	}
	if j.rows = result; described != nil && len(described) == len(result.Columns()) {
		j.rows = &rows{Rows: result, columns: described}
	}
	return nil
}

// enlistWriters counts the servers of a query as written, as a stored function may write on each.
func (j *job) enlistWriters(parts []plan.Statement) error {
	for _, server := range j.router.Cluster.Servers {
		if slices.ContainsFunc(parts, func(part plan.Statement) bool { return j.router.Cluster.Server(part.Server) == server }) {
			if _, err := j.use(server, true, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

// binary reports whether the caller's statement would have used the binary protocol in any case.
func (j *job) binary() bool { return j.stmt != nil }

// describe returns the columns that one table would give, which a UNION blurs.
func (j *job) describe(route *plan.Route) ([]column, error) {
	if route.Describe == nil {
		return nil, nil
	}
	l, err := j.use(j.router.Cluster.Server(route.Describe.Server), false, "")
	if err != nil {
		return nil, err
	}
	result, err := l.query(j.ctx, *route.Describe, j.binary())
	if fault.Is(err, fault.SubqueryManyRows) { // one shard's rows prove nothing
		return nil, nil
	} else if err != nil {
		return nil, j.noteError(l, err)
	}
	columns := columnsOf(result)
	if err := result.Close(); err != nil && !fault.Is(err, fault.SubqueryManyRows) {
		return nil, j.noteError(l, l.failed(err))
	}
	expected := route.Columns == nil || slices.EqualFunc(route.Columns, columns, func(name string, c column) bool {
		return name == "" || name == c.name || strings.HasSuffix(c.name, "."+name)
	})
	if expected {
		return columns, nil
	}
	if j.schemaChanged(j.ctx, j.planned.schemas, 0) {
		return nil, errReplan
	}
	return nil, nil // the shards differ, as they do during a migration
}

func (j *job) blameRewrite(route *plan.Route, err error) error {
	if route.Describe == nil || !fault.Is(err, resolutionErrors...) {
		return err
	}
	if j.schemaChanged(j.ctx, j.planned.schemas, 0) {
		return errReplan
	}
	if fault.Is(err, syntaxError) { // its message quotes the statement, which may have bound values written into it
		err = errors.New("a syntax error")
	}
	return fault.New(fault.ErrUnsupported, "table %s: the server rejects this statement's form for several shards (%v); "+
		"narrow it to one key or write it more plainly, and check that the shards have the same columns", j.planned.tables[0].Wanted.Table, err)
}

// finish sets the outcome of a write.
func (j *job) finish(done driver.Result, returned *heldRows) {
	if j.wantsRows {
		j.rows = returned.rows()
	} else {
		j.result = done
	}
}
