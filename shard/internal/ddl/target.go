package ddl

import (
	"strings"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Target is one shard of a table, or a plain table. Statements for it are written with
// logical names, and pass through Translate or Rename on their way to Conn.
type Target struct {
	Conn   Conn
	Layout *layout.Layout // nil for a plain table, which may still refer to a sharded one
	Shard  int
	runner *Runner
	server string
}

// exec runs a statement on physical tables.
func (t Target) exec(statement string) error {
	_, err := t.Conn.ExecContext(t.runner.ctx, statement)
	return err
}

// dropPhysical drops a table on the same server, even if a foreign key refers to it.
func (t Target) dropPhysical(table string) error {
	exec := t.runner.config.Exec
	if err := exec(t, "SET FOREIGN_KEY_CHECKS = 0"); err != nil {
		return err
	}
	defer exec(t, "SET FOREIGN_KEY_CHECKS = 1") //nolint:errcheck // it fails only with the connection, which takes the setting along
	return exec(t, "DROP TABLE IF EXISTS "+sqltext.Quote(table))
}

// needed returns the lookups that the table would need if its shards were like a physical table on the same server.
func (t Target) needed(table string) ([]Definition, error) {
	if !t.runner.keepsLookups(t.Layout) {
		return nil, nil
	}
	return t.runner.db.needed(t.server, table, t.Layout)
}

// Physical returns the table that a logical name means here: this shard, or the one that its foreign keys refer to.
func (t Target) Physical(table string) string {
	if l, _ := t.runner.Layout(table); l != nil { // a layout that cannot be used has stopped the migration before
		return l.Name(l.ParentShard(t.Shard))
	}
	return table
}

// Scan reads a statement as the server will. The error is that of sqltext.Scan.
func (t Target) Scan(statement string) (*sqltext.Text, error) {
	return sqltext.Scan(statement, t.runner.config.Mode)
}

// Rename gives a statement the names that it needs here. Indexes keep theirs, so that hints work.
// CHECK and FOREIGN KEY constraints get the shard's suffix, as their names belong to the whole database.
func (t Target) Rename(text *sqltext.Text) string {
	renames := Renames{Table: t.Physical}
	if t.Layout != nil {
		renames.NoAutoIncrement = true // the plugin gives the IDs
		renames.Constraint = func(name string) string { return t.Layout.Constraint(name, t.Shard) }
		renames.DroppedConstraint = t.storedConstraint
	}
	return renames.Apply(text)
}

// storedConstraint returns the name with the shard's suffix, if the shard has such a constraint.
func (t Target) storedConstraint(name string) string {
	stored := t.Layout.Constraint(name, t.Shard)
	if has, _ := schema.HasConstraint(sqlrows.Query(t.runner.ctx, t.Conn), t.Layout.Name(t.Shard), stored); has {
		return stored
	}
	return name // without an answer, the server refuses this one
}

// Translate is Rename for DDL that is about to run. It refuses an ALTER TABLE t MODIFY COLUMN c
// that would break the routing or a global unique index. It sees no later clause of that statement.
func (t Target) Translate(statement string) (string, error) {
	const column = 5             // the token of c
	text, _ := t.Scan(statement) // the server reports a fault
	if t.Layout == nil || !text.Is(0, "ALTER") || !text.Is(column-2, "MODIFY") || !text.IsName(column) {
		return t.Rename(text), nil
	}
	l, name, definition := t.Layout, text.Value(column), statement[text.End(column):]
	if l.Places(name) && !schema.CanBeKey(definition, l.TextKey && strings.EqualFold(name, l.Key)) {
		return "", fault.New(fault.ErrUnsupported, "table %s: cannot make %s a %s, as rows are placed and found by it; "+
			"an integer must stay one, and a string must compare byte by byte", l.Table, name, strings.TrimSpace(definition))
	}
	err := trial{target: t, column: name, definition: definition}.runOnce()
	return t.Rename(text), err
}
