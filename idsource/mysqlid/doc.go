// Package mysqlid holds the ID sources that need only MySQL or MariaDB.
//
//   - [Counter] keeps a row per name in the table auto_id, and can share it with
//     other languages through a stored procedure. Start here.
//   - [LastInsertID] keeps a one-row table per name and takes IDs in one statement.
//   - [Ticket] takes IDs from an AUTO_INCREMENT table, on one server or several.
//
// Each call costs a commit, so put an idsource.Buffer in front for speed.
//
// A source dials like the *sql.DB it is given but opens up to four connections
// of its own. It commits outside the caller's transactions and never waits for
// the caller's pool. It creates its tables on first use, and again if they are
// dropped; an existing table is used as it is, or refused with the reason.
//
// An ID is handed out only after its commit, so a crash leaves a gap and never a
// repeat. If a stored counter goes missing, or falls below what this process has
// seen, the source repairs it: it goes on above the highest ID known to be in use.
package mysqlid
