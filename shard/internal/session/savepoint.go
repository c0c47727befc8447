package session

import (
	"context"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// savepoint runs SAVEPOINT, ROLLBACK TO or RELEASE on every server of the transaction.
func (tx *Transaction) savepoint(ctx context.Context, sql string, class sqltext.Class) error {
	if err := tx.checkAlive(); err != nil {
		return err
	}
	text, err := sqltext.Scan(sql, tx.session.env.Mode)
	if class.Savepoint && (class.Several || err != nil) {
		return fault.New(fault.ErrUnsupported, "a savepoint must reach every server of the transaction; send its statement alone, and outside a /*! comment")
	}
	last := text.Len() - 1
	if err != nil || !text.IsName(last) || !text.Is(last-1, "SAVEPOINT", "TO") || last > 4 {
		return fault.New(fault.ErrUnsupported, "SQL cannot end a transaction that may span servers; call Commit or Rollback")
	}
	name := sqltext.Quote(text.Value(last))
	at := slices.IndexFunc(tx.savepoints, func(known string) bool { return strings.EqualFold(known, name) })
	switch {
	case text.Is(0, "SAVEPOINT") && at >= 0:
		tx.savepoints = append(slices.Delete(tx.savepoints, at, at+1), name)
	case text.Is(0, "SAVEPOINT"):
		tx.savepoints = append(tx.savepoints, name)
	case at < 0:
		return fault.AsServer(fault.NoSuchSavepoint, "42000", "SAVEPOINT %s does not exist", text.Value(last))
	case text.Is(0, "ROLLBACK"):
		tx.savepoints = tx.savepoints[:at+1]
	default:
		tx.savepoints = tx.savepoints[:at]
	}
	for _, b := range tx.branches {
		b.used = true
		if err := b.conn.do(ctx, sql); err != nil {
			tx.fail(err) // the servers no longer agree
			return tx.session.noteError(b.conn, err)
		}
	}
	return nil
}
