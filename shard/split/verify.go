package split

import (
	"cmp"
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
	"github.com/gormshard/gormshard/shard/split/internal/table"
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

// maxExamples is how many faulty rows of one kind are described.
const maxExamples = 10

// add notes a problem, unless there is no example of it.
func (v *Verdict) add(kind string, examples ...string) {
	if len(examples) > 0 {
		v.Problems = append(v.Problems, Problem{kind, int64(len(examples)), examples})
	}
}

// addRow counts one faulty row.
func (v *Verdict) addRow(kind, example string) {
	at := slices.IndexFunc(v.Problems, func(p Problem) bool { return p.Kind == kind })
	if at < 0 {
		v.add(kind, example)
		return
	}
	p := &v.Problems[at]
	p.Count++
	if len(p.Examples) < maxExamples {
		p.Examples = append(p.Examples, example)
	}
}

// Verify reads every row of a sharded table, while it is in use, and changes nothing.
func (a *Admin) Verify(ctx context.Context, name string, options Options) (*Verdict, error) {
	verdict := &Verdict{Problems: []Problem{}}
	err := a.with(ctx, name, func(name string, k known) error {
		l, err := k.sharded(name)
		if err = cmp.Or(err, options.complete()); err != nil {
			return err
		}
		parts, err := table.Parts(a.fleet, name, l)
		if err != nil {
			return err
		}
		verdict.Table = name
		if err := a.verifyShards(ctx, l, parts, verdict); err != nil || len(verdict.Problems) > 0 {
			return err
		}
		sound, unlike, err := a.compareLookups(ctx, l, options.UniquePerShard)
		if err != nil {
			return err
		}
		rows := &audit{layout: sound, parts: parts, verdict: verdict, showKeys: true}
		if err := rows.run(ctx, a.fleet.Main, &options); err != nil {
			return err
		}
		verdict.add("unique index", unlike...)
		engines, errEngines := a.fleet.Cluster.WrongEngines(ctx, l)
		verdict.add("engine", engines...)
		stray, errStray := a.strayPlainTable(ctx, name)
		if stray != "" {
			verdict.add("plain table", stray)
		}
		return cmp.Or(errEngines, errStray, a.verifyCounter(ctx, l, parts, verdict))
	})
	if err != nil {
		return nil, err
	}
	return verdict, nil
}

// verifyShards finds the shards whose rows cannot be read.
func (a *Admin) verifyShards(ctx context.Context, l *layout.Layout, parts []table.Part, verdict *Verdict) error {
	existing, err := table.Existing(ctx, parts)
	var examples []string
	for _, p := range parts {
		if !slices.Contains(existing, p) {
			examples = append(examples, p.String()+" does not exist; restore it from a backup, or the catalog from the same backup as the shards")
		}
	}
	verdict.add("missing shard", examples...)
	if err != nil || len(examples) > 0 {
		return err
	}
	err = a.fleet.Cluster.RequireListed(ctx, l)
	if errors.Is(err, cluster.ErrUnlisted) {
		verdict.add("unlisted shard", strings.TrimPrefix(err.Error(), "shard: table "+l.Table+": "))
		return nil
	}
	return err
}

// compareLookups finds the lookups that differ from the shards' unique indexes, and returns the layout without them.
func (a *Admin) compareLookups(ctx context.Context, l *layout.Layout, perShard bool) (sound *layout.Layout, unlike []string, err error) {
	differences, err := ddl.Compare(ctx, a.fleet.Cluster, l)
	if err != nil {
		return nil, nil, err
	}
	migrating, err := catalog.Locked(ctx, a.fleet.Main.DB)
	sound = new(*l)
	for _, d := range differences {
		switch {
		case d.Kind == ddl.Unserved && perShard:
			continue
		case migrating:
			d.Problem = "a migration is running, so verify again after it; if this remains, " + d.Problem
		case d.Kind == ddl.Unserved:
			d.Problem += "; if the code has set that, use " + advice.Command("verify", l.Table, "--unique-per-shard")
		}
		unlike = append(unlike, d.Problem)
		sound.Uniques = slices.DeleteFunc(slices.Clone(sound.Uniques), func(u layout.Unique) bool { return u.Index == d.Index })
	}
	return sound, unlike, err
}

// strayPlainTable describes a plain table that has the name of a sharded one, if there is one.
func (a *Admin) strayPlainTable(ctx context.Context, name string) (string, error) {
	if exists, err := a.fleet.Main.Has(ctx, name); err != nil || !exists {
		return "", err
	}
	return "there is a plain table " + name + ", whose rows the plugin does not see; stop the program without the plugin that made it, move its rows and drop it", nil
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
		verdict.add("counter", fmt.Sprintf("auto_id is at %s, and a row has the ID %d; if the counter is still this table's source, %s moves it on",
			counter["id"], stored, advice.Command("id next", l.Table, anyKey...)))
	}
	return err
}
