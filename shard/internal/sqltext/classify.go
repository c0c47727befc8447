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
	// Commits is true if the first statement is DDL, before which a server commits the transaction.
	Commits bool
	// Savepoint is true if a statement sets, releases or rolls back to one.
	Savepoint bool
	// ChangesRows is true if a statement is an INSERT, REPLACE, UPDATE or DELETE.
	ChangesRows bool
	// Snapshot is true if it may read rows without locking them.
	Snapshot bool
	// UserVariables is true if it names one. RowCount and FoundRows are true if it calls those functions.
	UserVariables, RowCount, FoundRows bool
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
	w := newWindow(sql, mode)
	c := classifier{text: &w.text}
	for w.advance() {
		c.step(w.i)
	}
	if w.lex.err != nil { // the server may cut it otherwise
		c.unknown()
	}
	return c.class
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

// A classifier reads one token at a time, and adds what it proves to the class.
type classifier struct {
	text  *Text // of a window
	class Class
	form  form
	depth int  // of parentheses
	begun bool // a statement has had its verb
	ended bool // a statement has come to its semicolon
	// verbConditional is the /*! comment that holds the statement's verb, until a token comes after it.
	verbConditional uint16
	// namesCTEs is true between a statement's opening WITH and its SELECT.
	namesCTEs bool
	// namesTarget is true between INSERT or REPLACE and the table's columns or rows.
	namesTarget bool
}

func (c *classifier) step(i int) {
	symbol := c.text.symbol(i)
	switch {
	case c.form == inProgram:
		return
	case symbol == ';':
		c.form, c.depth, c.ended, c.verbConditional = beforeVerb, 0, c.begun, 0
		return
	case symbol == '(':
		c.depth++
	case symbol == ')':
		c.depth--
	case c.text.Kind(i) == Variable:
		c.class.UserVariables = c.class.UserVariables || !strings.HasPrefix(c.text.Token(i), "@@")
	}
	c.class.Several = c.class.Several || c.ended
	if c.verbConditional != 0 && c.verbConditional != c.text.tokens[i].conditional && c.form != beforeVerb {
		c.unknown() // a server that skips the comment finds another verb
	}
	switch c.form {
	case beforeVerb:
		if symbol != '(' {
			c.verb(i)
		}
		return
	case inQuery:
		c.query(i)
	case inExplain:
		if c.text.Is(i, "ANALYZE") { // which runs the statement
			c.form = inQuery
		}
	case inSet:
		if c.depth == 0 && symbol == ',' {
			c.assignment(i + 1)
		}
	case inSetStatement:
		if c.depth == 0 && c.text.Is(i, "FOR") {
			c.form = beforeVerb
		}
	}
	if c.text.IsName(i) {
		c.name(i)
	}
	c.namesTarget = c.namesTarget && symbol != '(' && !c.text.Is(i, "SET", "SELECT", "TABLE")
}

func (c *classifier) verb(i int) {
	var verb string
	if c.text.Kind(i) == Word {
		verb = strings.ToUpper(c.text.Token(i))
	}
	if !c.begun && c.text.tokens[i].conditional == 0 {
		c.class.Commits = c.text.Is(i, "CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE") && !c.text.Is(i+1, "TEMPORARY", "PREPARE") && !c.text.Is(i+3, "TEMPORARY") ||
			c.text.Is(i, "ANALYZE", "OPTIMIZE") && c.text.Is(i+1, "TABLE")
	}
	c.begun = true
	c.form, c.verbConditional, c.namesCTEs = inBody, c.text.tokens[i].conditional, verb == "WITH"
	switch verb {
	case "SELECT", "WITH", "TABLE", "VALUES", "SHOW", "DO":
		c.class.Snapshot, c.class.Session = true, c.class.Session || verb == "DO"
		if verb != "SHOW" {
			c.form = inQuery
		}
	case "EXPLAIN", "DESC", "DESCRIBE":
		c.form, c.class.Snapshot = inExplain, true
	case "INSERT", "REPLACE", "UPDATE", "DELETE":
		c.changesRows(i)
	case "SET":
		c.set(i)
	case "SAVEPOINT", "RELEASE":
		c.class.Savepoint = true
	case "ROLLBACK":
		if c.text.Is(i+1, "TO") || c.text.Is(i+1, "WORK") && c.text.Is(i+2, "TO") {
			c.class.Savepoint = true
		} else {
			c.controls()
		}
	case "PREPARE", "DEALLOCATE":
		c.class.Session, c.class.Snapshot = true, true
	case "COMMIT", "START", "XA", "LOCK", "UNLOCK", "USE", "DROP", "TRUNCATE", "RENAME", "LOAD":
		c.controls()
	case "BEGIN", "CREATE", "ALTER":
		c.controls()
		if c.text.Is(i+1, "NOT") { // BEGIN NOT ATOMIC
			c.unknown()
		} else if !c.text.Is(i+1, "TABLE", "INDEX", "UNIQUE", "TEMPORARY", "WORK", ";") && c.text.Kind(i+1) != None {
			c.form, c.class.AnySetting = inProgram, true
		}
	case "CALL", "EXECUTE":
		c.controls()
		c.class.AnySetting = true
	default:
		c.unknown()
	}
}

