package plan

import (
	"database/sql/driver"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/layout"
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
	Describe(database, name string) (*Table, error)
}

// Table describes a logical table.
type Table struct {
	Name    string
	Layout  *layout.Layout // nil for a table that is not sharded
	Columns []Column
	Primary []string
	// OtherUnique is true if a row can clash with another that has a different ID.
	OtherUnique bool
	// LocalUniques counts the unique indexes of a shard, apart from the primary key.
	LocalUniques int

	// Uniques are the layout's, apart from any whose column has just been dropped.
	Uniques []layout.Unique

	quoted []string // the physical names
	remote bool     // some shard is not on the main server
}

// NewTable returns a Table, which must not be changed afterwards.
func NewTable(t Table) *Table {
	if t.Layout != nil {
		for _, name := range t.Layout.Names() {
			t.quoted = append(t.quoted, sqltext.Quote(name))
		}
		t.remote = slices.ContainsFunc(t.Layout.Servers(), func(name string) bool { return name != layout.MainServer })
		t.Uniques = slices.DeleteFunc(slices.Clone(t.Layout.Uniques), func(u layout.Unique) bool {
			return slices.ContainsFunc(u.Columns, func(name string) bool { return t.Column(name) == nil })
		})
	}
	return &t
}

// Equal reports whether plans made for t hold for other.
func (t *Table) Equal(other *Table) bool {
	return t.Layout == other.Layout && t.OtherUnique == other.OtherUnique && t.LocalUniques == other.LocalUniques &&
		slices.Equal(t.Columns, other.Columns) && slices.Equal(t.Primary, other.Primary)
}

// Physical returns the quoted name of a shard.
func (t *Table) Physical(shard int) string { return t.quoted[shard] }

// Column returns the column of that name, or nil.
func (t *Table) Column(name string) *Column {
	for i := range t.Columns {
		if strings.EqualFold(t.Columns[i].Name, name) {
			return &t.Columns[i]
		}
	}
	return nil
}

// Types says how the values of some columns are carried.
func (t *Table) Types(env Env, columns []string) []exact.Type {
	types := make([]exact.Type, len(columns))
	for i, name := range columns {
		types[i] = t.Column(name).carried(env)
	}
	return types
}

// Column describes a column.
type Column struct {
	Name      string
	Type      string // as SHOW COLUMNS gives it
	Collation string
	// ShownIn names the character set of Type, if it lists members that may be beyond ASCII. Those that it lacks show as "?".
	ShownIn   string
	Invisible bool
	Bits      int // of an integer type, otherwise 0
	Unsigned  bool
	Length    int // of a CHAR, VARCHAR, BINARY or VARBINARY, otherwise 0

	NotNull    bool
	HasDefault bool // other than NULL
	Computed   bool // the server sets it: it is generated, or has ON UPDATE
}

func (c *Column) carried(env Env) exact.Type { return env.Session().Column(c.Type, c.Collation) }

// MaxInt returns the highest ID that an integer column can hold.
func (c *Column) MaxInt() int64 {
	if c.Unsigned && c.Bits < 64 {
		return 1<<c.Bits - 1
	}
	return math.MaxInt64 >> (64 - max(c.Bits, 1))
}

// holds reports whether the column stores value unchanged. Outside strict mode
// the server would cut it to fit, leaving the row in the wrong shard.
func (c *Column) holds(value driver.Value) bool {
	if c.Bits == 0 {
		text, _ := value.(string)
		if raw, ok := value.([]byte); ok {
			text = string(raw)
		}
		if c.Collation == "" {
			return len(text) <= c.Length
		}
		return utf8.ValidString(text) && utf8.RuneCountInString(strings.TrimRight(text, " ")) <= c.Length
	}
	number, _ := layout.ParseInt(value)
	if number.Negative {
		return !c.Unsigned && number.Abs <= uint64(c.MaxInt())+1
	}
	return number.Abs <= uint64(c.MaxInt()) || c.Unsigned && c.Bits == 64
}

// takesUnchanged reports whether a text column gets the characters that a value has in UTF-8, from
// which a key's slot is computed. The server reads the value in the connection's character set.
func (c *Column) takesUnchanged(env Env, value driver.Value) bool {
	text, _ := value.(string)
	if raw, ok := value.([]byte); ok {
		text = string(raw)
	}
	own, _, _ := strings.Cut(c.Collation, "_")
	if own == "" || own == "utf8mb4" && env.Charset == "binary" {
		return true
	}
	return !strings.ContainsFunc(text, func(character rune) bool {
		const highestIn3Bytes = 0xFFFF
		switch {
		case character < utf8.RuneSelf:
			return false
		case !strings.HasPrefix(env.Charset, "utf8"):
			return true
		case character > highestIn3Bytes:
			return env.Charset != "utf8mb4" || own != "utf8mb4" && own != "utf16" && own != "utf32"
		}
		_, inLatin1 := charmap.Windows1252.EncodeRune(character)
		return own == "ascii" || own == "latin1" && !inLatin1
	})
}

// enumerated reports whether the column is an ENUM or a SET.
func (c *Column) enumerated() bool {
	return c != nil && (strings.HasPrefix(c.Type, "enum(") || strings.HasPrefix(c.Type, "set("))
}

func (c *Column) isTimestamp() bool { return c != nil && strings.HasPrefix(c.Type, "timestamp") }
