package ddl

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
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

// query runs SQL on the Runner's own connection to the shard's server, whatever Conn is.
func (t Target) query(sql string, args ...any) ([][]driver.Value, error) {
	return t.runner.db.query(t.server)(sql, args...)
}

// Exec runs a statement that has logical names.
func (t Target) Exec(statement string) error {
	text, _ := t.Scan(statement) // the server reports a fault
	return t.exec(t.Rename(text))
}

// run gives the caller's own statement to the shard, and returns the count of rows that the server reports.
func (t Target) run(d *sqltext.DDL) (affected int64, err error) {
	conn, err := t.runner.db.own(t.server)
	if err != nil {
		return 0, err
	}
	result, err := conn.ExecContext(t.runner.ctx, t.Rename(d.Text))
	if err != nil {
		return 0, reworded(err, t.logicalText)
	}
	affected, _ = result.RowsAffected() // the driver knows it without asking
	if t.Layout != nil && len(d.Parents) > 0 {
		err = t.nameIndexes()
	}
	return affected, err
}

// fingerprint changes when the shard's definition does.
func (t Target) fingerprint() (string, error) {
	d, err := readDefinition(t.query, t.Layout.Name(t.Shard))
	return Fingerprint(d.renamed(Renames{NoCounter: true})), err
}

// dropPhysical drops a table on the same server, even if a foreign key refers to it.
func (t Target) dropPhysical(table string) error {
	exec := t.runner.config.Exec
	if err := exec(t, "SET @gormshard_checks = @@FOREIGN_KEY_CHECKS, FOREIGN_KEY_CHECKS = 0"); err != nil {
		return err
	}
	defer exec(t, "SET FOREIGN_KEY_CHECKS = @gormshard_checks") //nolint:errcheck // it fails only with the connection, which takes the setting along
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

// logical is the inverse of Physical, for the shards of any table.
func (t Target) logical(table string) string {
	for name, entry := range t.runner.entries {
		if entry.Layout != nil && slices.ContainsFunc(entry.Layout.Names(), func(shard string) bool { return t.runner.sameName(shard, table) }) {
			return name
		}
	}
	return table
}

// logicalText takes the shard's part out of the names in a server's message.
func (t Target) logicalText(message string) string {
	l := t.Layout
	if l == nil {
		return message
	}
	suffix := l.Suffix(t.Shard)
	return strings.NewReplacer(l.Name(t.Shard), l.Table, suffix+"'", "'", suffix+"`", "`").Replace(message)
}

// Scan reads a statement as the server will. The error is that of sqltext.Scan.
func (t Target) Scan(statement string) (*sqltext.Text, error) {
	return sqltext.Scan(statement, t.runner.config.Mode)
}

// Rename gives a statement the names that it needs here. Indexes keep theirs, so that hints work.
// CHECK and FOREIGN KEY constraints get the shard's suffix, as their names belong to the whole database.
func (t Target) Rename(text *sqltext.Text) string { return t.renames().Apply(text) }

func (t Target) renames() Renames {
	renames := Renames{Table: t.Physical}
	if t.Layout != nil {
		renames.NoAutoIncrement = true // the plugin gives the IDs
		renames.Constraint = func(name string) string { return t.Layout.Constraint(name, t.Shard) }
		renames.DroppedConstraint, renames.DroppedIndex = t.storedConstraint, t.storedIndex
	}
	return renames
}

// Translate is Rename for DDL that is about to run. An ALTER TABLE must first pass a trial, once for all the shards.
func (t Target) Translate(statement string) (string, error) {
	text, _ := t.Scan(statement) // the server reports a fault
	r, d := t.runner, text.DDL()
	if t.Layout != nil && d != nil && d.Action == sqltext.Create && len(t.Layout.Servers()) > 1 && !r.config.DryRun {
		alike, err := withMainCollation(r, t.Layout, d)
		if err != nil {
			return "", err
		}
		text = alike.Text
	}
	if t.Layout == nil || d == nil || !text.Is(0, "ALTER") || text.Params > 0 || r.config.DryRun || r.entries[t.Layout.Table].State != catalog.Ready {
		return t.Rename(text), nil
	}
	earlier := slices.DeleteFunc(slices.Clone(r.passed), func(other *sqltext.DDL) bool { return other.Tables[0].Name != d.Tables[0].Name })
	if !slices.ContainsFunc(earlier, func(other *sqltext.DDL) bool { return other.Text.SQL == statement }) {
		t.Layout = r.entries[t.Layout.Table].Layout // an earlier trial may have stopped the reads of a lookup
		err := r.announcing(t.Layout, func() error {
			_, err := trial{first: t, statement: d, earlier: earlier, uneven: true}.run()
			return err
		})
		if err != nil {
			return "", err
		}
		r.passed = append(r.passed, d)
	}
	return t.Rename(text), nil
}
