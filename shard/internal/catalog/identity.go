package catalog

import (
	"context"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/fault"
)

// IdentityTable holds the Identity, in row 1, on each server of a database that spans several.
const IdentityTable = "gormshard_server"

// An Identity says which server of which sharded database this is, so that a
// configuration with names swapped cannot misplace rows.
type Identity struct {
	Cluster string // random, and the same on all the servers
	Name    string
}

// LoadIdentity returns the identity of db's server, which is zero if it has none.
func LoadIdentity(ctx context.Context, db DB) (identity Identity, err error) {
	rows, err := db.QueryContext(ctx, "SELECT cluster, name FROM "+IdentityTable+" WHERE one = 1")
	if fault.Is(err, fault.NoSuchTable) {
		return identity, nil
	} else if err != nil {
		return identity, err
	}
	defer rows.Close()
	if rows.Next() {
		err = rows.Scan(&identity.Cluster, &identity.Name)
		return identity, err
	}
	return identity, rows.Err()
}

// ClaimIdentity gives db's server an identity unless it has one, and returns the one it has then.
func ClaimIdentity(ctx context.Context, db DB, identity Identity) (Identity, error) {
	_, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+IdentityTable+` (
	one     TINYINT NOT NULL PRIMARY KEY,
	cluster VARCHAR(32) CHARACTER SET ascii NOT NULL,
	name    VARCHAR(64) CHARACTER SET utf8mb4 NOT NULL
) ENGINE=InnoDB`)
	if err == nil {
		_, err = db.ExecContext(ctx, "INSERT INTO "+IdentityTable+" VALUES (1, ?, ?) ON DUPLICATE KEY UPDATE one = one", identity.Cluster, identity.Name)
	}
	if err != nil {
		return Identity{}, err
	}
	return LoadIdentity(ctx, db)
}

// Check refuses a server that is not the one that the configuration takes it for.
func (i Identity) Check(want Identity) error {
	switch {
	case i == want:
		return nil
	case i == Identity{}:
		return fmt.Errorf("it has no %s table, so it is not the server that holds the shards; check its address and database", IdentityTable)
	case i.Name != want.Name:
		return fmt.Errorf("it holds the shards of server %q; are two names swapped?", i.Name)
	}
	return fmt.Errorf("it belongs to another sharded database, by its %s table; check its address and database", IdentityTable)
}