func (c *classifier) changesRows(i int) {
	c.class.Access, c.class.ChangesRows, c.form = max(c.class.Access, Write), true, inBody
	c.namesTarget = c.text.Is(i, "INSERT", "REPLACE")
}

func (c *classifier) controls() {
	c.class.Access, c.class.Session, c.class.Snapshot = Control, true, true
}

// unknown gives up on the rest of the text.
func (c *classifier) unknown() {
	c.controls()
	c.form, c.class.AnySetting = inProgram, true
}

// query looks for the write that may follow a WITH. Its words are reserved, so none is a name.
func (c *classifier) query(i int) {
	switch {
	case c.text.Kind(i) != Word:
	case c.text.Is(i, "DELETE"), c.text.Is(i, "UPDATE") && !c.text.Is(i-1, "FOR"), c.text.Is(i, "INSERT", "REPLACE") && !c.text.Is(i+1, "("):
		c.changesRows(i)
	case c.text.Is(i, "INTO") && c.text.Is(i+1, "OUTFILE", "DUMPFILE"):
		c.class.Access = max(c.class.Access, Write)
	}
}

// name notes what a word does in any statement.
func (c *classifier) name(i int) {
	switch {
	case c.text.Is(i, "SELECT", "TABLE"):
		c.class.Snapshot, c.namesCTEs = true, c.namesCTEs && c.depth > 0
	case c.text.Is(i, "NEXT") && c.text.Is(i+1, "VALUE") && c.text.Is(i+2, "FOR"):
		c.class.Access = max(c.class.Access, Write)
	case c.text.symbol(i+1) != '(':
	case c.text.Is(i, "ROW_COUNT"):
		c.class.RowCount = true
	case c.text.Is(i, "FOUND_ROWS"):
		c.class.FoundRows = true
	case c.class.Access < Control && c.callsStoredFunction(i):
		c.class.Access, c.class.StoredFunction, c.class.Snapshot = max(c.class.Access, Write), true, true
	}
}

// callsStoredFunction takes a name that stands before a parenthesis.
func (c *classifier) callsStoredFunction(i int) bool {
	namesColumns := c.namesTarget || c.text.Is(i-1, "AS", "WITH", "RECURSIVE", ")") || c.namesCTEs && c.depth == 0 && c.text.Is(i-1, ",")
	followsValue := c.text.Kind(i-1) == String || c.text.Kind(i-1) == Param // so it is a keyword, as COLUMNS is in JSON_TABLE
	return !namesColumns && !followsValue && c.text.MayBeStored(i)
}

func (c *classifier) set(i int) {
	c.class.Session, c.class.Snapshot = true, true
	switch {
	case c.text.Is(i+1, "STATEMENT") && !c.text.Is(i+2, "=", ":="):
		c.form = inSetStatement
	case c.text.Is(i+1, "PASSWORD", "DEFAULT"):
		c.controls()
	case c.text.Is(i+1, "ROLE"):
		c.sets(Role)
	case c.text.Is(i+1, "TRANSACTION"):
		c.class.NextTransaction = true
	case c.text.Is(i+2, "TRANSACTION"):
		if c.text.Is(i+1, "SESSION", "LOCAL") {
			c.sets(TransactionSettings...)
		}
	case c.text.Is(i+1, "RESOURCE"): // a group of the main server's threads
	default:
		c.form = inSet
		c.assignment(i + 1)
	}
}

// TransactionSettings are the isolation level and the access mode, under MySQL's names and MariaDB's.
var TransactionSettings = []string{"transaction_isolation", "transaction_read_only", "tx_isolation", "tx_read_only"}

// assignment reads the start of one of a SET's assignments.
func (c *classifier) assignment(i int) {
	if c.text.Is(i, "GLOBAL", "PERSIST", "PERSIST_ONLY") {
		return
	}
	if c.text.Is(i, "SESSION", "LOCAL") {
		i++
	}
	name := strings.ToLower(c.text.Value(i))
	variable, isVariable := strings.CutPrefix(name, "@@")
	scope, scoped, hasScope := strings.Cut(variable, ".")
	switch {
	case c.text.Is(i, "NAMES", "CHARACTER", "CHAR", "CHARSET"):
		c.sets("character_set_client", "character_set_connection", "character_set_results", "collation_connection")
	case c.text.IsName(i):
		c.sets(name)
	case !isVariable: // a user variable
	case c.text.symbol(i+1) == '.':
		c.sets(strings.ToLower(c.text.Value(i + 2)))
	case !hasScope && slices.Contains(TransactionSettings, variable):
		c.class.NextTransaction = true
	case !hasScope:
		c.sets(strings.Trim(variable, "`"))
	case scope != "session" && scope != "local":
	case scoped == "": // the name is quoted, or follows a space
		c.sets(strings.ToLower(c.text.Value(i + 1)))
	default:
		c.sets(scoped)
	}
}

// manySettings is more than any server has, so text that names more is not valid.
const manySettings = 1024

func (c *classifier) sets(names ...string) {
	for _, name := range names {
		switch {
		case slices.Contains(c.class.Settings, name):
		case len(c.class.Settings) == manySettings:
			c.unknown()
		default:
			c.class.Settings = append(c.class.Settings, name)
		}
		if name == "autocommit" { // switching it on commits
			c.controls()
		}
	}
}
