package differential_test

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

// A step is one statement or GORM call, which is run on both databases.
type step struct {
	text   string
	run    func(db *gorm.DB, o *outcome) error
	writes bool
	// truncates names a table whose AUTO_INCREMENT the step resets.
	truncates *table
}

// GoString is how rapid shows a step.
func (s step) GoString() string { return s.text }

// An outcome is all that the caller of a step can see.
type outcome struct {
	lines []string
	// ids are those that models were given. The databases number rows
	// differently, so they are compared by the rows that they name.
	ids []reference
	// broken lists promises that the plugin makes and plain GORM does not keep.
	broken []string
	err    error
	// onVitess leaves out the types of columns and the names of computed ones, which vtgate makes up by itself.
	onVitess bool
}

type reference struct {
	table string
	id    int64
}

func (o *outcome) note(format string, args ...any) {
	o.lines = append(o.lines, fmt.Sprintf(format, args...))
}

func (o *outcome) holds(table string, id int64) { o.ids = append(o.ids, reference{table, id}) }

// promise checks that a model has its stored row's ID after an upsert.
func (o *outcome) promise(model, stored int64) {
	if model != stored {
		o.broken = append(o.broken, fmt.Sprintf("the model has the ID %d and its row %d", model, stored))
	}
}

// done notes how a GORM call ended.
func (o *outcome) done(result *gorm.DB) error {
	if result.Error == nil {
		o.note("RowsAffected %d", result.RowsAffected)
	}
	return result.Error
}

// An order says how much of a result SQL defines.
type order int

const (
	unordered order = iota
	ordered
	onlyCount // a LIMIT without an order
	rolledUp  // unordered, and even its stored columns are computed
)

func (o *outcome) noteRows(rows []string, order order) {
	if o.note("%d rows", len(rows)); order != ordered {
		slices.Sort(rows)
	}
	if order != onlyCount {
		o.lines = append(o.lines, rows...)
	}
}

// found notes the models that a call has read. Associations come in no defined order.
func found[T any](o *outcome, result *gorm.DB, models []T, order order) error {
	if err := o.done(result); err != nil {
		return err
	}
	return noteModels(o, models, order)
}

func noteModels[T any](o *outcome, models []T, order order) error {
	rows := make([]string, len(models))
	for i, model := range models {
		var tree any
		encoded, err := json.Marshal(model)
		if err = cmp.Or(err, json.Unmarshal(encoded, &tree)); err != nil {
			return err
		}
		rows[i] = canonical(tree)
	}
	o.noteRows(rows, order)
	return nil
}

func canonical(tree any) string {
	var parts []string
	switch node := tree.(type) {
	case []any:
		for _, element := range node {
			parts = append(parts, canonical(element))
		}
	case map[string]any:
		for name, element := range node {
			parts = append(parts, name+":"+canonical(element))
		}
	default:
		return fmt.Sprintf("%#v", node)
	}
	slices.Sort(parts)
	return "{" + strings.Join(parts, " ") + "}"
}

// Over a latin1 connection "ä" is stored as "Ã¤", whose first letter alone is no UTF-8.
var accents = strings.NewReplacer("ä", "a", "ë", "e", "\uFFFD", "a")

// read notes a result's columns, and its values with their Go types.
func (o *outcome) read(rows *sql.Rows, order order, folds bool) error {
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	values, targets := make([]any, len(columns)), make([]any, len(columns))
	for i, c := range columns {
		if !o.onVitess {
			o.note("column %q %s", c.Name(), typeOf(c, order == rolledUp))
		} else if isStored(c) {
			o.note("column %q", c.Name())
		}
		targets[i] = &values[i]
	}
	var lines []string
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		var line strings.Builder
		for i, value := range values {
			if truth, ok := value.(bool); ok && (order == rolledUp || !isStored(columns[i])) { // as typeOf explains
				value = map[bool]int64{true: 1}[truth]
			}
			if text, ok := value.([]byte); ok && folds {
				value = []byte(accents.Replace(strings.ToLower(strings.TrimRight(string(text), " "))))
			}
			line.WriteString(show(value) + " ")
		}
		lines = append(lines, line.String())
	}
	o.noteRows(lines, order)
	return rows.Err()
}

var widths = regexp.MustCompile(`^(?:UNSIGNED )?(?:TINY|SMALL|MEDIUM|BIG)?(INT)$|^(?:(?:VAR)?CHAR|ENUM|SET|(?:TINY|MEDIUM|LONG)?TEXT)$`)

// typeOf leaves out the width of a computed column: on one table too it depends
// on whether the server's plan has a temporary table. The driver tells a BOOLEAN by its width.
func typeOf(c *sql.ColumnType, computed bool) string {
	name, stored := c.DatabaseTypeName(), isStored(c)
	if name == "BOOLEAN" && (computed || !stored) {
		name = "TINYINT"
	}
	if found := widths.FindStringSubmatch(name); found != nil && (computed || !stored) {
		return cmp.Or(found[1], "text")
	}
	if name == "FLOAT" && (computed || !stored) {
		name = "DOUBLE"
	}
	_, scale, _ := c.DecimalSize()
	return fmt.Sprintf("%s scale %d", name, scale)
}

func isStored(c *sql.ColumnType) bool {
	return slices.ContainsFunc(tables, func(t *table) bool {
		return slices.ContainsFunc(t.columns, func(own column) bool { return own.name == c.Name() })
	})
}

func show(value any) string {
	switch v := value.(type) {
	case nil:
		return "NULL"
	case []byte:
		return fmt.Sprintf("%q", v)
	case float32: // typeOf has compared the widths
		return show(float64(v))
	case time.Time:
		return v.Format(time.RFC3339Nano)
	}
	return fmt.Sprintf("%T(%[1]v)", value)
}

func refused(err error) bool {
	return errors.Is(err, shard.ErrUnsupported) || errors.Is(err, shard.ErrKeyChange) || errors.Is(err, shard.ErrNoKey)
}

// errorKind leaves out a server's message, which names the database.
func errorKind(err error) string {
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return fmt.Sprintf("error %d (%s)", server.Number, server.SQLState)
	}
	return fmt.Sprint(err)
}

// violates reports whether err is about a unique or a foreign key.
func violates(err error) bool { return strings.HasSuffix(errorKind(err), "(23000)") }

// misencoded reports whether err is about text that the connection's character set cannot carry.
func misencoded(err error) bool { return strings.HasPrefix(errorKind(err), "error 1366 ") }

func (g *gen) sqlStep(marked string, run func(db *gorm.DB, o *outcome, sql string, args []any) error) step {
	sql, args := g.bound(marked)
	return step{text: fmt.Sprintf("%s ;; %#v", sql, args), run: func(db *gorm.DB, o *outcome) error { return run(db, o, sql, args) }}
}

func (g *gen) rows(marked string, order order) step {
	return g.sqlStep(marked, func(db *gorm.DB, o *outcome, sql string, args []any) error {
		rows, err := db.Raw(sql, args...).Rows()
		if err != nil {
			return err
		}
		return o.read(rows, order, g.folds)
	})
}

func (g *gen) exec(marked string) step {
	s := g.sqlStep(marked, func(db *gorm.DB, o *outcome, sql string, args []any) error { return o.done(db.Exec(sql, args...)) })
	s.writes = true
	return s
}
