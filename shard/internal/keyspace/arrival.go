package keyspace

import (
	"context"
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/vtgate"
)

// ArrivalTable is pinned in a keyspace that `shardctl handover` has filled, or is filling.
//
// It has the floor of each table that had IDs before it was sharded, so that no source gives those again. While the
// hand-over is unfinished it also has a row without a name, with the token of the job that owns the keyspace.
const ArrivalTable = "gormshard_handover"

// CreateArrival makes that table.
const CreateArrival = "CREATE TABLE IF NOT EXISTS " + ArrivalTable + ` (
	name  VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL PRIMARY KEY,
	floor BIGINT NOT NULL DEFAULT 0,
	token VARCHAR(32) CHARACTER SET ascii NOT NULL DEFAULT ''
) ENGINE=InnoDB COMMENT='gormshard format 1'`

// arrival returns a row of ArrivalTable, or zeros. It looks for the table first, as a tablet may deny any query of an unknown one.
func (k *Keyspace) arrival(ctx context.Context, name string) (floor int64, token string, err error) {
	ctx = vtgate.AtFirstShard(ctx)
	if t, err := k.describe(ctx, ArrivalTable); t == nil {
		return 0, "", err
	}
	err = sqlrows.Each(ctx, k.Gate.DB(), "SELECT floor, token FROM "+ArrivalTable+" WHERE name = ?", []any{name}, []any{&floor, &token}, func() {})
	if err != nil && !fault.Is(err, fault.NoSuchTable) {
		return 0, "", fmt.Errorf("read %s: %w", ArrivalTable, err)
	}
	return floor, token, nil
}

// Owner returns the token of the hand-over that is filling the keyspace, or nothing.
func (k *Keyspace) Owner(ctx context.Context) (string, error) {
	_, token, err := k.arrival(ctx, "")
	return token, err
}

// Claim gives the keyspace to a hand-over. It fails with a duplicate key if one has it.
func (k *Keyspace) Claim(ctx context.Context, token string) error {
	_, err := k.Gate.DB().ExecContext(vtgate.AtFirstShard(ctx), "INSERT INTO "+ArrivalTable+" (name, token) VALUES ('', ?)", token)
	return err
}

// Release ends that hand-over's claim, if it still has one, and so lets programs start.
func (k *Keyspace) Release(ctx context.Context, token string) error {
	_, err := k.Gate.DB().ExecContext(vtgate.AtFirstShard(ctx), "DELETE FROM "+ArrivalTable+" WHERE name = '' AND token = ?", token)
	return err
}

// SetFloor records the highest ID of a table that its source may not know of.
func (k *Keyspace) SetFloor(ctx context.Context, table string, floor int64) error {
	_, err := k.Gate.DB().ExecContext(vtgate.AtFirstShard(ctx), "REPLACE INTO "+ArrivalTable+" (name, floor) VALUES (?, ?)", table, floor)
	return err
}

// checkArrived refuses a keyspace whose rows and counters are still behind those of the database that they come from.
func (k *Keyspace) checkArrived(ctx context.Context) error {
	if owner, err := k.Owner(ctx); err != nil {
		return fmt.Errorf("shard: %w", err)
	} else if owner != "" {
		return errors.New("shard: a hand-over into this keyspace has not finished; keep the old DSN until `shardctl handover` says that it is done, and run that again if it has stopped")
	}
	return nil
}
