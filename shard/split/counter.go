package split

import (
	"context"
	"fmt"
	"math"

	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// highestID returns the highest ID that a row has, or the layout's floor. It leaves out
// those beyond 2^63, which no source can reach, so that such a row does not exhaust one.
func highestID(ctx context.Context, l *layout.Layout, parts []table.Part) (int64, error) {
	highest := l.Floor
	for _, p := range parts {
		query := fmt.Sprintf("SELECT MAX(%s) AS id FROM %s WHERE %[1]s <= %[3]d", sqltext.Quote(l.ID), p.Quoted(), math.MaxInt64)
		row, err := p.Server.Record(ctx, query)
		if err != nil {
			return 0, err
		}
		highest = max(highest, row.Int("id"))
	}
	return highest, nil
}

// A lowCounter is a table's row in auto_id that could give an ID which is in use. The zero value is none.
type lowCounter struct {
	at, wanted int64 // numbers of the sequence, which lack the slot that an ID may carry
	highestID  int64
}

// findLowCounter knows only the default source's table. It reads that last, as it only grows.
func findLowCounter(ctx context.Context, main *server.Server, l *layout.Layout, parts []table.Part) (lowCounter, error) {
	if l.ID == "" {
		return lowCounter{}, nil
	}
	highest, err := highestID(ctx, l, parts)
	if err != nil {
		return lowCounter{}, err
	}
	row, err := main.Record(ctx, "SELECT LEAST(id, ?) AS id FROM auto_id WHERE idname = ?", math.MaxInt64, l.Table)
	if fault.Is(err, fault.NoSuchTable, fault.UnknownColumn) {
		return lowCounter{}, nil
	}
	if row == nil || row.Int("id") >= l.Number(highest) {
		return lowCounter{}, err
	}
	return lowCounter{row.Int("id"), l.Number(highest), highest}, nil
}

func (c lowCounter) step() string {
	return fmt.Sprintf("raise the counter in auto_id from %d to %d", c.at, c.wanted)
}

func (c lowCounter) raise(ctx context.Context, main *server.Server, name string) error {
	counter, err := mysqlid.NewCounter(main.Plain, nil)
	if err != nil {
		return err
	}
	defer counter.Close()
	return counter.AdvancePast(ctx, name, c.wanted)
}
