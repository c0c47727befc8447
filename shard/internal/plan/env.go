package plan

import (
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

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
}
