package plan

import (
	"slices"
	"strings"
	"time"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

type span = sqltext.Span

// Env is what a plan depends on in the session that runs it.
type Env struct {
	Home        string // the database that holds the shards
	Current     string // the session's default database
	Charset     string // character_set_client
	Mode        sqltext.Mode
	FoldCase    bool // table names match in any letter case
	FullGroupBy bool // ONLY_FULL_GROUP_BY
	CutsResults bool // sql_select_limit is set
	SafeUpdates bool // sql_safe_updates
	Strict      bool // a value that does not fit its column is an error
	Vitess      bool // the server is vtgate, which routes the statements
	// TimeZone tells the session's zone from any other. DriverZone is the DSN's, or nil if that is not known.
	TimeZone   string
	DriverZone *time.Location
}

// Session returns what the carrying of values depends on.
func (e Env) Session() exact.Session { return exact.Session{MariaDB: e.Mode.MariaDB} }

// SameName compares table or database names as the server does.
func (e Env) SameName(a, b string) bool {
	return a == b || e.FoldCase && strings.EqualFold(a, b)
}

// AtHome reports whether a name with this qualifier is in the shards' database.
func (e Env) AtHome(database string) bool {
	if database == "" {
		database = e.Current
	}
	return e.SameName(database, e.Home)
}

// Tables tells the planner about the database.
type Tables interface {
	// Sharded reports whether a table of the home database is sharded.
	Sharded(name string) bool
	// Describe returns any table or view, sharded or not.
	Describe(database, name string) (*schema.Table, error)
	// Zone returns the offsets of the session's time zone.
	Zone() (layout.Zone, error)
}

// Kind says how a Plan is run.
type Kind uint8

// The kinds of Plan.
const (
	Plain    Kind = iota // names no sharded table; send it as it is
	Read                 // one statement that writes no sharded table; use Route
	Change               // UPDATE or DELETE; use Route
	Insert               // INSERT or REPLACE into a sharded table; use InsertRows
	Truncate             // use Route
)

// Plan is an analysed statement. It is safe for concurrent use.
type Plan struct {
	Kind Kind
	// Uses lists the tables whose columns the plan relies on.
	Uses []*schema.Table
	// Target is the sharded table that is written, if there is one.
	Target *schema.Table
	// Returning is true if a write gives rows.
	Returning bool
	// UsesClock is true if the statement reads the server's time.
	UsesClock bool
	// UsesLastID is true if it calls LAST_INSERT_ID, other than in an upsert's id = LAST_INSERT_ID(id).
	UsesLastID bool
	// SetsLastID is true if a value that it writes is given to LAST_INSERT_ID.
	SetsLastID bool
	// CallsStored is true if it calls a function that is not built in.
	CallsStored bool
	// CallsEarly is true if a derived table or a CTE may hold such a call. A server may make that even under LIMIT 0.
	CallsEarly bool
	// TimeLimit is what a query's MAX_EXECUTION_TIME hint allows, or 0.
	TimeLimit time.Duration

	env      Env
	clock    layout.Clock
	text     *sqltext.Text
	tail     span   // RETURNING ..
	subject  string // what a refusal names, if there is no Target
	edits    edits
	sources  []*source // the references to sharded tables
	enumUses []enumUse
	isQuery  bool
	nests    bool   // it has a subquery, a derived table or a CTE
	hint     string // the optimizer hints of a query's outermost SELECT, as a comment
	setVars  setVars
	// singleShard is set if a call carries state from row to row. It is the refusal to give if a table then spans shards.
	singleShard string
	hazard      hazard // on Vitess
	unknownName bool   // it has a name or a position that could not be resolved
	root        *block // the statement's own block; nil for a UNION
	change      *change
	insert      *insert
	locators    []locator
	keyed       *keyedText
	repeatable  bool    // see Undescribed
	orderHint   string  // for the root's branches
	paged       *column // see Page
	timeOrdered *source // see Leading
	byTimeID    *source // see Likely

	// The rest is for tables with shards on other servers than the main one.
	needsMain []bool // by token: a statement that holds it must run on the main server
	mainOnly  bool   // the whole statement must
	stream    *streamShape
	joinable  []*source // the sources that are tables, sharded or plain
	summaries []*block  // the subqueries whose results can be imported
	imports   imports
}

// Build analyses a statement.
func Build(sql string, env Env, tables Tables) (*Plan, error) {
	text, problem := sqltext.Scan(sql, env.Mode)
	var named []sqltext.TableRef
	for ref := range text.EachTable() {
		if env.AtHome(ref.Database) && tables.Sharded(ref.Name) {
			named = append(named, ref)
			if problem != nil {
				break // one is enough for the refusal, and the rest may be huge
			}
		}
	}
	if len(named) == 0 {
		return &Plan{}, nil
	}
	p := &Plan{env: env, text: text, subject: subjectOf(text, named[0])}
	if problem != nil {
		return nil, p.unsupported("%v", problem)
	}
	p.edits = make([]*edit, text.Len())
	a := newAnalyzer(p, tables)
	switch {
	case text.Contains(text.All(), ";"):
		a.errs.refuse("send the statements one at a time")
	case text.IsDML():
		a.dml(named)
	default:
		a.errs.add(planUtility(p, a.names, named[0]))
	}
	if a.errs.err != nil {
		return nil, a.errs.err
	}
	if len(p.sources) == 0 && p.Target == nil {
		return &Plan{}, nil
	}
	if err := p.learnClock(tables); err != nil {
		return nil, err
	}
	if env.Vitess {
		p.hazard = findHazard(p, a.blocks)
	} else {
		p.keyed = newKeyedText(p)
	}
	return p, nil
}

// learnClock asks for the session's zone only if a key depends on it. A hint may set another for the statement.
func (p *Plan) learnClock(tables Tables) (err error) {
	p.clock.Driver = p.env.DriverZone
	keyedByInstant := func(t *schema.Table) bool {
		return t.Layout != nil && t.Layout.ByTime() && t.Layout.Periods.Unit == layout.Instant
	}
	if slices.ContainsFunc(p.Uses, keyedByInstant) && !p.setVars.any() {
		p.clock.Session, err = tables.Zone()
	}
	return err
}

// IsQuery reports whether the statement is a SELECT.
func (p *Plan) IsQuery() bool { return p.isQuery }

// CountsAll reports whether it has SQL_CALC_FOUND_ROWS. It then ends on the caller's connection, wherever its rows are.
func (p *Plan) CountsAll() bool { return p.text.Mentions(p.text.All(), "SQL_CALC_FOUND_ROWS") }

// ReadsSnapshot is false for a write that looks only at the newest rows of its own table.
func (p *Plan) ReadsSnapshot() bool {
	return p.Kind == Read || p.Kind == Insert && len(p.sources) > 0 || len(p.sources) > 1
}

// WaitsForRows reports whether the statement locks the rows that it chooses, and waits for those that are locked.
func (p *Plan) WaitsForRows() bool {
	return p.Kind == Change || p.root != nil && !p.root.lock.Empty() && !p.text.Contains(p.root.lock, "SKIP", "NOWAIT")
}

// GuardsRange reports whether the statement locks rows only to aggregate them.
func (p *Plan) GuardsRange() bool { return p.isQuery && p.WaitsForRows() && p.root.aggregated }

// Updates reports whether the statement can change a stored row of a sharded table.
func (p *Plan) Updates() bool {
	return p.change != nil && !p.change.sets.Empty() || p.insert != nil && p.insert.conflict == Update
}

// Writes reports whether the statement writes rows of a sharded table. One with a join can write others than its Target.
func (p *Plan) Writes(l *layout.Layout) bool {
	return p.Target != nil && p.Target.Layout == l ||
		p.change != nil && slices.ContainsFunc(p.change.targets, func(s *source) bool { return s.sharded() && s.table.Layout == l })
}

// HomePrefix is what a table of the shards' database needs before its name on the main server.
func (p *Plan) HomePrefix() string {
	if p.env.AtHome("") {
		return ""
	}
	return sqltext.Quote(p.env.Home) + "."
}

// InHome names a shard for a statement whose own qualifier is not kept.
func (p *Plan) InHome(t *schema.Table, shard int) string {
	return qualifier(p.HomePrefix(), t, shard) + t.Physical(shard)
}

// MayImport reports whether a statement that has a Route can still turn out to need imports, at a later step.
func (p *Plan) MayImport() bool {
	return p.needsMain != nil && (len(p.joinable) > 1 || len(p.joinable) > 0 && (p.insert != nil || p.mainOnly || slices.Contains(p.needsMain, true)))
}

func (p *Plan) hasPlainSource() bool { return len(p.joinable) > len(p.sources) }
