package keyspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/vtgate"
)

// Start fails if the VSchema contradicts the configuration. It gives each configured table that exists what it lacks.
// models describe the tables that may not exist yet. If their vindexes are missing and cannot be added later, it says which.
func (k *Keyspace) Start(ctx context.Context, models []*schema.Table) error {
	if k.Gate.Keyspace.Unsharded {
		return nil
	}
	if err := k.checkArrived(ctx); err != nil {
		return err
	}
	missing := vschema.VSchema{}
	for _, model := range models {
		config := k.configured(model.Name)
		t, err := k.describe(vtgate.AtFirstShard(ctx), model.Name)
		if err != nil {
			return fmt.Errorf("shard: table %s: %w", model.Name, err)
		}
		if t != nil {
			err = k.mend(ctx, t)
		} else if wanted, unplaceable := Wanted(model, config); unplaceable == nil { // the real table may differ, and is judged when it is made
			err = k.expect(ctx, model.Name, wanted, config != nil)
		}
		if lacks, ok := errors.AsType[*lack](err); ok {
			maps.Copy(missing, lacks.wanted)
		} else if fault.Is(err, fault.DuplicateKey) {
			return fmt.Errorf("shard: table %s: rows in different shards break a unique index, as after a migration that failed; "+
				"change or delete one of them through vtgate without the plugin, and start again: %w", model.Name, err)
		} else if err != nil {
			return err
		}
	}
	return refuse(ctx, k, missing)
}

// expect checks the VSchema for a table that does not exist yet.
func (k *Keyspace) expect(ctx context.Context, table string, wanted vschema.VSchema, configured bool) error {
	stored, err := vschema.Read(ctx, k.Gate.DB(), table)
	switch {
	case err != nil:
		return err
	case len(stored) == 0:
		if err = vschema.CheckWritable(ctx, k.Gate.DB()); errors.Is(err, vschema.ErrLocked) {
			return &lack{wanted}
		}
		return err
	case configured && vschema.Pinned(stored): // a migration may make it without its key at first
		return nil
	}
	primary := wanted[table][0]
	if strings.HasSuffix(primary.Type, "xxhash") && strings.HasSuffix(stored[0].Type, "xxhash") { // the real column decides
		primary.Type = stored[0].Type
	}
	return checkPrimary(table, stored[0], primary)
}

// mend completes the VSchema and the lookups of a table. It takes the lock only if something is wanting.
func (k *Keyspace) mend(ctx context.Context, t *schema.Table) error {
	if r, err := survey(ctx, k, t, t); err != nil || r.done() {
		return err
	}
	return k.Migrate(ctx, func(ctx context.Context) error { return k.follow(ctx, t.Name) })
}
