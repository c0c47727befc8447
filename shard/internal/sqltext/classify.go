package sqltext

import (
	"slices"
	"strings"
)

// Access is the most that a text may do to data. Each level includes those before it.
type Access uint8

// The levels of Access.
const (
	Read    Access = iota // it is proved to change no row
	Write                 // it may change rows, within its transaction
	Control               // it may also begin or end a transaction, as DDL does
)

// A Class is what the tokens of a text prove about it. What they leave open
// counts as possible: an unknown statement has Control, and may change any setting.
type Class struct {
	Access Access
	// Several is true if the text has more than one statement.
	Several bool
	// Savepoint is true if a statement sets, releases or rolls back to one.
	Savepoint bool
	// ChangesRows is true if a statement is an INSERT, REPLACE, UPDATE or DELETE.
	ChangesRows bool
	// Snapshot is true if it may read rows without locking them.
	Snapshot bool
	// UserVariables is true if it names one, and RowCount if it calls ROW_COUNT().
	UserVariables, RowCount bool
	// StoredFunction is true if it calls a function that is not built in.
	StoredFunction bool

	// Session is true if a statement may change the session's state.
	Session bool
	// Settings has the system variables that it may assign for the session, in lower case, and Role for SET ROLE.
	Settings []string
	// AnySetting is true if it may assign others, as a procedure can.
	AnySetting bool
	// NextTransaction is true if it sets a characteristic of the next transaction alone.
	NextTransaction bool
}

// Role stands for the active roles among a Class's Settings.
const Role = "role"

// Classify reads any number of statements, of any length, in constant memory.
// What is inside a /*! comment counts as run, and also as skipped.
func Classify(sql string, mode Mode) Class {
	c := classifier{window: newWindow(sql, mode)}
	for c.advance() {
		c.step()
	}
	if c.lex.err != nil { // the server may cut it otherwise
		c.unknown()
	}
	return c.Class
}

// Verb returns the first word of a text, in upper case. It is for labels and messages, and proves nothing.
func Verb(sql string) string {
	for lex := newLexer(sql, Mode{}); ; {
		switch next := lex.next(); {
		case next.kind == Word:
			return strings.ToUpper(sql[next.start:next.end])
		case next.kind != Symbol:
			return ""
		}
	}
}

// A form is the part of a statement that the classifier is in.
type form uint8

const (
	beforeVerb form = iota
	inQuery         // SELECT and its kin, or WITH before any verb
	inExplain
	inSet
	inSetStatement // MariaDB's SET STATEMENT, before FOR
	inBody         // nothing more in the statement can be a verb
	inProgram      // nor in the text: a semicolon may be part of a stored program
)

type classifier struct {
	*window
	Class
	form  form
	depth int  // of parentheses
	begun bool // a statement has had its verb
	ended bool // a statement has come to its semicolon
	// verbGate is the /*! comment that holds the statement's verb, until a token comes after it.
	verbGate uint16
	// namesCTEs is true between a statement's opening WITH and its SELECT.
	namesCTEs bool
	// namesTarget is true between INSERT or REPLACE and the table's columns or rows.
	namesTarget bool
}

func (c *classifier) step() {
	i := c.i
	symbol := c.symbol(i)
	switch {
	case c.form == inProgram:
		return
	case symbol == ';':
		c.form, c.depth, c.ended, c.verbGate = beforeVerb, 0, c.begun, 0
		return
	case symbol == '(':
		c.depth++
	case symbol == ')':
		c.depth--
	case c.Kind(i) == Variable:
		c.UserVariables = c.UserVariables || !strings.HasPrefix(c.Token(i), "@@")
	}
	c.Several = c.Several || c.ended
	if c.verbGate != 0 && c.verbGate != c.tokens[i].gate && c.form != beforeVerb {
		c.unknown() // a server that skips the comment finds another verb
	}
	switch c.form {
	case beforeVerb:
		if symbol != '(' {
			c.verb()
		}
		return
	case inQuery:
		c.query()
	case inExplain:
		if c.Is(i, "ANALYZE") { // which runs the statement
			c.form = inQuery
		}
	case inSet:
		if c.depth == 0 && symbol == ',' {
			c.assignment(i + 1)
		}
	case inSetStatement:
		if c.depth == 0 && c.Is(i, "FOR") {
			c.form = beforeVerb
		}
	}
	if c.IsName(i) {
		c.name()
	}
	c.namesTarget = c.namesTarget && symbol != '(' && !c.Is(i, "SET", "SELECT", "TABLE")
}

func (c *classifier) verb() {
	i := c.i
	var verb string
	if c.Kind(i) == Word {
		verb = strings.ToUpper(c.Token(i))
	}
	c.begun = true
	c.form, c.verbGate, c.namesCTEs = inBody, c.tokens[i].gate, verb == "WITH"
	switch verb {
	case "SELECT", "WITH", "TABLE", "VALUES", "SHOW", "DO":
		c.Snapshot, c.Session = true, c.Session || verb == "DO"
		if verb != "SHOW" {
			c.form = inQuery
		}
	case "EXPLAIN", "DESC", "DESCRIBE":
		c.form, c.Snapshot = inExplain, true
	case "INSERT", "REPLACE", "UPDATE", "DELETE":
		c.changesRows()
	case "SET":
		c.set()
	case "SAVEPOINT", "RELEASE":
		c.Savepoint = true
	case "ROLLBACK":
		if c.Is(i+1, "TO") || c.Is(i+1, "WORK") && c.Is(i+2, "TO") {
			c.Savepoint = true
		} else {
			c.controls()
		}
	case "COMMIT", "START", "XA", "LOCK", "UNLOCK", "USE", "DROP", "TRUNCATE", "RENAME", "PREPARE", "DEALLOCATE", "LOAD":
		c.controls()
	case "BEGIN", "CREATE", "ALTER":
		if c.controls(); c.Is(i+1, "NOT") { // BEGIN NOT ATOMIC
			c.unknown()
		} else if !c.Is(i+1, "TABLE", "INDEX", "UNIQUE", "TEMPORARY", "WORK", ";") && c.Kind(i+1) != None {
			c.form, c.AnySetting = inProgram, true
		}
	case "CALL", "EXECUTE":
		c.controls()
		c.AnySetting = true
	default:
		c.unknown()
	}
}

