package ddl

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A shape is a physical table at one time.
type shape struct {
	table      *schema.Table
	definition TableDefinition
}

// linesBeyond returns the lines of the definition that another lacks.
func (s shape) linesBeyond(other shape) []string {
	theirs := other.definition.lines()
	return slices.DeleteFunc(s.definition.lines(), func(line string) bool { return slices.Contains(theirs, line) })
}

// An outcome is what a statement has done to an empty copy of a shard. The rules go
// by that rather than by the statement's clauses, which are many and differ from server to server.
type outcome struct {
	statement     *sqltext.DDL
	before, after shape
	// strict is true if a value that does not fit is an error. Otherwise the server replaces it.
	strict bool
}

// origin returns the column whose values a column has afterwards, or nil if that is new.
func (o outcome) origin(name string) *schema.Column {
	moves := o.statement.Moves()
	for from, to := range moves {
		if strings.EqualFold(to, name) && o.before.table.Column(from) != nil {
			return o.before.table.Column(from)
		}
	}
	if _, moved := moves[strings.ToLower(name)]; moved {
		return nil
	}
	return o.before.table.Column(name)
}

// converts reports whether the server may change or refuse a value of an older column.
func (o outcome) converts(c *schema.Column) bool {
	old := o.origin(c.Name)
	// The server prints some members of an ENUM as "?", so they can change unseen.
	hidden := c.Enumerated() && strings.Contains(c.Type, "?") && (sqltext.NewWatchlist(c.Name).Mentioned(o.statement.Text.SQL) || o.statement.Has("CONVERT"))
	return old != nil && (hidden || !holdsAll(c, old) || c.Expression != old.Expression || c.NotNull && !old.NotNull)
}

// intact reports whether every row still has its value in the column of that name.
func (o outcome) intact(name string) bool {
	c, old := o.after.table.Column(name), o.origin(name)
	if c == nil || old == nil || !strings.EqualFold(old.Name, name) {
		return false
	}
	// A generated column can use any stored column, and the generated ones before it.
	before := true
	for _, other := range o.after.table.Columns {
		before = before && other.Name != c.Name
		if c.Generated && (before || !other.Generated) && sqltext.NewWatchlist(other.Name).Mentioned(c.Expression) && !o.intact(other.Name) {
			return false
		}
	}
	// In strict mode NOT NULL refuses rows and changes none, except that a TIMESTAMP may get the time.
	nullable := *c
	nullable.NotNull = c.NotNull && (!o.strict || c.IsTimestamp())
	return !o.converts(&nullable)
}

func (o outcome) allIntact(columns []string) bool {
	return !slices.ContainsFunc(columns, func(name string) bool { return !o.intact(name) })
}

var (
	sizedType = regexp.MustCompile(`^(varchar|varbinary|decimal)\((\d+)(.*)$`)
	textKinds = []string{"tinytext", "text", "mediumtext", "longtext"}
)

// holdsAll is true if a column's type stays, or only makes room for more.
func holdsAll(next, old *schema.Column) bool {
	a, b := sizedType.FindStringSubmatch(old.Type), sizedType.FindStringSubmatch(next.Type)
	switch {
	case next.Collation != old.Collation:
		return false
	case next.Bits > 0 && old.Bits > 0:
		return next.Unsigned == old.Unsigned && next.Bits >= old.Bits || old.Unsigned && next.Bits > old.Bits
	case a != nil && b != nil:
		from, _ := strconv.Atoi(a[2])
		to, _ := strconv.Atoi(b[2])
		return a[1] == b[1] && a[3] == b[3] && from <= to
	case next.Is(textKinds...) && old.Is("varchar", "tinytext", "text", "mediumtext", "longtext"):
		return next.Bytes >= old.Bytes
	case old.Enumerated():
		return next.Type == old.Type || strings.HasPrefix(next.Type, strings.TrimSuffix(old.Type, ")")+",")
	}
	return next.Type == old.Type
}

var (
	// plainIndex is one that takes any rows. An expression in it may fail.
	plainIndex = regexp.MustCompile("^(FULLTEXT )?KEY " + quotedName + ` \((` + quotedName + `(\(\d+\))?( DESC)?,?)+\)`)
	// jsonColumn is how MariaDB prints a JSON column that starts as NULL.
	jsonColumn = regexp.MustCompile(`DEFAULT NULL (COMMENT '.*' )?CHECK \(json_valid\(` + quotedName + `\)\)$`)
	// computedDefault is one that is neither a constant nor the time.
	computedDefault = regexp.MustCompile(` DEFAULT (\(|[a-z_]+\(|` + "`)")
)

