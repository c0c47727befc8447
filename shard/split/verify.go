package split

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/split/internal/audit"
	"github.com/gormshard/gormshard/shard/split/internal/move"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
	"github.com/gormshard/gormshard/shard/split/internal/throttle"
)

// A Verdict is what Verify has found.
type Verdict struct {
	Table    string    `json:"table"`
	Rows     int64     `json:"rows"`
	Problems []Problem `json:"problems"`
}

// A Problem is one kind of fault: "misplaced row", "duplicate ID", "ID with the wrong slot", "lookup", "counter",
// "plain table", "engine", "missing shard", "unlisted shard" or "unique index". The last three keep Verify from reading the rows that they concern.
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
		if missing, err := missingShards(ctx, parts); err != nil || missing.Count > 0 {
			verdict = &Verdict{Table: name, Problems: []Problem{missing}}
			return err
		}
		if err := a.fleet.Cluster.RequireListed(ctx, l); errors.Is(err, cluster.ErrUnlisted) {
			verdict = &Verdict{Table: name, Problems: []Problem{{"unlisted shard", 1, []string{strings.TrimPrefix(err.Error(), "shard: table "+l.Table+": ")}}}}
			return nil
		} else if err != nil {
			return err
		}
		sound, unlike, err := a.compareLookups(ctx, l, options.UniquePerShard)
		if err != nil {
			return err
		}
		if verdict, err = auditRows(ctx, a.fleet.Main, sound, parts, &options, true); err != nil {
			return err
		}
		if unlike.Count > 0 {
			verdict.Problems = append(verdict.Problems, unlike)
		}
		engines, err := a.fleet.Cluster.WrongEngines(ctx, l)
		if err != nil {
			return err
		} else if engines != nil {
			verdict.Problems = append(verdict.Problems, Problem{"engine", int64(len(engines)), engines})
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

func missingShards(ctx context.Context, parts []table.Part) (Problem, error) {
	missing := Problem{Kind: "missing shard"}
	existing, err := table.Existing(ctx, parts)
	for _, p := range parts {
		if !slices.Contains(existing, p) {
			missing.Count++
			missing.Examples = append(missing.Examples, p.String()+" does not exist; restore it from a backup, "+
				"or the catalog from the same backup as the shards")
		}
	}
	return missing, err
}

// compareLookups finds the lookups that differ from the shards' unique indexes, and returns the layout without them.
func (a *Admin) compareLookups(ctx context.Context, l *layout.Layout, perShard bool) (sound *layout.Layout, unlike Problem, err error) {
	differences, err := ddl.Compare(ctx, a.fleet.Cluster, l)
	if err != nil {
		return nil, unlike, err
	}
	migrating, err := catalog.Locked(ctx, a.fleet.Main.DB)
	sound, unlike = new(*l), Problem{Kind: "unique index"}
	for _, d := range differences {
		switch {
		case d.Kind == ddl.Unserved && perShard:
			continue
		case migrating:
			d.Problem = "a migration is running, so verify again after it; if this remains, " + d.Problem
		case d.Kind == ddl.Unserved:
			d.Problem += "; if the code has set that, use " + advice.Command("verify", l.Table, "--unique-per-shard")
		}
		unlike.Count++
		unlike.Examples = append(unlike.Examples, d.Problem)
		sound.Uniques = slices.DeleteFunc(slices.Clone(sound.Uniques), func(u layout.Unique) bool { return u.Index == d.Index })
	}
	return sound, unlike, err
}

// strayPlainTable describes a plain table that has the name of a sharded one, if there is one.
func (a *Admin) strayPlainTable(ctx context.Context, name string) (string, error) {
	if exists, err := (table.Part{Server: a.fleet.Main, Name: name}).Exists(ctx); err != nil || !exists {
		return "", err
	}
	return "there is a plain table " + name + ", whose rows the plugin does not see; stop the program without the plugin that made it, move its rows and drop it", nil
}

func auditRows(ctx context.Context, main *server.Server, l *layout.Layout, parts []table.Part, o *Options, showKeys bool) (*Verdict, error) {
	total, err := estimate(ctx, parts)
	if err != nil {
		return nil, err
	}
	verdict := &Verdict{Table: l.Table, Problems: []Problem{}}
	run := &audit.Audit{
		Main: main, Layout: l, Parts: parts, Workers: o.Workers, ShowKeys: showKeys,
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
		var anyKey []string
		if l.IDsCarrySlot() {
			anyKey = []string{"--key", "0"}
		}
		verdict.Problems = append(verdict.Problems, Problem{"counter", 1, []string{fmt.Sprintf(
			"auto_id is at %s, and a row has the ID %d; if the counter is still this table's source, %s moves it on",
			counter["id"], stored, advice.Command("id next", l.Table, anyKey...))}})
	}
	return err
}
