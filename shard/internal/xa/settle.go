package xa

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
)

// Table holds the decisions that a server has made.
const Table = "gormshard_decisions"

// CreateTable makes the Table.
const CreateTable = "CREATE TABLE IF NOT EXISTS " + Table + ` (
	xid       CHAR(26) CHARACTER SET ascii COLLATE ascii_bin NOT NULL PRIMARY KEY,
	committed BOOL NOT NULL
) ENGINE=InnoDB`

// Decide inserts a decision; its values are the transaction and whether it commits.
const Decide = "INSERT INTO " + Table + " (xid, committed) VALUES (?, ?)"

const (
	unknownXID = 1397 // settled already or, on MariaDB, still held by its owner
	rolledBack = 1402 // MariaDB's answer for a branch that changed nothing
	pruneBatch = 1000
)

// Prepared lists the prepared branches of one server. Nobody else's are among them.
func Prepared(ctx context.Context, db *sql.DB, server Tag) ([]XID, error) {
	rows, err := db.QueryContext(ctx, "XA RECOVER")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var found []XID
	for rows.Next() {
		var format, length int64
		var data string
		if err := rows.Scan(&format, &length, &length, &data); err != nil {
			return nil, err
		}
		if xid, ours := parse(format, data); ours && xid.Branch == server {
			found = append(found, xid)
		}
	}
	return found, rows.Err()
}

// Outcome reports whether a transaction has committed. If not, it never will.
func Outcome(ctx context.Context, decider *sql.DB, transaction string) (committed bool, err error) {
	if _, err = decider.ExecContext(ctx, Decide, transaction, false); fault.Is(err, fault.DuplicateKey) {
		err = decider.QueryRowContext(ctx, "SELECT committed FROM "+Table+" WHERE xid = ? LOCK IN SHARE MODE", transaction).Scan(&committed)
	}
	return committed, err
}

// Finish commits or rolls back a prepared branch, and reports whether it is gone.
func Finish(ctx context.Context, db *sql.DB, xid XID, commit bool) (gone bool, err error) {
	verb := "XA ROLLBACK "
	if commit {
		verb = "XA COMMIT "
	}
	if _, err = db.ExecContext(ctx, verb+xid.String()); !fault.Is(err, unknownXID, rolledBack) {
		return err == nil, err
	}
	prepared, err := Prepared(ctx, db, xid.Branch)
	return err == nil && !slices.Contains(prepared, xid), err
}

// Decisions lists some of a server's decisions.
func Decisions(ctx context.Context, db *sql.DB) ([]string, error) {
	rows, err := db.QueryContext(ctx, "SELECT xid FROM "+Table+" LIMIT ?", 64*pruneBatch)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var transactions []string
	for rows.Next() {
		var transaction string
		if err := rows.Scan(&transaction); err != nil {
			return nil, err
		}
		transactions = append(transactions, transaction)
	}
	return transactions, rows.Err()
}

// Prune deletes decisions. They must have been listed before a search of every
// server found none of their branches prepared.
func Prune(ctx context.Context, db *sql.DB, transactions []string) error {
	for batch := range slices.Chunk(transactions, pruneBatch) {
		args := make([]any, len(batch))
		for i, transaction := range batch {
			args[i] = transaction
		}
		// The join keeps the server from scanning, and so waiting for, the rows of open transactions.
		keys := "SELECT ? AS xid" + strings.Repeat(" UNION ALL SELECT ?", len(batch)-1)
		query := "DELETE d FROM (" + keys + ") AS k STRAIGHT_JOIN " + Table + " AS d FORCE INDEX (PRIMARY) ON d.xid = CONVERT(k.xid USING ascii) COLLATE ascii_bin"
		if _, err := db.ExecContext(ctx, query, args...); err != nil {
			return err
		}
	}
	return nil
}
