package table

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

// statementBytes keeps a statement well under any usual max_allowed_packet.
const statementBytes = 1 << 20

// deadlockRetries serves workers that meet in a unique index.
const deadlockRetries = 20

// Transact runs body in a transaction, again if that loses a deadlock.
func Transact(ctx context.Context, s *server.Server, body func(*sql.Tx) error) error {
	for attempt := 0; ; attempt++ {
		tx, err := s.Rows.BeginTx(ctx, nil)
		if err != nil {
			return s.Failed(err)
		}
		err = body(tx)
		if err == nil {
			return s.Failed(Redact(tx.Commit()))
		}
		_ = tx.Rollback() // the first error is the cause
		if attempt == deadlockRetries || !fault.Is(err, fault.Deadlock, fault.SnapshotOutOfDate) {
			return err
		}
	}
}

// Insert adds rows. The server computes generated columns anew.
func (s *Shape) Insert(ctx context.Context, tx *sql.Tx, p Part, rows []Row) error {
	return s.insert(ctx, tx, p, rows, "")
}

// insert ends each statement with a clause.
func (s *Shape) insert(ctx context.Context, tx *sql.Tx, p Part, rows []Row, clause string) error {
	opening := "INSERT INTO " + p.Quoted() + " (" + list(s.written(), (*Column).quoted) + ") VALUES "
	var query strings.Builder
	var args []any
	size := 0
	for n, row := range rows {
		separator := "),("
		if query.Len() == 0 {
			separator = opening + "("
		}
		for i, c := range s.Columns {
			if c.Schema.Generated {
				continue
			}
			value, err := c.exact.Store(row[i])
			if err != nil {
				return s.unwritable(row, c, err)
			}
			query.WriteString(separator)
			query.WriteString(value.SQL)
			for _, arg := range value.Args {
				args = append(args, arg)
			}
			separator = ","
		}
		size += row.Size()
		if n+1 < len(rows) && size+query.Len()+rows[n+1].Size() < statementBytes {
			continue
		}
		if _, err := tx.ExecContext(ctx, query.String()+")"+clause, args...); err != nil {
			return p.failed(err)
		}
		query.Reset()
		args, size = args[:0], 0
	}
	return nil
}

// FitOneStatement reports whether Insert is sure to send the rows together. The text for a value is under four times its Size.
func FitOneStatement(rows []Row) bool {
	size := 0
	for _, row := range rows {
		size += row.Size()
	}
	return 8*size < statementBytes
}

// Writable refuses a row that Insert would.
func (s *Shape) Writable(row Row) error {
	for i, c := range s.Columns {
		if _, err := c.exact.Store(row[i]); err != nil {
			return s.unwritable(row, c, err)
		}
	}
	return nil
}

func (s *Shape) unwritable(row Row, c *Column, cause error) error {
	return fmt.Errorf("%s of row %s cannot go to another server: %w; mend the row, or keep the shards on its server", c.Schema.Name, s.Name(row), cause)
}

// Delete removes the rows with these primary keys.
func (s *Shape) Delete(ctx context.Context, tx *sql.Tx, p Part, keys []Row) error {
	if p.Server.Stream != nil { // Vitess would print the next form as this one, with the hint in it
		return p.failed(s.execByKeys(ctx, tx, "DELETE FROM "+p.Quoted(), keys))
	}
	// Only this form takes a hint. A scan would wait for the rows of other workers.
	return p.failed(s.execByKeys(ctx, tx, "DELETE "+p.Quoted()+p.byKey(), keys))
}

func (p Part) byKey() string { return " FROM " + p.Quoted() + " FORCE INDEX (PRIMARY)" }

// execByKeys runs a statement on the rows with these primary keys.
func (s *Shape) execByKeys(ctx context.Context, tx *sql.Tx, statement string, keys []Row) error {
	for batch := range slices.Chunk(keys, BatchSize) {
		f := s.Keys(batch)
		if _, err := tx.ExecContext(ctx, statement+" WHERE "+f.SQL, f.Arguments()...); err != nil {
			return err
		}
	}
	return nil
}

// Transfer inserts rows from another table on the same server, without their leaving it.
func (s *Shape) Transfer(ctx context.Context, tx *sql.Tx, from, to Part, keys []Row) error {
	columns := list(s.written(), (*Column).quoted)
	values := list(s.written(), func(c *Column) string {
		if c.Schema.Is("enum", "set") { // the server would go by their text
			return c.selected()
		}
		return c.quoted()
	})
	return to.failed(s.execByKeys(ctx, tx, "INSERT INTO "+to.Quoted()+" ("+columns+") SELECT "+values+from.byKey(), keys))
}

func (s *Shape) written() []*Column {
	return slices.DeleteFunc(slices.Clone(s.Columns), func(c *Column) bool { return c.Schema.Generated })
}
