package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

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
