package plan

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// firstError keeps the first error of an analysis or a rendering. The work goes on harmlessly
// after it, so that the steps need not each return an error.
type firstError struct {
	plan *Plan
	err  error
}

func (e *firstError) add(err error) { e.err = cmp.Or(e.err, err) }

func (e *firstError) refuse(format string, args ...any) { e.add(e.plan.unsupported(format, args...)) }

// refusal returns an error that says which statement, on which table, failed.
func (p *Plan) refusal(kind error, format string, args ...any) error {
	verb := strings.ToLower(p.text.Token(p.text.Verb()))
	table := p.subject
	if p.Target != nil {
		table = p.Target.Name
	}
	return fault.New(kind, "%s %s: %s", cmp.Or(verb, "query"), table, fmt.Sprintf(format, args...))
}

func (p *Plan) unsupported(format string, args ...any) error {
	return p.refusal(fault.ErrUnsupported, format, args...)
}

// moveRefusal says where the statement gives a key or an ID a new value. Like every error, it does not show the value.
func (p *Plan) moveRefusal(t *schema.Table, column, where string) error {
	if strings.EqualFold(column, t.Layout.ID) {
		return p.refusal(fault.ErrKeyChange, "the new %s %s would change the row's ID, which decides where it is found; delete and create it instead", column, where)
	}
	return p.refusal(fault.ErrKeyChange, "the new %s %s would move the row to another shard; delete and create it instead", column, where)
}

func (p *Plan) setVarRefusal(steps string) error {
	return p.unsupported("a SET_VAR hint would not govern every step of %s; SET the variable for the session instead, in db.Connection", steps)
}

// subjectOf says what a refusal is about, given the first sharded table in a statement.
// A statement that creates or writes a plain table is about that one.
func subjectOf(text *sqltext.Text, sharded sqltext.TableRef) string {
	if !text.Is(0, "INSERT", "REPLACE", "UPDATE", "DELETE", "CREATE", "ALTER") {
		return sharded.Name
	}
	from := 0
	if text.Is(0, "DELETE") { // the names before FROM may be aliases
		from = text.FindWord(span{To: text.Len()}, "FROM")
	}
	for ref := range text.EachTable() {
		if ref.At >= sharded.At {
			break
		}
		if ref.At > from {
			return ref.Name + " (with " + sharded.Name + ")"
		}
	}
	return sharded.Name
}

func unknownColumn(name string) error {
	return fault.AsServer(fault.UnknownColumn, "42S22", "Unknown column '%s' in 'field list'", name)
}

func wrongWidth(row int) error {
	return fault.AsServer(1136, "21S01", "Column count doesn't match value count at row %d", row)
}

func (p *Plan) serversRefusal(first, second string) error {
	otherwise := "use Preload or two queries"
	if !p.text.Is(p.text.Verb(), "SELECT", "WITH") {
		otherwise = "read the values first, and bind them"
	}
	return p.unsupported("the statement needs tables or session state of servers %s and %s at once, and cannot do with copies of their rows; %s", first, second, otherwise)
}

func (p *Plan) checkArgs(args []driver.NamedValue) error {
	if len(args) != p.text.Params {
		return fmt.Errorf("sql: expected %d arguments, got %d", p.text.Params, len(args))
	}
	if slices.ContainsFunc(args, func(arg driver.NamedValue) bool { return arg.Name != "" }) {
		return p.unsupported("the driver has no named parameters; use ?")
	}
	return nil
}

func (p *Plan) checkSetVarsOfMerge() error {
	if p.setVars.unpassed == "" {
		return nil
	}
	return p.setVarRefusal("a query over several servers")
}
