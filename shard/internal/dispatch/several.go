package dispatch

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/rowset"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// several runs the statements in turn, and stops at the first that fails.
func (s script) several(ctx context.Context, version int) (_ driver.Rows, result driver.Result, err error) {
	var sets []rowset.Held
	own := ownTransaction{script: s}
	defer func() { err = own.finish(err) }()
	args := s.call.Args
	for rest, began := s.call.SQL, false; ; began = true {
		mode, err := s.mode(ctx) // a statement may have changed it
		if err != nil {
			return nil, nil, unrepeatable(err, began)
		}
		var statement string
		if statement, rest = sqltext.Cut(rest, mode, version); statement == "" {
			return rowset.Sets(sets), result, nil
		}
		var taken []driver.NamedValue
		if len(args) > 0 {
			text, _ := sqltext.Scan(statement, mode)
			taken, args = renumbered(args[:min(text.Params, len(args))]), args[min(text.Params, len(args)):]
		}
		var rows driver.Rows
		if handled, errOwn := own.step(ctx, statement, rest, mode, version); handled {
			result, err = rowset.Counts{}, errOwn
		} else if rows, result, err = s.inner(statement, s.call.WantsRows, taken...).route(ctx); rows != nil && err == nil {
			sets, err = rowset.HoldSets(sets, rows)
		}
		if err != nil {
			return nil, nil, unrepeatable(err, began)
		}
	}
}

func renumbered(args []driver.NamedValue) []driver.NamedValue {
	args = slices.Clone(args)
	for i := range args {
		args[i].Ordinal = i + 1
	}
	return args
}

// unrepeatable hides driver.ErrBadConn once work has been done, as database/sql would send the whole text again.
func unrepeatable(err error, began bool) error {
	if began && errors.Is(err, driver.ErrBadConn) {
		return errors.New(err.Error())
	}
	return err
}

// An ownTransaction stands in for a BEGIN and its COMMIT within one script. As SQL they could not reach a further server.
type ownTransaction struct {
	script script
	tx     driver.Tx
}

// step reports whether it has dealt with a statement.
func (o *ownTransaction) step(ctx context.Context, statement, rest string, mode sqltext.Mode, version int) (handled bool, err error) {
	call, tx := o.script.call, o.tx
	switch verb := sqltext.Controls(statement); {
	case tx != nil && verb == "COMMIT":
		o.tx = nil
		return true, tx.Commit()
	case tx != nil && verb == "ROLLBACK":
		o.tx = nil
		return true, tx.Rollback()
	case verb != "BEGIN" || len(o.script.dispatcher.config.Cluster.Servers) == 1 || tx != nil || call.State().InTransaction:
		return false, nil
	}
	for statement, rest = sqltext.Cut(rest, mode, version); statement != ""; statement, rest = sqltext.Cut(rest, mode, version) {
		if verb := sqltext.Controls(statement); verb == "COMMIT" || verb == "ROLLBACK" {
			if err := call.CommitBefore(ctx, "DO 0"); err != nil { // as BEGIN does
				return true, err
			}
			o.tx, err = call.Session.BeginTx(ctx, driver.TxOptions{})
			return true, err
		}
	}
	return false, nil
}

// finish rolls back a transaction whose script has failed, as the caller has no way to end it.
func (o *ownTransaction) finish(err error) error {
	if o.tx != nil {
		_ = o.tx.Rollback() // a connection that fails to roll back is closed, which does the same
	}
	return err
}
