package ddl

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

const (
	// trialTable starts the name of every scratch table. The migration lock keeps two migrations from sharing one.
	trialTable = "gormshard_trial"
	// absentParent, with a number, is what the foreign keys of a scratch table refer to. There is no such table.
	absentParent = "gormshard_absent_"
)

// unchecked lets a foreign key refer to a table that does not exist.
var unchecked = settings{"foreign_key_checks": "0"}

// standInsOf returns the layout of the scratch tables that stand in for the shards of l.
func standInsOf(l *layout.Layout) *layout.Layout {
	scratch := *l
	scratch.Table, scratch.Naming, scratch.Uniques = trialTable, "_gst%d", nil
	return &scratch
}

// A standIn is a scratch table that gets a statement in place of one shard, on the same server. Its foreign
// keys refer to no real table, or its rows would get in the way of writers, even long after a crash.
type standIn struct {
	of      Target
	layout  *layout.Layout
	checks  map[string]string // the names that CREATE TABLE .. LIKE has given to the shard's CHECKs
	parents []string          // the logical tables, by the numbers of their absentParent
}

func standInFor(shard Target) *standIn {
	return &standIn{of: shard, layout: standInsOf(shard.Layout), checks: map[string]string{}}
}

func (s *standIn) name() string { return s.layout.Name(s.of.Shard) }

func (s *standIn) exec(statement string) error {
	return unchecked.during(s.of.query, func() error {
		_, err := s.of.query(statement)
		return err
	})
}

// table returns what a logical name means in a statement for the standIn.
func (s *standIn) table(name string) string {
	if s.of.runner.sameName(name, s.of.Layout.Table) {
		return s.name()
	}
	if !slices.Contains(s.parents, name) {
		s.parents = append(s.parents, name)
	}
	return absentParent + strconv.Itoa(slices.Index(s.parents, name))
}

// logicalTable is the inverse of table.
func (s *standIn) logicalTable(name string) string {
	if number, err := strconv.Atoi(strings.TrimPrefix(name, absentParent)); err == nil && number < len(s.parents) {
		return s.parents[number]
	}
	return s.of.Layout.Table
}

// constraint takes the name that a constraint has in the shard.
func (s *standIn) constraint(stored string) string {
	return cmp.Or(s.checks[stored], s.layout.Constraint(stored, s.of.Shard))
}

// copyDefinition makes the standIn an empty copy of its shard. LIKE copies what SHOW CREATE TABLE
// would misprint, but it leaves the foreign keys out, and on MySQL it renames the CHECKs.
func (s *standIn) copyDefinition() error {
	shard := s.of.Layout.Name(s.of.Shard)
	if _, err := s.of.query("CREATE TABLE " + s.name() + " LIKE " + sqltext.Quote(shard)); err != nil {
		return s.inCallersTerms(err)
	}
	original, errOriginal := readDefinition(s.of.query, shard)
	copied, errCopied := readDefinition(s.of.query, s.name())
	if err := cmp.Or(errOriginal, errCopied); err != nil {
		return err
	}
	free := copied.checks()
	for _, check := range original.checks() {
		if at := slices.IndexFunc(free, func(c storedItem) bool { return c.body == check.body }); at >= 0 {
			s.checks[check.name] = free[at].name
			free = slices.Delete(free, at, at+1)
		}
	}
	keys := lists.Map(original.ForeignKeys(), func(stored StoredKey) string {
		stored.Key.Name, stored.Key.Parent = s.constraint(stored.Key.Name), s.table(s.of.logical(stored.Key.Parent))
		stored.Database = ""
		return "ADD " + stored.Clause()
	})
	if len(keys) == 0 {
		return nil
	}
	if err := s.exec("ALTER TABLE " + s.name() + " " + strings.Join(keys, ", ")); err != nil {
		return err
	}
	return s.restoreIndexNames(original)
}

// restoreIndexNames follows a foreign key that has given its own name to an index which the server had made for it.
func (s *standIn) restoreIndexNames(original TableDefinition) error {
	copied, err := readDefinition(s.of.query, s.name())
	if err != nil {
		return err
	}
	lost := slices.DeleteFunc(original.plainIndexes(), func(x storedItem) bool { return copied.hasIndex(x.name) })
	for _, x := range copied.plainIndexes() {
		at := slices.IndexFunc(lost, func(other storedItem) bool { return other.body == x.body })
		if at < 0 || original.hasIndex(x.name) {
			continue
		}
		if err := s.exec("ALTER TABLE " + s.name() + " RENAME INDEX " + sqltext.Quote(x.name) + " TO " + sqltext.Quote(lost[at].name)); err != nil {
			return err
		}
	}
	return nil
}

