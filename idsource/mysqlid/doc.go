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
// dropped; a table that exists carries on, or is refused with the reason.
package mysqlid