// dependsOnRows reports whether one shard could refuse the statement that another has accepted. A foreign key counts
// only if its columns change, as the shards themselves can otherwise be asked whether it holds.
func (o outcome) dependsOnRows() bool {
	if o.statement.Has("PARTITION", "BY") || o.statement.Has("REORGANIZE") || o.statement.Has("ROW_FORMAT") || o.statement.Has("KEY_BLOCK_SIZE") ||
		slices.ContainsFunc(o.after.table.Columns, func(c schema.Column) bool { return o.converts(&c) }) ||
		slices.ContainsFunc(o.newForeignKeys(), func(stored StoredKey) bool { return !o.allIntact(stored.Key.Columns) }) {
		return true
	}
	for _, line := range o.after.linesBeyond(o.before) {
		text, _ := sqltext.Scan(line, sqltext.Mode{}) // it has the tokens even so
		c := o.after.table.Column(text.Value(0))
		switch {
		case text.Kind(0) == sqltext.Quoted && c != nil:
			if text.Contains(text.All(), "CHECK") && !jsonColumn.MatchString(line) || o.origin(c.Name) == nil && !fillsSafely(c, line) {
				return true
			}
		case text.Is(0, "KEY", "FULLTEXT"):
			if !plainIndex.MatchString(line) {
				return true
			}
		case text.Is(0, "UNIQUE", "PRIMARY", "SPATIAL", "VECTOR", "PERIOD"), text.Is(0, "CONSTRAINT") && !text.Is(2, "FOREIGN"):
			return true
		}
	}
	// An index or a CHECK that reads as before may be on a column that has been replaced.
	return slices.ContainsFunc(o.after.table.Columns, func(c schema.Column) bool { return o.before.table.Column(c.Name) != nil && !o.intact(c.Name) })
}

// fillsSafely reports whether a new column has a value for every old row. A zero date or an empty geometry is none.
func fillsSafely(c *schema.Column, line string) bool {
	computed := computedDefault.MatchString(strings.ReplaceAll(line, "current_timestamp(", "'"))
	lacksValue := c.NotNull && !strings.Contains(line, " DEFAULT ") &&
		(c.Is("date", "datetime", "timestamp") || c.IsLong() && !strings.HasSuffix(c.Kind, "text") && !strings.HasSuffix(c.Kind, "blob"))
	return !c.Generated && !computed && !lacksValue
}

// onlyNewUniques returns the unique indexes that a statement adds, if it does nothing else. Dropping them undoes it.
func (o outcome) onlyNewUniques() (names []string) {
	if len(o.before.linesBeyond(o.after)) > 0 || len(o.statement.Moves()) > 0 {
		return nil
	}
	for _, line := range o.after.linesBeyond(o.before) {
		text, _ := sqltext.Scan(line, sqltext.Mode{}) // it has the tokens even so
		// An index that a foreign key comes to rely on cannot be dropped.
		servesKey := slices.ContainsFunc(o.after.definition.ForeignKeys(), func(s StoredKey) bool { return s.Key.Columns[0] == text.Value(4) })
		if !text.Is(0, "UNIQUE") || servesKey {
			return nil
		}
		names = append(names, text.Value(2))
	}
	return names
}

func (o outcome) newForeignKeys() []StoredKey {
	old := o.before.definition.ForeignKeys()
	return slices.DeleteFunc(o.after.definition.ForeignKeys(), func(key StoredKey) bool {
		same := func(other StoredKey) bool { return other.Clause() == key.Clause() }
		renamed := func(other StoredKey) bool { return other.Key.Name == key.Key.Name && len(o.statement.Parents) == 0 }
		return slices.ContainsFunc(old, same) || slices.ContainsFunc(old, renamed)
	})
}

// checkPlacement refuses a statement after which rows would not be found where they are.
func (o outcome) checkPlacement(l *layout.Layout) error {
	refuse := func(format string, args ...any) error {
		return fault.New(fault.ErrUnsupported, "table %s: "+format, append([]any{l.Table}, args...)...)
	}
	for from, to := range o.statement.Moves() {
		if l.Places(from) && to == "" {
			return refuse("cannot drop %s, by which its rows are placed and found", from)
		} else if l.Places(from) {
			return refuse("cannot rename %s, by which its rows are placed and found", from)
		}
	}
	problem := o.after.table.CheckPlacement(l)
	for _, c := range o.after.table.Columns {
		old := o.origin(c.Name)
		if old == nil || !l.Places(c.Name) {
			continue
		}
		switch changed := o.converts(&c); {
		case problem != nil && changed:
			return refuse("cannot make %s a %s, as rows are placed and found by it: %v", c.Name, strings.TrimSpace(c.Type+" "+c.Collation), problem)
		case (c.Generated || old.Generated) && !o.intact(c.Name):
			return refuse("cannot have %s computed anew, as rows are placed and found by it", c.Name)
		case !o.strict && !holdsAll(&c, old):
			return refuse("outside strict mode the server could cut the values of %s, by which rows are placed and found; add STRICT_TRANS_TABLES to sql_mode", c.Name)
		}
	}
	if problem != nil {
		return refuse("%v", problem)
	}
	for _, name := range o.before.table.Primary {
		if isID := strings.EqualFold(name, l.ID); l.Places(name) && !slices.ContainsFunc(o.after.table.Primary, l.Places) || isID && !o.after.isUniquePart(name) {
			return refuse("its primary key must keep %s, by which its rows are placed and found; drop the old key and add the new one in one statement", name)
		}
	}
	return nil
}

func (s shape) isUniquePart(column string) bool {
	return slices.ContainsFunc(lookup.IndexesOf(s.table), func(x lookup.Index) bool {
		return slices.ContainsFunc(x.Parts, func(p schema.Part) bool { return strings.EqualFold(p.Column, column) })
	})
}
