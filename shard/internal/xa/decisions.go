package xa

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/fault"
)

// Table holds the decisions that a server has made.
const Table = "gormshard_decisions"

// CreateTable makes the Table.
const CreateTable = "CREATE TABLE IF NOT EXISTS " + Table + ` (
	xid        CHAR(26) CHARACTER SET ascii COLLATE ascii_bin NOT NULL PRIMARY KEY,
	committed  BOOL NOT NULL,
	keep_until DATETIME
) ENGINE=InnoDB`

// Decide returns the SQL that inserts a decision into the Table, named as the session
// needs it. Its values are the transaction and whether it commits.
func Decide(table string) string { return "INSERT INTO " + table + " (xid, committed) VALUES (?, ?)" }

const (
	pruneBatch = 1000
	notKept    = "(keep_until IS NULL OR keep_until < UTC_TIMESTAMP())"
)

// Outcome reports whether a transaction has committed. If not, it records an abort, so that it never will.
func Outcome(ctx context.Context, decider *sql.Conn, transaction string) (committed bool, err error) {
	if _, err = decider.ExecContext(ctx, Decide(Table), transaction, false); fault.Is(err, fault.DuplicateKey) {
		err = decider.QueryRowContext(ctx, "SELECT committed FROM "+Table+" WHERE xid = ? LOCK IN SHARE MODE", transaction).Scan(&committed)
	}
	return committed, err
}

// Keep saves a decision from pruning for 30 days. Finish may have stranded the branch (see HandOver).
// Such a branch is listed again only when its server restarts, and the decision is needed then.
func Keep(ctx context.Context, decider *sql.Conn, transaction string) error {
	_, err := decider.ExecContext(ctx, "UPDATE "+Table+" SET keep_until = UTC_TIMESTAMP() + INTERVAL 30 DAY WHERE xid = ?", transaction)
	return err
}

// Decisions lists some of a server's decisions, apart from those that are kept.
func Decisions(ctx context.Context, db *sql.Conn) ([]string, error) {
	return sqlrows.Strings(ctx, db, "SELECT xid FROM "+Table+" WHERE "+notKept+" LIMIT ?", 64*pruneBatch)
}

// Prune deletes decisions that no branch needs. The caller must list them first, and only
// then check that no server has a prepared branch of theirs.
func Prune(ctx context.Context, db *sql.Conn, transactions []string) error {
	for batch := range slices.Chunk(transactions, pruneBatch) {
		args := make([]any, len(batch))
		for i, transaction := range batch {
			args[i] = transaction
		}
		// The join keeps the server from scanning, and so waiting for, the rows of open transactions.
		keys := "SELECT ? AS xid" + strings.Repeat(" UNION ALL SELECT ?", len(batch)-1)
		query := "DELETE d FROM (" + keys + ") AS k STRAIGHT_JOIN " + Table + " AS d FORCE INDEX (PRIMARY) ON d.xid = CONVERT(k.xid USING ascii) COLLATE ascii_bin WHERE " + notKept
		if _, err := db.ExecContext(ctx, query, args...); err != nil {
			return err
		}
	}
	return nil
}