func (c *classifier) changesRows() {
	c.Access, c.ChangesRows, c.form = max(c.Access, Write), true, inBody
	c.namesTarget = c.Is(c.i, "INSERT", "REPLACE")
}

func (c *classifier) controls() {
	c.Access, c.Session, c.Snapshot = Control, true, true
}

// unknown gives up on the rest of the text.
func (c *classifier) unknown() {
	c.controls()
	c.form, c.AnySetting = inProgram, true
}

// query looks for the write that may follow a WITH. Its words are reserved, so none is a name.
func (c *classifier) query() {
	switch i := c.i; {
	case c.Kind(i) != Word:
	case c.Is(i, "DELETE"), c.Is(i, "UPDATE") && !c.Is(i-1, "FOR"), c.Is(i, "INSERT", "REPLACE") && !c.Is(i+1, "("):
		c.changesRows()
	case c.Is(i, "INTO") && c.Is(i+1, "OUTFILE", "DUMPFILE"):
		c.Access = max(c.Access, Write)
	}
}

// name notes what a word does in any statement.
func (c *classifier) name() {
	switch i := c.i; {
	case c.Is(i, "SELECT", "TABLE"):
		c.Snapshot, c.namesCTEs = true, c.namesCTEs && c.depth > 0
	case c.Is(i, "NEXT") && c.Is(i+1, "VALUE") && c.Is(i+2, "FOR"):
		c.Access = max(c.Access, Write)
	case c.symbol(i+1) != '(':
	case c.Is(i, "ROW_COUNT"):
		c.RowCount = true
	case c.Access < Control && c.callsStoredFunction():
		c.Access, c.StoredFunction, c.Snapshot = max(c.Access, Write), true, true
	}
}

// callsStoredFunction takes a name that stands before a parenthesis.
func (c *classifier) callsStoredFunction() bool {
	i := c.i
	namesColumns := c.namesTarget || c.Is(i-1, "AS", "WITH", "RECURSIVE", ")") || c.namesCTEs && c.depth == 0 && c.Is(i-1, ",")
	followsValue := c.Kind(i-1) == String || c.Kind(i-1) == Param // so it is a keyword, as COLUMNS is in JSON_TABLE
	return !namesColumns && !followsValue && c.MayBeStored(i)
}

func (c *classifier) set() {
	i := c.i
	c.Session, c.Snapshot = true, true
	switch {
	case c.Is(i+1, "STATEMENT") && !c.Is(i+2, "=", ":="):
		c.form = inSetStatement
	case c.Is(i+1, "PASSWORD", "DEFAULT"):
		c.controls()
	case c.Is(i+1, "ROLE"):
		c.sets(Role)
	case c.Is(i+1, "TRANSACTION"):
		c.NextTransaction = true
	case c.Is(i+2, "TRANSACTION"):
		if c.Is(i+1, "SESSION", "LOCAL") {
			c.sets(TransactionSettings...)
		}
	case c.Is(i+1, "RESOURCE"): // a group of the main server's threads
	default:
		c.form = inSet
		c.assignment(i + 1)
	}
}

// TransactionSettings are the isolation level and the access mode, under MySQL's names and MariaDB's.
var TransactionSettings = []string{"transaction_isolation", "transaction_read_only", "tx_isolation", "tx_read_only"}

// assignment reads the start of one of a SET's assignments.
func (c *classifier) assignment(i int) {
	if c.Is(i, "GLOBAL", "PERSIST", "PERSIST_ONLY") {
		return
	}
	if c.Is(i, "SESSION", "LOCAL") {
		i++
	}
	name := strings.ToLower(c.Value(i))
	variable, isVariable := strings.CutPrefix(name, "@@")
	scope, scoped, hasScope := strings.Cut(variable, ".")
	switch {
	case c.Is(i, "NAMES", "CHARACTER", "CHAR", "CHARSET"):
		c.sets("character_set_client", "character_set_connection", "character_set_results", "collation_connection")
	case c.IsName(i):
		c.sets(name)
	case !isVariable: // a user variable
	case c.symbol(i+1) == '.':
		c.sets(strings.ToLower(c.Value(i + 2)))
	case !hasScope && slices.Contains(TransactionSettings, variable):
		c.NextTransaction = true
	case !hasScope:
		c.sets(strings.Trim(variable, "`"))
	case scope != "session" && scope != "local":
	case scoped == "": // the name is quoted, or follows a space
		c.sets(strings.ToLower(c.Value(i + 1)))
	default:
		c.sets(scoped)
	}
}

// manySettings is more than any server has, so text that names more is not valid.
const manySettings = 1024

func (c *classifier) sets(names ...string) {
	for _, name := range names {
		switch {
		case slices.Contains(c.Settings, name):
		case len(c.Settings) == manySettings:
			c.unknown()
		default:
			c.Settings = append(c.Settings, name)
		}
		if name == "autocommit" { // switching it on commits
			c.controls()
		}
	}
}
