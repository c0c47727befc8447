package cluster

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
)

// IsReachedBy reports whether a pool leads to this very database, and not to a copy or a replica of it.
// Addresses prove nothing, so it asks whether the pool sees a lock that is taken here.
func (s *Server) IsReachedBy(ctx context.Context, pool *sql.DB) (same bool, err error) {
	db, err := s.DB()
	if err != nil {
		return false, err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return false, s.Failed(err)
	}
	defer conn.Raw(func(any) error { return driver.ErrBadConn }) //nolint:errcheck // it closes the connection, which frees the lock
	const lock = "CONCAT('gormshard-same:', LEFT(SHA2(CONCAT(?, HEX(IF(@@lower_case_table_names = 0, DATABASE(), LOWER(DATABASE())))), 256), 40))"
	salt := rand.Text()
	if _, err := conn.ExecContext(ctx, "DO GET_LOCK("+lock+", 0)", salt); err != nil {
		return false, s.Failed(err)
	}
	err = pool.QueryRowContext(ctx, "SELECT IS_USED_LOCK(IFNULL("+lock+", 'gormshard-same:')) IS NOT NULL LIMIT 1", salt).Scan(&same)
	return same, err
}
