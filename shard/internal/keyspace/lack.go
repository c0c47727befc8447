package keyspace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/vtgate"
)

// Where the VSchema cannot be changed by SQL, the plugin notes what it needs in a table, and `shardctl vschema` prints that.

// NotesTable has a row for each table whose vindexes a program could not set, with those that it should have.
const NotesTable = "gormshard_vschema"

const createNotes = "CREATE TABLE IF NOT EXISTS " + NotesTable + ` (
	name     VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL PRIMARY KEY,
	vindexes TEXT CHARACTER SET utf8mb4 NOT NULL
) ENGINE=InnoDB COMMENT='gormshard format 1'`

// A lack is the error of work that needs some tables to have other vindexes, and may not set them.
type lack struct{ wanted vschema.VSchema }

func (l *lack) Error() string {
	return fmt.Sprintf("shard: %v, and the VSchema must have exactly these vindexes for their tables: %s; "+
		"apply the JSON that `shardctl vschema` or shard.VSchema gives, and try again", vschema.ErrLocked, l.wanted)
}

// refuse notes what is missing and returns the error that says so. It returns nil if nothing is.
func refuse(ctx context.Context, k *Keyspace, missing vschema.VSchema) error {
	if len(missing) == 0 {
		return nil
	}
	err := k.onEveryShard(ctx, k.Gate.DB(), createNotes)
	for table, vindexes := range missing {
		stored, _ := json.Marshal(vindexes) // it has only strings
		if err == nil {
			_, err = k.Gate.DB().ExecContext(vtgate.AtFirstShard(ctx), "REPLACE INTO "+NotesTable+" VALUES (?, ?)", table, stored)
		}
	}
	if err != nil {
		k.Logger.WarnContext(ctx, "shard: cannot note the missing vindexes for shardctl", "error", err)
	}
	return &lack{missing}
}

// noted passes an error on, and notes what it lacks if it is a lack.
func noted(ctx context.Context, k *Keyspace, err error) error {
	if lacks, ok := errors.AsType[*lack](err); ok {
		return refuse(ctx, k, lacks.wanted)
	}
	return err
}

// Stored returns the keyspace's vindexes, with those that programs have noted in the place of their tables' own.
func Stored(ctx context.Context, gate *vtgate.Gate) (vschema.VSchema, error) {
	tables, err := sqlrows.Strings(ctx, gate.DB(), "SHOW VSCHEMA TABLES")
	stored := vschema.VSchema{}
	for _, table := range tables {
		if err == nil {
			stored[table], err = vschema.Read(ctx, gate.DB(), table)
		}
	}
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(stored, func(_ string, vindexes []vschema.Vindex) bool { return len(vindexes) == 0 })
	var table string
	var note []byte
	var damaged error
	err = sqlrows.Each(vtgate.AtFirstShard(ctx), gate.DB(), "SELECT name, vindexes FROM "+NotesTable, nil, []any{&table, &note}, func() {
		var vindexes []vschema.Vindex
		damaged = errors.Join(damaged, json.Unmarshal(note, &vindexes))
		stored[table] = vindexes
	})
	if fault.Is(err, fault.NoSuchTable) {
		return stored, nil
	}
	stored[NotesTable] = []vschema.Vindex{vschema.Pin("name")}
	return stored, errors.Join(err, damaged)
}

// dropNote is for a table whose vindexes have been found complete. A note that stayed would undo later changes.
func dropNote(ctx context.Context, k *Keyspace, table string) {
	_, _ = k.Gate.DB().ExecContext(vtgate.AtFirstShard(ctx), "DELETE FROM "+NotesTable+" WHERE name = ?", table) // most keyspaces have no notes
}
