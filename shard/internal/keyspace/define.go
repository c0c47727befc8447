package keyspace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/vtgate"
)

// A definition is one statement of DDL on its way to the shards.
//
// The first shard gets it last. Questions about the schema go there, so a migration that was interrupted looks undone and is run again.
type definition struct {
	keyspace *Keyspace
	caller   vschema.DB // the connection that has the caller's settings
	ddl      *sqltext.DDL
	table    string
}

// Define runs DDL whose tables have no qualifiers on every shard, and keeps the VSchema and the lookups in step.
func (k *Keyspace) Define(ctx context.Context, caller vschema.DB, ddl *sqltext.DDL) error {
	d := definition{k, caller, ddl, ddl.Tables[0].Name}
	return k.Migrate(ctx, func(ctx context.Context) (err error) {
		switch {
		case ddl.Action == sqltext.Drop:
			err = d.drop(ctx)
		case ddl.Action == sqltext.Rename || ddl.RenamesTable() || ddl.Has("EXCHANGE", "PARTITION"):
			err = d.rename(ctx)
		default:
			err = d.change(ctx)
		}
		if err == nil {
			dropNote(ctx, k, d.table)
		}
		return noted(ctx, k, err)
	})
}

// run sends the statement to each shard that has not had it. If none has, all but the first get it at once.
func (d definition) run(ctx context.Context, hasHadIt func(shard context.Context) (bool, error)) error {
	shards, err := d.keyspace.Gate.Shards(ctx)
	if err != nil {
		return err
	}
	var aims []context.Context
	for _, shard := range shards[1:] {
		if done, err := hasHadIt(vtgate.AtShard(ctx, shard)); err != nil {
			return err
		} else if !done {
			aims = append(aims, vtgate.AtShard(ctx, shard))
		}
	}
	if len(aims) == len(shards)-1 && len(aims) > 1 {
		start, _, _ := strings.Cut(shards[1], "-")
		aims = []context.Context{vtgate.AtShards(ctx, start+"-")}
	}
	for _, aim := range append(aims, vtgate.AtFirstShard(ctx)) {
		if _, err := d.caller.ExecContext(aim, d.ddl.Text.SQL); err != nil {
			return err
		}
	}
	return nil
}

// lacks reports whether a shard has no table of a name.
func (d definition) lacks(shard context.Context, table string) (bool, error) {
	t, err := d.keyspace.describe(shard, table)
	return t == nil, err
}

func (d definition) drop(ctx context.Context) error {
	err := d.run(ctx, func(shard context.Context) (bool, error) {
		for _, ref := range d.ddl.Tables {
			if gone, err := d.lacks(shard, ref.Name); err != nil || !gone {
				return false, err
			}
		}
		return true, nil
	})
	for _, ref := range d.ddl.Tables {
		if err == nil && !d.keyspace.Gate.Keyspace.Unsharded {
			err = d.keyspace.forget(ctx, ref.Name)
		}
	}
	return err
}

// rename moves pinned tables, or their rows. It pins each name first, as afterwards the table would be out of reach for a moment.
func (d definition) rename(ctx context.Context) error {
	k, text := d.keyspace, d.ddl.Text
	names := lists.Map(d.ddl.Tables, func(ref sqltext.TableRef) string { return ref.Name })
	for i := d.ddl.Body.From; d.ddl.Action == sqltext.Alter && i < text.Len(); i = text.After(i) {
		if text.Is(i, "RENAME") && !text.Is(i+1, "COLUMN", "INDEX", "KEY") || text.Is(i, "WITH") && text.Is(i+1, "TABLE") {
			names = append(names, text.Value(text.Find(sqltext.Span{From: i + 1, To: text.Len()}, func(at int) bool { return !text.Is(at, "TO", "AS", "TABLE") })))
		}
	}
	var model *schema.Table
	for _, name := range names {
		stored, err := vschema.Read(ctx, k.Gate.DB(), name)
		if err != nil {
			return err
		} else if k.configured(name) != nil || len(stored) > 0 && !vschema.Pinned(stored) {
			return fault.New(fault.ErrUnsupported, "rename %s: running programs find its vindexes and its IDs by that name; "+
				"create the new table and copy the rows with INSERT .. SELECT", name)
		}
		t, err := k.describe(vtgate.AtFirstShard(ctx), name)
		if t != nil {
			model = t
		} else if err == nil && model != nil {
			renamed := *model
			renamed.Name = name
			err = k.reconcile(ctx, &renamed, nil)
		}
		if err != nil {
			return err
		}
	}
	err := d.run(ctx, func(shard context.Context) (bool, error) {
		gone, err := d.lacks(shard, names[0])
		return gone && model != nil, err
	})
	for _, name := range names {
		err = errors.Join(err, k.follow(ctx, name))
	}
	return unjoined(err)
}

