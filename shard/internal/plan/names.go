package plan

import (
	"database/sql/driver"
	"fmt"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/shard/internal/fault"
)

// unknownColumn returns the server's error for a column to be written that the table lacks.
func unknownColumn(name string) error {
	return &mysql.MySQLError{Number: fault.UnknownColumn, SQLState: [5]byte([]byte("42S22")), Message: fmt.Sprintf("Unknown column '%s' in 'field list'", name)}
}

// NameCheck returns the statement on one shard of each table, if it has a name that could not be resolved and one
// server has such shards. Preparing it tells a misspelt name from a form that cannot be routed. It must not be run.
func (p *Plan) NameCheck(args []driver.NamedValue) *Statement {
	if !p.doubtful || len(p.sources) == 0 {
		return nil
	}
	for _, server := range p.sources[0].table.Layout.Servers() {
		r, err := p.newRenderer(args)
		if err != nil {
			return nil
		}
		r.describeOn = server
		if check := r.describe(r.unrouted); check != nil && r.err == nil {
			return check
		}
	}
	return nil
}

// unrouted writes the part of the statement that reads rows, as a query.
func (r *renderer) unrouted() {
	switch c := r.change; {
	case r.insert != nil:
		r.emit(r.insert.query)
	case c != nil:
		// MariaDB does not look at the ORDER BY of a write when it prepares one.
		r.emit(c.with)
		r.write(" SELECT 1")
		for _, set := range r.text.List(c.sets) {
			r.write(",")
			r.emit(span{From: r.text.FindWord(set, "=", ":=") + 1, To: set.To})
		}
		r.write(" FROM ")
		r.emit(c.block.from)
		where := conditions{renderer: r}
		where.andSpan(c.block.where)
		r.write(" ")
		r.emit(c.order)
	default:
		r.emit(r.all())
	}
}
