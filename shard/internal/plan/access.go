package plan

// Access says what a Statement needs of the connection that runs it. The values combine with |.
// Zero is a plain read in the caller's session, inside its transaction if it has one.
type Access uint8

// The kinds of Access.
const (
	// Writes counts the statement's server among those that the transaction must commit on.
	Writes Access = 1 << iota
	// Dirty reads outside the caller's transaction and its snapshot, and sees rows that are not committed.
	Dirty
	// Scratch runs on the connection that holds the statement's temporary tables.
	Scratch
	// Exact asks for the binary protocol, as only that gives FLOAT values without rounding.
	Exact
)

// SessionState is what decides, besides its Route, how a statement must be run.
type SessionState struct {
	InTransaction bool
	// Updated is true if the transaction may have changed a stored row of a sharded table.
	Updated bool
	// Lost is true if a server has ended its part of the transaction.
	Lost bool
}
