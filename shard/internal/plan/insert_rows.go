package plan

import (
	"database/sql/driver"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// InsertRows holds the rows of an INSERT for one set of bound values.
type InsertRows struct {
	Rows     []Row
	Conflict Conflict
	// Route says which tables the statements written so far have touched.
	Route *Route

	renderer *renderer
	selected [][]driver.Value
}

// A Row is one row of an INSERT.
type Row struct {
	ID layout.Int
	// NeedsID is true if the caller gave none. Assign then completes the row.
	NeedsID bool
	// IDLacksSlot is true if the ID names no shard, so that any other could hold it.
	IDLacksSlot bool
	Shard       int

	slot int
}

// NeedsFreshColumns reports whether a stale list of columns would misplace values.
func (p *Plan) NeedsFreshColumns() bool { return p.insert != nil && p.insert.unlisted }

// InsertRows reads the keys and IDs of an INSERT. selected is what its Selection gave.
func (p *Plan) InsertRows(args []driver.NamedValue, selected [][]driver.Value, explain bool) (*InsertRows, error) {
	r, err := p.newRenderer(args)
	if err != nil {
		return nil, err
	}
	r.explaining, r.copying = explain, selected != nil
	in := p.insert
	b := &InsertRows{Conflict: in.conflict, Route: r.route, renderer: r, selected: selected, Rows: make([]Row, len(in.rows)+len(selected))}
	for i := range b.Rows {
		if err := b.read(i); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// cell returns the value at a position of row i; DEFAULT counts as NULL.
func (b *InsertRows) cell(i, at int, column string) (driver.Value, error) {
	r := b.renderer
	switch {
	case at >= r.insert.width:
		return nil, nil
	case b.selected != nil:
		if carried, ok := b.selected[i][at].(exact.Value); ok {
			return carried.Data, nil // a key was read in UTF-8
		}
		return b.selected[i][at], nil
	}
	written := r.insert.rows[i][at]
	if value, ok := r.operandAt(written); ok {
		return value.value(r.args), nil
	}
	if written.To == written.From+1 && r.text.Is(written.From, "DEFAULT") {
		return nil, nil
	}
	return nil, r.unsupported("%s is an expression, so the row's shard is unknown; bind its value", column)
}

func (b *InsertRows) read(i int) error {
	r, row := b.renderer, &b.Rows[i]
	in, l := r.insert, r.Target.Layout
	if b.selected == nil && len(in.rows[i]) != in.width {
		return wrongWidth(i + 1)
	}
	if !l.KeyedByID() {
		key, err := b.cell(i, in.keyAt, l.Key)
		if err != nil {
			return err
		}
		if row.slot, err = b.keySlot(key); err != nil {
			return err
		}
		row.Shard = l.Shard(row.slot)
		for _, newKey := range in.newKeys {
			if slot, err := b.keySlot(newKey.value(r.args)); err != nil || slot != row.slot {
				return r.moveRefusal(r.Target, l.Key, "in ON DUPLICATE KEY UPDATE")
			}
		}
	}
	if l.ID == "" {
		return nil
	}
	id, err := b.cell(i, in.idAt, l.ID)
	if err != nil {
		return err
	}
	return b.readID(row, id)
}

func wrongWidth(row int) error {
	return &mysql.MySQLError{Number: 1136, SQLState: [5]byte([]byte("21S01")), Message: fmt.Sprintf("Column count doesn't match value count at row %d", row)}
}

func (b *InsertRows) keySlot(key driver.Value) (int, error) {
	r := b.renderer
	l := r.Target.Layout
	slot, valid := l.KeySlot(key)
	switch {
	case key == nil:
		return 0, r.refusal(fault.ErrNoKey, "%s is NULL or missing, and it decides the row's shard; set it", l.Key)
	case !valid || !r.Target.Column(l.Key).Holds(key):
		return 0, r.refusal(fault.ErrNoKey, "%s cannot hold a row's value exactly, so the row has no shard; bind a value that fits the column", l.Key)
	case l.TextKey && b.selected == nil && !r.Target.Column(l.Key).TakesUnchanged(r.env.Charset, key):
		return 0, r.refusal(fault.ErrNoKey, "a row's %s would be changed between the connection's character set, %s, and the column's, "+
			"so the row has no shard; use utf8mb4 for both", l.Key, r.env.Charset)
	}
	return slot, nil
}

func (b *InsertRows) readID(row *Row, value driver.Value) error {
	r := b.renderer
	l := r.Target.Layout
	id, valid := layout.ParseInt(value)
	if row.NeedsID = value == nil || valid && id.Abs == 0; row.NeedsID {
		return nil
	}
	if !valid || !r.Target.Column(l.ID).Holds(value) {
		return r.refusal(fault.ErrNoKey, "%s cannot hold a row's ID exactly; bind an integer that fits the column, or leave it zero", l.ID)
	}
	slot, named := l.IDSlot(id)
	row.ID, row.IDLacksSlot = id, !named && l.Shards > 1
	switch {
	case l.KeyedByID():
		row.Shard = l.Shard(slot)
	case !named || slot == row.slot:
	case b.Conflict == Update || b.Conflict == Replace:
		return r.refusal(fault.ErrKeyChange, "a row's ID belongs with another %s, so the row would move to another shard; delete it and create it without an ID", l.Key)
	default:
		return r.unsupported("a row's ID does not carry the slot of its %s (ID mod %d must be that slot); leave it zero, or set Table.PlainIDs", l.Key, l.Slots)
	}
	return nil
}

// CheckStored refuses an upsert of row i that gave another stored row its key.
func (b *InsertRows) CheckStored(i int, stored layout.Int) error {
	r := b.renderer
	l := r.Target.Layout
	if slot, named := l.IDSlot(stored); r.insert.takesKey && named && slot != b.Rows[i].slot {
		return r.moveRefusal(r.Target, l.Key, "in ON DUPLICATE KEY UPDATE")
	}
	return nil
}

// ReportsID is true if the caller asks for the updated row's ID as the insert ID.
func (b *InsertRows) ReportsID() bool { return b.renderer.insert.reportsID }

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
	in, shard := r.insert, b.Rows[rows[0]].Shard
	r.written = r.Target.Physical(shard)
	statement := r.framed(func() {
		r.noteTable(r.Target, shard)
		if form == OnlyNew {
			r.write("INSERT", r.hintAfter(in.verb.From))
		} else {
			r.verb(in.verb)
		}
		r.write(" INTO ", qualifier(in.prefix, r.Target, shard), r.written, " (", in.columns, ") VALUES ")
		for n, i := range rows {
			if n > 0 {
				r.write(",")
			}
			b.writeRow(i)
		}
		if form != OnlyNew && !in.updates.Empty() {
			b.writeUpdates(form)
		}
		if !in.tail.Empty() {
			r.write(" ")
			if r.emit(in.tail); form == UpsertReturningID && !r.UsesLastID {
				r.write(",LAST_INSERT_ID()")
			}
		}
	})
	if b.selected != nil && r.env.Mode.MariaDB {
		statement.SQL = b.keepInstants(statement.SQL, rows)
	}
	return statement, r.err
}

func (b *InsertRows) writeRow(i int) {
	r := b.renderer
	in, separator := r.insert, "("
	for at := range max(in.width, in.idAt+1) {
		r.write(separator)
		switch separator = ","; {
		case at == in.idAt:
			r.bind(b.Rows[i].ID.Value())
		case b.selected != nil:
			r.bind(b.selected[i][at])
		default:
			r.emit(in.rows[i][at])
		}
	}
	r.write(")")
}

func (b *InsertRows) writeUpdates(form Form) {
	r := b.renderer
	in := r.insert
	if alias := r.text.Slice(in.alias); strings.HasSuffix(alias, ")") && in.idAt == in.width {
		r.write(" ", strings.TrimSuffix(alias, ")"), ",_gs_id)")
	} else {
		r.write(" ", alias)
	}
	r.write(" ")
	if r.emit(in.updates); form == UpsertReturningID {
		id := r.written + "." + sqltext.Quote(r.Target.Layout.ID)
		report := "LAST_INSERT_ID("
		if r.UsesLastID {
			report = "(" + ReturnedIDVariable + ":="
		}
		r.write(",", id, "=", id, "+0*(", report, "~", id, ")>0)")
	}
}

// Elsewhere writes a query for those of the rows' IDs that other shards of a server hold. Its SQL is empty if there are none.
func (b *InsertRows) Elsewhere(server string, rows []int, lock bool) (Statement, error) {
	r := b.renderer
	table := r.Target
	id := sqltext.Quote(table.Layout.ID)
	statement := r.statement(func() {
		r.runOn(server)
		separator := ""
		for shard := range table.Layout.Shards {
			listed := false
			for _, i := range rows {
				switch {
				case b.Rows[i].Shard == shard || table.Layout.Server(shard) != server:
					continue
				case listed:
					r.write(",")
				default:
					r.write(separator, "(SELECT ", id, " FROM ", r.InHome(table, shard), " WHERE ", id, " IN (")
				}
				r.bind(b.Rows[i].ID.Value())
				listed, separator = true, " UNION ALL "
			}
			if listed && lock {
				r.write(") LOCK IN SHARE MODE)")
			} else if listed {
				r.write("))")
			}
		}
	})
	return statement, r.err
}

// Holds writes a locking query that gives a row if row i's shard has its ID.
func (b *InsertRows) Holds(i int) Statement {
	r, row := b.renderer, b.Rows[i]
	return r.statement(func() {
		r.runOn(r.Target.Layout.Server(row.Shard))
		r.write("SELECT 1 FROM ", r.InHome(r.Target, row.Shard), " WHERE ", sqltext.Quote(r.Target.Layout.ID), " = ")
		r.bind(row.ID.Value())
		r.write(" LOCK IN SHARE MODE")
	})
}

// Duplicate returns the error for row i, whose own ID another shard holds.
func (b *InsertRows) Duplicate(i int) error {
	r := b.renderer
	if b.Conflict != Fail {
		return r.refusal(fault.ErrKeyChange, "a row with that ID is stored under another %s, in another shard; delete and create it instead", r.Target.Layout.Key)
	}
	index := r.Target.Name + ".PRIMARY"
	if r.env.Mode.MariaDB {
		index = "PRIMARY"
	}
	return &mysql.MySQLError{
		Number: fault.DuplicateKey, SQLState: [5]byte([]byte("23000")),
		Message: fmt.Sprintf("Duplicate entry '%s' for key '%s'", b.Rows[i].ID, index),
	}
}