// copyRows takes no locks on the shard's rows, and accepts whatever a table may already hold.
func (s *standIn) copyRows() error {
	table, err := s.of.runner.db.describe(s.of.server, s.name())
	if err != nil {
		return err
	}
	stored := slices.DeleteFunc(table.Columns, func(c schema.Column) bool { return c.Generated })
	columns := strings.Join(lists.Map(stored, func(c schema.Column) string { return c.Quoted() }), ", ")
	if _, err := s.of.query(sqlpool.ReadCommitted); err != nil {
		return err
	}
	lenient := settings{"sql_mode": "'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'"}
	if s.of.runner.config.Mode.MariaDB {
		lenient["check_constraint_checks"] = "0"
	}
	return lenient.during(s.of.query, func() error {
		return s.exec("INSERT INTO " + s.name() + " (" + columns + ") SELECT " + columns + " FROM " + sqltext.Quote(s.of.Layout.Name(s.of.Shard)))
	})
}

// run gives the standIn a statement about the logical table. If numbering is true, AUTO_INCREMENT stays in it.
func (s *standIn) run(d *sqltext.DDL, numbering bool) error {
	renames := s.of.renames()
	defined, dropped := renames.Constraint, renames.DroppedConstraint
	renames.Table, renames.NoAutoIncrement = s.table, !numbering
	renames.Constraint = func(name string) string { return s.constraint(defined(name)) }
	renames.DroppedConstraint = func(name string) string {
		if stored := dropped(name); slices.Contains(s.of.definition().constraints(), stored) {
			return s.constraint(stored)
		}
		return name // of a unique index, or of nothing
	}
	return s.inCallersTerms(s.exec(renames.Apply(d.Text)))
}

func (s *standIn) shape() (shape, error) {
	table, errTable := s.of.runner.db.describe(s.of.server, s.name())
	definition, err := readDefinition(s.of.query, s.name())
	return shape{table, definition.renamed(Renames{NoCounter: true})}, cmp.Or(errTable, err)
}

// foreignKey returns one of the standIn's as the logical table would have it.
func (s *standIn) foreignKey(stored StoredKey) ForeignKey {
	key := stored.Key
	key.Name, key.Child, key.Parent = strings.Trim(s.logicalText("'"+key.Name+"'"), "'"), s.of.Layout.Table, s.logicalTable(key.Parent)
	key.Without = "leave it out"
	return key
}

var absentParents = regexp.MustCompile(absentParent + `\d+`)

func (s *standIn) logicalText(message string) string {
	for _, stored := range slices.Sorted(maps.Keys(s.checks)) {
		message = strings.ReplaceAll(message, "'"+s.checks[stored]+"'", "'"+stored+"'")
	}
	message = absentParents.ReplaceAllStringFunc(strings.ReplaceAll(message, s.name(), s.of.Layout.Table), s.logicalTable)
	return s.of.logicalText(strings.ReplaceAll(message, s.layout.Suffix(s.of.Shard), ""))
}

func (s *standIn) inCallersTerms(err error) error { return reworded(err, s.logicalText) }

// reworded returns a server's error with another message, and any other as it is.
func reworded(err error, reword func(string) string) error {
	server := fault.Server(err)
	if server == nil {
		return err
	}
	copied := *server
	copied.Message = reword(server.Message)
	return &copied
}

// withScratch runs body between two sweeps of the scratch tables, as an interrupted migration leaves its own behind.
func withScratch(r *Runner, l *layout.Layout, body func() error) error {
	// This commits a transaction of the caller's, as its statement would, so that a copy has that one's rows.
	if err := r.onMain().exec("DROP TABLE IF EXISTS " + trialTable); err != nil {
		return err
	}
	if err := sweepScratch(r, l); err != nil {
		return err
	}
	err := body()
	if errSweep := sweepScratch(r, l); errSweep != nil && r.ctx.Err() == nil {
		return errors.Join(err, errSweep)
	}
	return err
}

func sweepScratch(r *Runner, l *layout.Layout) error {
	for _, server := range slices.Compact(append([]string{layout.MainServer}, l.Servers()...)) {
		query := r.db.query(server)
		names, err := schema.ListNames(query)
		names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, trialTable) })
		if err == nil && len(names) > 0 {
			_, err = query("DROP TABLE IF EXISTS " + strings.Join(lists.Map(names, sqltext.Quote), ", "))
		}
		if err != nil {
			return fmt.Errorf("shard: table %s: drop the scratch tables on server %s: %w", l.Table, server, err)
		}
	}
	return nil
}
