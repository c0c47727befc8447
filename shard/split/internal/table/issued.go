package table

import (
	"context"
	"crypto/sha256"
	"database/sql/driver"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

// Issued returns the highest ID that the sources on the main server can have given to a sharded table, with their default
// tables. That covers the IDs which processes hold in their buffers, and those of deleted rows. It reports false if none has a record.
func Issued(ctx context.Context, main *server.Server, l *layout.Layout, id *schema.Column) (highest int64, found bool, err error) {
	sequence := func(name string) Filter { return Filter{SQL: "SELECT id FROM " + sqltext.Quote("id_seq_"+name)} }
	records := []Filter{{SQL: "SELECT id FROM auto_id WHERE idname = ?", Args: []driver.Value{l.Table}}, sequence(fmt.Sprintf("%.16x", sha256.Sum256([]byte(l.Table))))}
	if len(l.Table) <= layout.MaxNameLength-len("id_seq_") {
		records = append(records, sequence(l.Table))
	}
	records = append(records, Filter{SQL: "SELECT MAX(id) AS id FROM create_id"})
	for i, query := range records {
		record, err := main.Record(ctx, query.SQL, query.Arguments()...)
		if err != nil && !fault.Is(err, fault.NoSuchTable, fault.UnknownColumn) {
			return 0, false, err
		}
		number, last := record.Int("id"), l.Number(id.MaxInt())
		// All tables share the tickets, so those may be another's, and far beyond this one's column.
		if number <= 0 || i == len(records)-1 && number >= last {
			continue
		}
		made := id.MaxInt()
		if number < last {
			made, _ = l.MakeID(number, l.Slots-1)
		}
		highest, found = max(highest, made), true
	}
	return highest, found, nil
}