// unjoined keeps a server's error as it is, for callers that test its type.
func unjoined(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok { // only the outermost matters
		return unjoined(joined.Unwrap()[0])
	}
	return err
}

// change runs a CREATE or an ALTER. What the VSchema can have of the outcome, it gets before any shard is changed.
func (d definition) change(ctx context.Context) error {
	k, first := d.keyspace, vtgate.AtFirstShard(ctx)
	before, err := k.describe(first, d.table)
	if err != nil {
		return err
	}
	if (before == nil) != (d.ddl.Action == sqltext.Create) { // the server says what is wrong, unless there is an IF NOT EXISTS
		_, err := d.caller.ExecContext(first, d.ddl.Text.SQL)
		return err
	}
	outcome, err := d.try(ctx)
	if err != nil {
		return err
	}
	if err := d.check(ctx, outcome.table); err != nil {
		return err
	}
	if err := d.rehearse(ctx, before, outcome.table); err != nil {
		return err
	}
	if err := k.reconcile(ctx, d.meanwhile(before, outcome.table), before); err != nil {
		return err
	}
	now, err := d.shapeOf(first, d.table)
	if err != nil {
		return err
	}
	failure := d.run(ctx, func(shard context.Context) (bool, error) {
		own, err := d.shapeOf(shard, d.table)
		return own.table != nil && (before == nil || own.equal(outcome) && !now.equal(outcome)), err
	})
	err = k.follow(ctx, d.table)
	// On one table, duplicates would have kept the index from being made. If a shard has refused more than that, a second run finishes it.
	if before != nil && (fault.Is(err, fault.DuplicateKey) || fault.Is(failure, fault.DuplicateKey) && slices.Equal(before.Columns, outcome.table.Columns)) {
		err = errors.Join(err, d.dropNewUniques(ctx, before, outcome.table), k.follow(ctx, d.table))
	}
	if before == nil || !slices.Equal(before.Columns, outcome.table.Columns) {
		noteChange(ctx, d.table)
	}
	return unjoined(errors.Join(failure, err))
}

// dropNewUniques takes the unique indexes that a change has added from the shards that have them.
func (d definition) dropNewUniques(ctx context.Context, before, after *schema.Table) error {
	const noSuchIndex = 1091
	shards, err := d.keyspace.Gate.Shards(ctx)
	for _, x := range after.Indexes {
		for i := 0; i < len(shards) && err == nil && !lookup.HasIndex(lookup.IndexesOf(before), x.Name); i++ {
			undo := fmt.Sprintf("ALTER TABLE %s DROP INDEX %s", sqltext.Quote(d.table), sqltext.Quote(x.Name))
			if _, err = d.caller.ExecContext(vtgate.AtShard(ctx, shards[i]), undo); fault.Is(err, noSuchIndex) {
				err = nil
			}
		}
	}
	return err
}

// meanwhile returns a table with the unique indexes that Vitess can keep both before a change and after it.
func (d definition) meanwhile(before, after *schema.Table) *schema.Table {
	if before == nil {
		return after
	}
	moves, both := d.ddl.Moves(), *before
	stays := func(x schema.Index) bool {
		return !slices.ContainsFunc(x.Parts, func(p schema.Part) bool {
			_, moved := moves[strings.ToLower(p.Column)]
			return moved
		})
	}
	both.Indexes = slices.DeleteFunc(slices.Clone(before.Indexes), func(x schema.Index) bool { return !stays(x) })
	for _, x := range after.Indexes {
		if stays(x) && !slices.ContainsFunc(x.Parts, func(p schema.Part) bool {
			old, changed := before.Column(p.Column), after.Column(p.Column)
			return old == nil || old.Type != changed.Type || old.Collation != changed.Collation
		}) {
			both.Indexes = append(both.Indexes, x)
		}
	}
	return &both
}
