package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/gormshard/gormshard/internal/sqlrows"
)

// lockName is per database, and short enough for the server's limit of 64.
const lockName = "CONCAT('gormshard:', LEFT(SHA2(DATABASE(), 256), 40))"

// UnderLock runs body with the migration lock, which orders all changes of the catalog and of the
// shards' schemas. It waits for the lock until ctx ends. The lock goes with the connection, and calls may nest.
func UnderLock(ctx context.Context, conn *sql.Conn, body func() error) error {
	for taken := (sql.NullBool{}); !taken.Bool; {
		if err := conn.QueryRowContext(ctx, "SELECT GET_LOCK("+lockName+", 1)").Scan(&taken); err != nil {
			return fmt.Errorf("shard: wait for the migration lock: %w", err)
		}
		if !taken.Valid {
			return errors.New("shard: the server refused the migration lock")
		}
	}
	defer conn.ExecContext(context.WithoutCancel(ctx), "DO RELEASE_LOCK("+lockName+")") //nolint:errcheck // it fails only if the connection is gone, and the lock with it
	return body()
}

// Locked reports whether some session holds the migration lock.
func Locked(ctx context.Context, db DB) (locked bool, err error) {
	err = sqlrows.Each(ctx, db, "SELECT IS_USED_LOCK("+lockName+") IS NOT NULL", nil, []any{&locked}, func() {})
	return locked, err
}

// A migration that rebuilds a shard spoils it for every older snapshot. On one table, a transaction that has used the
// table holds the migration up. So while shards are being altered, a transaction opens all those of a table at its first use of one.

// alteringName is that of the lock by which a migration says so.
const alteringName = "CONCAT('gormshard altering:', LEFT(SHA2(DATABASE(), 256), 40))"

// AlterNotice is how long the running processes take to learn of Announce.
const AlterNotice = RefreshInterval/2 + 100*time.Millisecond

// Announce says that shards are being altered, for as long as the connection lasts. The caller has the migration lock.
func Announce(ctx context.Context, conn *sql.Conn) error {
	_, err := conn.ExecContext(ctx, "DO GET_LOCK("+alteringName+", 1)") // the last migration's connection may still be closing
	return err
}

// Altering reports whether a migration has called Announce.
func Altering(ctx context.Context, db DB) (altering bool, err error) {
	err = sqlrows.Each(ctx, db, "SELECT IS_USED_LOCK("+alteringName+") IS NOT NULL", nil, []any{&altering}, func() {})
	return altering, err
}
