package plan

import (
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Form is a way of writing an INSERT.
type Form uint8

// The forms.
const (
	// AsWritten keeps the caller's handling of conflicts.
	AsWritten Form = iota
	// OnlyNew fails on any clash, so it cannot overwrite.
	OnlyNew
	// UpsertReturningID is an upsert of one row that leaves the complement of the stored
	// row's ID in LAST_INSERT_ID if it clashed. RETURNING gains that as a column.
	// If the plan UsesLastID, ReturnedIDVariable takes the place of both.
	UpsertReturningID
)

// ReturnedIDVariable is the user variable that an UpsertReturningID can report in.
const ReturnedIDVariable = "@_gs_told"

// Statement writes the INSERT of some rows, which must share a shard.
func (b *InsertRows) Statement(rows []int, form Form) (Statement, error) {
	r := b.renderer
	in, shard := b.insert, b.Rows[rows[0]].Shard
	r.written = b.table.Physical(shard)
	statement := r.framed(func() {
		r.noteTable(b.table, shard)
		if form == OnlyNew {
			r.out.write("INSERT", hintAfter(r.text, in.verb.From))
		} else {
			r.verb(in.verb)
		}
		r.out.write(" INTO ", qualifier(in.prefix, b.table, shard), r.written, " (", in.columns, ") VALUES ")
		for n := range r.out.list(",", len(rows)) {
			b.writeRow(rows[n])
		}
		if form != OnlyNew && !in.updates.Empty() {
			b.writeUpdates(form)
		}
		if !in.tail.Empty() {
			r.out.write(" ")
			r.emit(in.tail)
			if form == UpsertReturningID && !b.plan.UsesLastID {
				r.out.write(",LAST_INSERT_ID()")
			}
		}
	})
	if b.selected != nil && b.plan.env.Mode.MariaDB {
		statement.SQL = b.keepInstants(statement.SQL, rows)
	}
	return statement, r.errs.err
}

func (b *InsertRows) writeRow(i int) {
	r, in := b.renderer, b.insert
	r.out.write("(")
	for at := range r.out.list(",", max(in.width, in.idAt+1)) {
		switch {
		case at == in.idAt:
			r.out.bind(b.Rows[i].ID.Value())
		case b.selected != nil:
			r.out.bind(b.selected[i][at])
		default:
			r.emit(in.rows[i][at])
		}
	}
	r.out.write(")")
}

func (b *InsertRows) writeUpdates(form Form) {
	r, in := b.renderer, b.insert
	if alias := r.text.Slice(in.alias); strings.HasSuffix(alias, ")") && in.idAt == in.width {
		r.out.write(" ", strings.TrimSuffix(alias, ")"), ",_gs_id)")
	} else {
		r.out.write(" ", alias)
	}
	r.out.write(" ")
	r.emit(in.updates)
	if form == UpsertReturningID {
		id := r.written + "." + sqltext.Quote(b.table.Layout.ID)
		report := "LAST_INSERT_ID("
		if b.plan.UsesLastID {
			report = "(" + ReturnedIDVariable + ":="
		}
		r.out.write(",", id, "=", id, "+0*(", report, "~", id, ")>0)")
	}
}

// keepInstants lets MariaDB store a selected TIMESTAMP of the hour that repeats, for which it has no text.
func (b *InsertRows) keepInstants(insert string, rows []int) string {
	later, local := false, false
	for _, i := range rows {
		for at, value := range b.selected[i] {
			carried, _ := value.(exact.Value)
			if value != nil && b.table.Column(b.insert.names[at]).IsTimestamp() {
				later, local = later || carried.Later(), local || carried.Type.Kind != exact.Timestamp
			}
		}
	}
	if !later {
		return insert
	}
	if local {
		b.renderer.errs.refuse("MariaDB cannot store a TIMESTAMP of the hour that repeats together with a local time; SET time_zone = '+00:00' first")
	}
	return exact.AtFixedOffset(insert)
}
