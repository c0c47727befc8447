package ddl

import (
	"context"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/catalog"
)

// A fenceCatalog is the catalog as a Fence uses it.
type fenceCatalog interface {
	get(ctx context.Context, table string) (catalog.Entry, error)
	store(ctx context.Context, entry catalog.Entry) error
	// restore gives tables the entries that they had before their moves.
	restore(ctx context.Context, moves []Move) error
	// commit stores entries, and whatever also writes, in one transaction.
	commit(ctx context.Context, entries []catalog.Entry, also func(tx catalog.DB) error) error
}

// heldCatalog writes over a Hold, so that no write of a killed process can land during the next one's run.
type heldCatalog struct {
	main Hold
	pool catalog.DB
}

// UnderLock runs body while the main server's Hold has the migration lock. Calls may nest.
func UnderLock(ctx context.Context, main Hold, body func() error) error {
	unlock, err := catalog.Lock(ctx, main.Connection())
	if err != nil {
		return err
	}
	defer unlock() //nolint:errcheck // it fails only if the connection is gone, and the lock with it
	return body()
}

func (c heldCatalog) get(ctx context.Context, table string) (catalog.Entry, error) {
	return catalog.Get(ctx, c.pool, table)
}

func (c heldCatalog) store(ctx context.Context, entry catalog.Entry) error {
	return catalog.Store(ctx, c.main.Connection(), entry)
}

// restore takes the migration lock itself, since the connection that had it may have ended.
func (c heldCatalog) restore(ctx context.Context, moves []Move) error {
	return UnderLock(ctx, c.main, func() (err error) {
		for _, m := range moves {
			if m.From == nil {
				err = catalog.Remove(ctx, c.main.Connection(), m.Table)
			} else {
				err = c.store(ctx, catalog.Entry{Table: m.Table, State: catalog.Ready, Layout: m.From})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (c heldCatalog) commit(ctx context.Context, entries []catalog.Entry, also func(tx catalog.DB) error) error {
	tx, err := c.main.Connection().BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // the first error is the cause
	for _, entry := range entries {
		if err := catalog.Store(ctx, tx, entry); err != nil {
			return err
		}
	}
	if err := also(tx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("the cut-over may or may not have been stored; run the command again to find out: %w", err)
	}
	return nil
}
