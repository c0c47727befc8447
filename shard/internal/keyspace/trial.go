package keyspace

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/vtgate"
)

// trialTable is a table in the first shard on which a statement is tried, so that it is judged by what it does.
const trialTable = "gormshard_trial"

const dropTrial = "DROP TABLE IF EXISTS " + trialTable

// A shape is the columns and all the indexes of a table. Its table is nil if there is none.
type shape struct {
	table   *schema.Table
	indexes []schema.Index
}

func (d definition) shapeOf(shard context.Context, table string) (s shape, err error) {
	k := d.keyspace
	if s.table, err = k.describe(shard, table); s.table != nil {
		s.indexes, err = schema.ReadIndexes(sqlrows.Query(shard, k.Gate.DB()), sqltext.Quote(table))
	}
	slices.SortFunc(s.indexes, func(a, b schema.Index) int { return strings.Compare(a.Name, b.Name) })
	return s, err
}

func (s shape) equal(other shape) bool {
	return slices.Equal(s.table.Columns, other.table.Columns) && reflect.DeepEqual(s.indexes, other.indexes)
}

// try returns the table as the statement would leave it.
func (d definition) try(ctx context.Context) (shape, error) {
	ctx = vtgate.AtFirstShard(ctx)
	steps := []string{dropTrial}
	if d.ddl.Action == sqltext.Alter {
		steps = append(steps, "CREATE TABLE "+trialTable+" LIKE "+sqltext.Quote(d.table))
	} else if d.ddl.Text.Mentions(d.ddl.Body, "SELECT") {
		return shape{}, fault.New(fault.ErrUnsupported, "table %s: each shard would fill it by itself; create it with its own columns, then copy the rows with INSERT .. SELECT", d.table)
	}
	current, err := d.keyspace.describe(ctx, d.table)
	if err != nil {
		return shape{}, err
	}
	defer d.caller.ExecContext(context.WithoutCancel(ctx), dropTrial) //nolint:errcheck // the next trial drops it too
	for _, statement := range append(steps, d.onTrialTable(current)) {
		if _, err := d.caller.ExecContext(ctx, statement); fault.Server(err) != nil {
			server := *fault.Server(err)
			server.Message = strings.ReplaceAll(server.Message, trialTable, d.table)
			return shape{}, &server
		} else if err != nil {
			return shape{}, err
		}
	}
	outcome, err := d.shapeOf(ctx, trialTable)
	if err == nil {
		outcome.table.Name = d.table
	}
	return outcome, err
}

// clauses returns the definitions of a CREATE TABLE or the clauses of an ALTER TABLE, and the tokens that hold them all.
func (d definition) clauses() ([]sqltext.Span, sqltext.Span) {
	text, list := d.ddl.Text, d.ddl.Body
	if d.ddl.Action == sqltext.Create && text.Is(list.From, "(") {
		list = text.Inside(list.From)
	}
	return text.List(list), list
}

// onTrialTable returns the statement for the trial table, without its foreign keys and checks. That table has none to drop,
// and their names must be unique in the database.
func (d definition) onTrialTable(current *schema.Table) string {
	text := d.ddl.Text
	clauses, list := d.clauses()
	name := d.ddl.Tables[0].At
	head := text.SQL[:text.Start(name)] + trialTable
	if list.Empty() {
		return head
	}
	kept := slices.DeleteFunc(clauses, func(s sqltext.Span) bool {
		at := s.From
		if text.Is(at, "ADD", "DROP", "ALTER") {
			at++
		}
		if text.Is(at, "CONSTRAINT") && !text.Is(s.From, "ADD") && at > s.From {
			return !slices.ContainsFunc(current.Indexes, func(x schema.Index) bool { return strings.EqualFold(x.Name, text.Value(at+1)) })
		}
		return text.Is(at, "FOREIGN", "CHECK") || text.Is(at, "CONSTRAINT") && (text.Is(at+1, "FOREIGN", "CHECK") || text.Is(at+2, "FOREIGN", "CHECK"))
	})
	if len(kept) == 0 {
		return "DO 0"
	}
	return head + text.SQL[text.End(name):text.Start(list.From)] + strings.Join(lists.Map(kept, text.Slice), ", ") + text.SQL[text.End(list.To-1):]
}

// check refuses an outcome whose rows Vitess could not place, keep unique, or join by a foreign key.
func (d definition) check(ctx context.Context, outcome *schema.Table) error {
	k, config := d.keyspace, d.keyspace.configured(d.table)
	if k.Gate.Keyspace.Unsharded {
		return nil
	}
	stored, err := vschema.Read(ctx, k.Gate.DB(), d.table)
	if err != nil {
		return err
	}
	for column := range d.ddl.Moves() {
		if config != nil && len(stored) > 0 && !vschema.Pinned(stored) && config.Wanted.Places(column) {
			return fault.New(fault.ErrUnsupported, "table %s: %s decides where its rows are found, so it cannot be dropped or renamed", d.table, column)
		}
	}
	var current *schema.Table
	if d.ddl.Action == sqltext.Alter {
		current = outcome
	}
	if _, err := survey(ctx, k, outcome, current); err != nil {
		return err
	}
	for _, key := range ForeignKeys(d.ddl.Text) {
		parent := outcome
		if key.Parent != d.table {
			if parent, err = k.describe(vtgate.AtFirstShard(ctx), key.Parent); err != nil {
				return err
			}
		}
		if parent == nil { // the server says so, unless foreign_key_checks is off; then only the configuration can tell
			parent = &schema.Table{Name: key.Parent}
		}
		ofParent, err := vschema.Read(ctx, k.Gate.DB(), key.Parent)
		if err != nil {
			return err
		}
		// A table's IDs follow its key only if it has been given the lookup that says so.
		follows := len(ofParent) == 0 || slices.ContainsFunc(ofParent, func(v vschema.Vindex) bool { return slotsInName.MatchString(v.Name) && !isApart(v) })
		if err := key.Check(Side{outcome, config}, Side{parent, k.configured(key.Parent)}, follows); err != nil {
			return err
		}
	}
	return nil
}
