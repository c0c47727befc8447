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

// Lock takes the migration lock, which orders all changes of the catalog and of
// the shards' schemas. It waits until ctx ends. The lock goes with the connection.
func Lock(ctx context.Context, conn *sql.Conn) (unlock func() error, err error) {
	for {
		var taken sql.NullBool
		if err := conn.QueryRowContext(ctx, "SELECT GET_LOCK("+lockName+", 1)").Scan(&taken); err != nil {
			return nil, fmt.Errorf("shard: wait for the migration lock: %w", err)
		}
		if !taken.Valid {
			return nil, errors.New("shard: the server refused the migration lock")
		}
		if taken.Bool {
			return func() error {
				_, err := conn.ExecContext(context.WithoutCancel(ctx), "DO RELEASE_LOCK("+lockName+")")
				return err
			}, nil
		}
	}
}

// Locked reports whether some session holds the migration lock.
func Locked(ctx context.Context, db DB) (locked bool, err error) {
	err = sqlrows.Each(ctx, db, "SELECT IS_USED_LOCK("+lockName+") IS NOT NULL", nil, []any{&locked}, func() {})
	return locked, err
}
