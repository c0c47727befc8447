package mysqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/internal/vschema"
)

// On Vitess a source's tables are pinned, and its sessions are aimed at the first shard. So one MySQL runs each
// statement as it is written, and the sources need neither vtgate's planner nor a commit on several shards.
// Package vschema defines the terms. The invariant is that no table is used while another shard has rows of it.

// vitessSetup is sessionSetup and the isolation level, less what vtgate ignores. A tablet ends
// the transaction of a client that has vanished by its own timeout, so wait_timeout is not missed.
const vitessSetup = "SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', sql_safe_updates = 0, transaction_isolation = 'REPEATABLE-READ'"

// firstShard is the aim that reaches the keyspace ID 0, whatever the shards are called after a reshard.
const firstShard = "[00]"

// A keyspace is the database of a Server that is vtgate.
type keyspace struct {
	name atomic.Pointer[string] // nil until a connection has led to vtgate
}

func (k *keyspace) known() bool { return k.name.Load() != nil }

// setUp prepares a new connection. The aim comes last, as a SET after it would reserve a tablet's connection.
func (k *keyspace) setUp(ctx context.Context, conn vschema.DB) error {
	if !k.known() {
		described, err := vschema.Describe(ctx, conn)
		if err != nil {
			return err
		}
		if _, kind, _ := strings.Cut(described.Target, "@"); kind != "" && !strings.EqualFold(kind, "primary") {
			return fmt.Errorf("the DSN names %s, and IDs must come from a primary; give the source a pool for %s", described.Target, described.Name)
		}
		k.name.Store(&described.Name)
	}
	if _, err := conn.ExecContext(ctx, vitessSetup); err != nil {
		return err
	}
	return k.aim(ctx, conn, firstShard)
}

// aim makes the session's statements go to some shards, or for "" through vtgate's planner.
func (k *keyspace) aim(ctx context.Context, conn vschema.DB, at string) error {
	_, err := conn.ExecContext(ctx, "USE "+Quote(*k.name.Load()+at+"@primary"))
	return err
}

// ensure leaves a table pinned and in every shard, as a reshard needs it. After an error conn may have any aim.
func (k *keyspace) ensure(ctx context.Context, conn *sql.Conn, table, definition string) error {
	if err := k.aim(ctx, conn, ""); err != nil {
		return err
	}
	described, err := vschema.Describe(ctx, conn)
	if err == nil && !described.Unsharded {
		err = pin(ctx, conn, table, vschema.Pin(firstColumn(definition)))
	}
	if err == nil && len(described.Shards) > 1 {
		err = k.ensureInOthers(ctx, conn, table, definition, described.Shards[1])
	}
	if err == nil {
		err = k.aim(ctx, conn, firstShard)
	}
	if err != nil {
		return err
	}
	return createIfMissing(ctx, conn, table, definition)
}

// ensureInOthers makes the table in the second shard and those after it. It refuses one with rows there, as another vindex may have left them.
func (k *keyspace) ensureInOthers(ctx context.Context, conn *sql.Conn, table, definition, second string) error {
	start, _, _ := strings.Cut(second, "-")
	if err := k.aim(ctx, conn, "["+start+"-]"); err != nil {
		return err
	}
	if err := createIfMissing(ctx, conn, table, definition); err != nil {
		return err
	}
	rows, err := sqlrows.Strings(ctx, conn, "SELECT 1 FROM "+Quote(table)+" LIMIT 1")
	if len(rows) > 0 {
		return fmt.Errorf("table %s has rows outside the first shard, which would not count, so IDs could repeat; move them to that shard", table)
	}
	return err
}

func pin(ctx context.Context, conn *sql.Conn, table string, wanted vschema.Vindex) error {
	stored, err := vschema.Read(ctx, conn, table)
	if err != nil || vschema.Pinned(stored) {
		return err
	}
	if len(stored) > 0 {
		return fmt.Errorf("the VSchema spreads table %s over the shards (%s), where IDs could repeat; "+
			"keep its rows in the first shard, with the vindex type null and no other, or name another table in the source's options",
			table, vschema.VSchema{table: stored})
	}
	if err = vschema.Add(ctx, conn, table, wanted); errors.Is(err, vschema.ErrLocked) {
		return fmt.Errorf("%w, and the VSchema lacks the vindex %s; add it, as the JSON of shard.VSchema does for the sources in a Config",
			err, vschema.VSchema{table: {wanted}})
	} else if err != nil {
		return fmt.Errorf("table %s is missing from the VSchema and could not be added: %w", table, err)
	}
	return nil
}
