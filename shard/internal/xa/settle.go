package xa

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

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
