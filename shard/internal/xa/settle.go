package xa

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/fault"
)

// HandOver is the time that a server is given to close a session whose lock it has freed.
//
// A closing session offers its XID to others before InnoDB lets go of the branch. In between, XA COMMIT
// and XA ROLLBACK answer OK and only forget the XID: the branch is stranded, with its locks, until the
// server restarts. Nothing that an ordinary account can see marks the end of that gap.
const HandOver = time.Second

const (
	unknownXID = 1397 // settled already, or still held by its owner
	rolledBack = 1402 // MariaDB's answer for a branch that changed nothing
)

// Prepared lists the prepared branches of one server. Nobody else's are among them.
func Prepared(ctx context.Context, db sqlrows.Querier, server Tag) (found []XID, err error) {
	var format, length int64
	var data string
	err = sqlrows.Each(ctx, db, "XA RECOVER", nil, []any{&format, &length, &length, &data}, func() {
		if xid, ours := parse(format, data); ours && xid.Branch == server {
			found = append(found, xid)
		}
	})
	return found, err
}

// Released reports whether a prepared branch's owner has lost its hold on it: its session
// has ended, or the server detaches branches as it prepares them, as MySQL does by default.
func Released(ctx context.Context, db *sql.Conn, xid XID) (bool, error) {
	var free bool
	if err := db.QueryRowContext(ctx, "SELECT IS_FREE_LOCK(?)", xid.Owner.Lock()).Scan(&free); err != nil || free {
		return free, err
	}
	var name, detaches string
	err := db.QueryRowContext(ctx, "SHOW VARIABLES LIKE 'xa_detach_on_prepare'").Scan(&name, &detaches)
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return detaches == "ON", err
}

// Finish commits or rolls back a prepared branch, and reports whether it is gone.
// The branch must have been Released at least HandOver ago.
func Finish(ctx context.Context, db *sql.Conn, xid XID, commit bool) (gone bool, err error) {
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
		args := lists.Map(batch, func(transaction string) any { return transaction })
		// The join keeps the server from scanning, and so waiting for, the rows of open transactions.
		keys := "SELECT ? AS xid" + strings.Repeat(" UNION ALL SELECT ?", len(batch)-1)
		query := "DELETE d FROM (" + keys + ") AS k STRAIGHT_JOIN " + Table + " AS d FORCE INDEX (PRIMARY) ON d.xid = CONVERT(k.xid USING ascii) COLLATE ascii_bin WHERE " + notKept
		if _, err := db.ExecContext(ctx, query, args...); err != nil {
			return err
		}
	}
	return nil
}
