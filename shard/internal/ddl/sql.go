package ddl

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// ErrPlain is Run's answer to a statement that it has no part in. The caller treats it as any other.
var ErrPlain = errors.New("the statement changes no shard")

// A Result is what a statement gives. Only one that maintains a table has rows.
type Result struct {
	Affected int64
	Columns  []string
	Rows     [][]driver.Value
}

// Run carries out the caller's own DDL, which has logical names and no qualifiers. The Runner must have no Caller.
func Run(r *Runner, d *sqltext.DDL) (Result, error) {
	table := d.Tables[0].Name
	switch d.Action {
	case sqltext.Create:
		return Result{}, create(r, d)
	case sqltext.Drop:
		return Result{}, dropAll(r, d)
	case sqltext.Maintain:
		return maintain(r, d)
	case sqltext.Rename:
		for _, ref := range d.Tables {
			if r.Entry(ref.Name).State != "" {
				return Result{}, RenameRefusal(ref.Name)
			}
		}
		return Result{}, ErrPlain
	}
	l, err := usableLayout(r, table)
	if err != nil {
		return Result{}, err
	} else if l == nil {
		return Result{}, runPlain(r, d)
	}
	a := &alteration{runner: r, table: l.Table}
	err = a.run(d)
	return Result{Affected: a.affected}, err
}

// usableLayout is WholeLayout for a table that must be in use, or plain.
func usableLayout(r *Runner, table string) (*layout.Layout, error) {
	switch r.Entry(table).State {
	case catalog.Creating:
		return nil, fmt.Errorf("shard: table %s: its shards are not all created; run its CREATE TABLE or AutoMigrate again", table)
	case catalog.Dropping:
		return nil, fmt.Errorf("shard: table %s: it is partly dropped; run DROP TABLE again", table)
	}
	return r.WholeLayout(table)
}

// runPlain is for a plain table. It can refer to a sharded one only if all the rows of that are in one table beside it.
func runPlain(r *Runner, d *sqltext.DDL) error {
	refers := false
	for _, parent := range d.Parents {
		l, err := r.Layout(parent.Name)
		if err != nil {
			return err
		}
		if l != nil && (l.Shards > 1 || l.Server(0) != layout.MainServer) {
			return fault.New(fault.ErrUnsupported, "%s %s: a foreign key cannot refer to all the shards of %s; leave it out, or shard this table by that column",
				strings.ToLower(sqltext.Verb(d.Text.SQL)), d.Tables[0].Name, parent.Name)
		}
		refers = refers || l != nil
	}
	if !refers {
		return ErrPlain
	}
	_, err := r.onMain().run(d)
	return err
}

// maintain gives ANALYZE, OPTIMIZE and their kin to each shard. What several shards say alike is one row.
func maintain(r *Runner, d *sqltext.DDL) (result Result, err error) {
	text := d.Text
	before, after := text.SQL[:text.Start(d.Tables[0].At)], text.SQL[text.End(d.Tables[len(d.Tables)-1].At):]
	for _, ref := range d.Tables {
		l, err := usableLayout(r, ref.Name)
		if err != nil {
			return result, err
		}
		var said [][]driver.Value
		err = r.EachShard(l, func(t Target) (err error) {
			var rows [][]driver.Value
			result.Columns, rows, err = sqlrows.All(r.ctx, t.Conn, before+sqltext.Quote(t.Physical(ref.Name))+after)
			for _, row := range rows {
				for i, value := range row {
					row[i] = []byte(t.logicalText(exact.Printed(value)))
				}
				if len(said) > 0 {
					row[0] = said[0][0] // another server's database may have another name
				}
				if !slices.ContainsFunc(said, func(other []driver.Value) bool { return fmt.Sprint(other) == fmt.Sprint(row) }) {
					said = append(said, row)
				}
			}
			return reworded(err, t.logicalText)
		})
		if err != nil {
			return result, err
		}
		result.Rows = append(result.Rows, withStatusLast(said)...)
	}
	return result, nil
}

// withStatusLast ends a table's rows with its status, as the server does. It is not OK if any shard has said otherwise.
func withStatusLast(rows [][]driver.Value) [][]driver.Value {
	const kind, message = 2, 3
	is := func(row []driver.Value, column int, word string) bool {
		return len(row) > column && strings.EqualFold(exact.Printed(row[column]), word)
	}
	failed := slices.ContainsFunc(rows, func(row []driver.Value) bool { return is(row, kind, "error") })
	var notes, statuses [][]driver.Value
	for _, row := range rows {
		switch {
		case !is(row, kind, "status"):
			notes = append(notes, row)
		case !failed || !is(row, message, "OK"):
			statuses = append(statuses, row)
		}
	}
	return append(notes, statuses...)
}
