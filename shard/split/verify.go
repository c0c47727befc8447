package split

import (
	"context"
	"fmt"
	"math"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/split/internal/audit"
	"github.com/gormshard/gormshard/shard/split/internal/move"
	"github.com/gormshard/gormshard/shard/split/internal/table"
	"github.com/gormshard/gormshard/shard/split/internal/throttle"
)

// A Verdict is what Verify has found.
type Verdict struct {
	Table    string    `json:"table"`
	Rows     int64     `json:"rows"`
	Problems []Problem `json:"problems"`
}

// A Problem is one kind of fault: "misplaced row", "duplicate ID", "ID with the wrong slot", "lookup", "counter" or "plain table".
type Problem struct {
	Kind     string   `json:"kind"`
	Count    int64    `json:"count"`
	Examples []string `json:"examples"`
}

// Verify reads every row of a sharded table, while it is in use, and changes nothing.
func (a *Admin) Verify(ctx context.Context, name string, options Options) (verdict *Verdict, err error) {
	err = a.with(ctx, name, func(name string, k known) error {
		l, err := k.sharded(name)
		if err == nil {
			err = options.complete()
		}
		if err != nil {
			return err
		}
		parts, err := table.Parts(a.fleet, name, l)
		if err != nil {
			return err
		}
		if verdict, err = a.audit(ctx, l, parts, &options); err != nil {
			return err
		}
		stray, err := a.strayPlainTable(ctx, name)
		if err != nil {
			return err
		} else if stray != "" {
			verdict.Problems = append(verdict.Problems, Problem{"plain table", 1, []string{stray}})
		}
		return a.verifyCounter(ctx, l, parts, verdict)
	})
	if err != nil {
		return nil, err
	}
	return verdict, nil
}

// strayPlainTable describes a plain table that has the name of a sharded one, if there is one.
func (a *Admin) strayPlainTable(ctx context.Context, name string) (string, error) {
	exists, err := a.fleet.Main.Tables(ctx)
	if err != nil || !exists(name) {
		return "", err
	}
	return "there is a plain table " + name + ", whose rows the plugin does not see; stop the program without the plugin that made it, move its rows and drop it", nil
}

func (a *Admin) audit(ctx context.Context, l *layout.Layout, parts []table.Part, o *Options) (*Verdict, error) {
	total, err := estimate(ctx, parts)
	if err != nil {
		return nil, err
	}
	verdict := &Verdict{Table: l.Table, Problems: []Problem{}}
	run := &audit.Audit{
		Main: a.fleet.Main, Layout: l, Parts: parts, Workers: o.Workers,
		Throttle: throttle.New(throttle.Limits{RowsPerSecond: o.RowsPerSecond}, nil),
	}
	problems, err := run.Run(ctx, func(rows int) {
		verdict.Rows += int64(rows)
		o.report(move.Progress{Step: "verify", Done: verdict.Rows, Total: max(total, verdict.Rows+1)})
	})
	if err != nil {
		return nil, err
	}
	o.report(move.Progress{Step: "verify", Done: verdict.Rows, Total: verdict.Rows})
	for _, problem := range problems {
		verdict.Problems = append(verdict.Problems, Problem(problem))
	}
	return verdict, nil
}

// verifyCounter knows only the default source's table. It reads that last, as it only grows.
func (a *Admin) verifyCounter(ctx context.Context, l *layout.Layout, parts []table.Part, verdict *Verdict) error {
	if l.ID == "" {
		return nil
	}
	stored, _, err := table.Highest(ctx, parts, l.ID)
	if err != nil {
		return err
	}
	counter, err := a.fleet.Main.Record(ctx, "SELECT id FROM auto_id WHERE idname = ?", l.Table)
	if fault.Is(err, fault.NoSuchTable, fault.UnknownColumn) {
		return nil
	}
	highest := int64(min(stored, math.MaxInt64))
	if counter != nil && highest > l.Floor && counter.Int("id") < l.Number(highest) {
		verdict.Problems = append(verdict.Problems, Problem{"counter", 1, []string{fmt.Sprintf(
			"auto_id is at %s, and a row has the ID %d; if the counter is still this table's source, `shardctl id next %s` moves it on",
			counter["id"], stored, l.Table)}})
	}
	return err
}
