package catalog

import (
	"context"
	"fmt"

	"github.com/gormshard/gormshard/internal/sqlrows"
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
	err = sqlrows.Each(ctx, db, "SELECT cluster, name FROM "+IdentityTable+" WHERE one = 1", nil, []any{&identity.Cluster, &identity.Name}, func() {})
	if fault.Is(err, fault.NoSuchTable) {
		return identity, nil
	}
	return identity, err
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

// A Pairing names the main database and a further server's database that belong
// together. A dump carries the Identity along, so only the names tell a copy from
// its original. The further server stores them after its Identity, in rows 2 and 3.
type Pairing struct{ Main, Own string }

// Unpair is the statement that makes a server forget its Pairing.
const Unpair = "DELETE FROM " + IdentityTable + " WHERE one > 1"

// DatabaseName returns the name of db's database as a Pairing has it.
func DatabaseName(ctx context.Context, db DB) (name string, err error) {
	err = sqlrows.Each(ctx, db, "SELECT IF(@@lower_case_table_names = 0, DATABASE(), LOWER(DATABASE()))", nil, []any{&name}, func() {})
	return name, err
}

// LoadPairing returns the Pairing of a server that has an Identity. It is zero if none is stored.
func LoadPairing(ctx context.Context, db DB) (Pairing, error) {
	names, err := sqlrows.Strings(ctx, db, "SELECT name FROM "+IdentityTable+" WHERE one IN (2, 3) ORDER BY one")
	if err != nil || len(names) < 2 {
		return Pairing{}, err
	}
	return Pairing{Main: names[0], Own: names[1]}, nil
}

// StorePairing replaces the Pairing of a server of that cluster.
func StorePairing(ctx context.Context, db DB, cluster string, p Pairing) error {
	_, err := db.ExecContext(ctx, "REPLACE INTO "+IdentityTable+" (one, cluster, name) VALUES (2, ?, ?), (3, ?, ?)", cluster, p.Main, cluster, p.Own)
	return err
}
