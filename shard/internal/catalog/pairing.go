package catalog

import (
	"context"

	"github.com/gormshard/gormshard/internal/sqlrows"
)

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
