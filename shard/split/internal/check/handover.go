package check

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/keyspace"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/family"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// A Handover is the subject of the checks before a database goes to Vitess.
type Handover struct {
	Fleet            *server.Fleet
	Keyspace         *server.Keyspace
	Family           *family.Family
	Offline, Resumed bool
	// Retired has the names of the tables that cleanup may drop, by logical table.
	Retired map[string][]string

	collations []string // the keyspace's, once they have been read
}

// Run makes the checks of the database as a whole, and then those of each table. A check that fails for one names it.
func (h *Handover) Run(ctx context.Context) (findings []Finding, err error) {
	sources, _ := h.Family.Parts()
	whole := &Subject{Fleet: h.Fleet, Sources: sources, Offline: h.Offline, Resumed: h.Resumed, Family: h.Family}
	for _, c := range []check{
		{name: "privileges", run: sealPrivileges}, {name: "connections", run: connections}, {name: "binlog", run: binlogSettings},
		{name: "old transactions", run: oldTransactions}, {name: "program", run: declarations}, {name: "keyspace", run: h.empty}, {name: "VSchema", run: h.vindexes},
		{name: "triggers", run: allTriggers}, {name: "views", run: h.allViews}, {name: "routines", run: allRoutines}, {name: "further servers", run: h.strays},
	} {
		findings = append(findings, c.make(ctx, whole))
	}
	for _, c := range []check{
		{name: "primary key", run: vitessPrimaryKey}, {name: "shard key", run: vitessKey}, {name: "unique indexes", run: vitessUniques},
		{name: "columns", run: columns}, {name: "types", run: h.types}, {name: "generated columns", run: generated}, {name: "documents", run: documents},
		{name: "engine", run: engine}, {name: "schema drift", run: drift}, {name: "foreign keys", run: vitessForeignKeys}, {name: "names", run: sealNames},
	} {
		all := Finding{Name: c.name}
		for _, t := range h.Family.Members {
			own := c.make(ctx, &Subject{
				Fleet: h.Fleet, From: t.From, To: t.Member.To, Sources: t.Sources, Targets: t.Targets, Schema: t.Schema, Rows: t.Member.Total,
				Offline: h.Offline, Resumed: h.Resumed, Family: h.Family, Member: t, Retired: h.Retired[t.Name],
			})
			for _, failure := range own.Failures {
				all.fail("%s: %s", t.Name, failure)
			}
			for _, warning := range own.Warnings {
				all.warn("%s: %s", t.Name, warning)
			}
		}
		findings = append(findings, all)
	}
	return findings, ctx.Err()
}

func sealPrivileges(ctx context.Context, s *Subject, f *Finding) error {
	return requirePrivileges(ctx, append([]table.Part{{Server: s.Fleet.Main}}, s.Sources...), append(slices.Clip(needed), "CREATE VIEW", "EVENT"), f)
}

// declarations needs the program's word on which tables it shards. One that was taken for plain would be refused on Vitess.
func declarations(ctx context.Context, s *Subject, f *Finding) error {
	declared, err := catalog.DeclaredTables(ctx, s.Fleet.Main.DB)
	if err == nil && len(declared) == 0 {
		f.fail("none has recorded its tables in %s; start the one that is to run on Vitess here first, with an account that has CREATE", catalog.DeclaredTable)
	}
	return err
}

// empty needs a keyspace in which the hand-over can overwrite nothing.
func (h *Handover) empty(ctx context.Context, _ *Subject, f *Finding) error {
	about := h.Keyspace.Gate.Keyspace
	if about.Unsharded {
		f.fail(`%s is not sharded; give it a VSchema with "sharded": true, which it may have with one shard`, about.Name)
	}
	if about.Target != about.Name && about.Target != about.Name+"@primary" {
		f.fail("the DSN names %s; name the keyspace alone", about.Target)
	}
	if h.Resumed {
		return nil
	}
	if owner, err := (&keyspace.Keyspace{Gate: h.Keyspace.Gate}).Owner(ctx); err != nil {
		return err
	} else if owner != "" {
		f.fail("another hand-over is filling %s; abort that, or if it is gone drop the keyspace's tables", about.Name)
	}
	names, err := h.Keyspace.Tables(ctx)
	if len(names) > 0 {
		f.fail("%s is not empty (%d tables, first %s); drop them, or take a new keyspace", about.Name, len(names), names[0])
	}
	return err
}

// vindexes needs the right to add what the VSchema lacks, and no vindex there that would place a table otherwise.
func (h *Handover) vindexes(ctx context.Context, _ *Subject, f *Finding) error {
	db := h.Keyspace.Gate.DB()
	wanted, err := h.Family.VSchema()
	if err != nil {
		return nil //nolint:nilerr // the checks of that table report it
	}
	locked := vschema.CheckWritable(ctx, db)
	if locked != nil && !errors.Is(locked, vschema.ErrLocked) {
		return locked
	}
	lacking := vschema.VSchema{}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		stored, err := vschema.Read(ctx, db, name)
		switch {
		case err != nil:
			return err
		case vschema.Same(stored, wanted[name]):
		case locked != nil:
			lacking[name] = wanted[name]
		case len(stored) > len(wanted[name]) || !vschema.Same(stored, wanted[name][:len(stored)]):
			f.fail("it has %s, and the table needs %s; take %s out of the VSchema", vschema.VSchema{name: stored}, vschema.VSchema{name: wanted[name]}, name)
		}
	}
	if len(lacking) > 0 {
		f.fail("%v, and it lacks %s; apply the JSON that `shardctl vschema` prints for this database, with `vtctldclient ApplyVSchema`", locked, lacking)
	}
	return nil
}

func allTriggers(ctx context.Context, s *Subject, f *Finding) error {
	return s.eachRecord(ctx, "SELECT trigger_name, event_object_table FROM information_schema.triggers WHERE trigger_schema = DATABASE()", func(_ *server.Server, r server.Record) {
		f.fail("%s on %s cannot go to Vitess; move its work to the application and run DROP TRIGGER %s", r["trigger_name"], r["event_object_table"], sqltext.Quote(r["trigger_name"]))
	})
}

// allViews refuses those of the database, apart from gormshard's own, and those of others that read it.
func (h *Handover) allViews(ctx context.Context, s *Subject, f *Finding) error {
	const query = "SELECT table_schema, table_name, view_definition FROM information_schema.views WHERE table_schema <> 'sys'"
	return s.eachRecord(ctx, query, func(on *server.Server, r server.Record) {
		name, here := r["table_name"], on.Facts.SameName(r["table_schema"], on.Database())
		ours := strings.HasPrefix(name, "gormshard_") || slices.ContainsFunc(h.Family.Members, func(t *family.Table) bool { return t.From != nil && on.Facts.SameName(t.Name, name) })
		if here && !ours || !here && strings.Contains(r["view_definition"], sqltext.Quote(on.Database())+".") {
			f.fail("%s cannot go to Vitess, and would stop working here; put its query in the application, and run DROP VIEW %s.%s", name, sqltext.Quote(r["table_schema"]), sqltext.Quote(name))
		}
	})
}

func allRoutines(ctx context.Context, s *Subject, f *Finding) error {
	const routines = "SELECT routine_name AS name, routine_type AS kind, routine_comment AS comment FROM information_schema.routines WHERE routine_schema = DATABASE()"
	const events = "SELECT event_name AS name, 'EVENT' AS kind FROM information_schema.events WHERE event_schema = DATABASE()"
	visit := func(_ *server.Server, r server.Record) {
		if strings.HasPrefix(r["comment"], "gormshard format ") {
			f.warn("%s stays behind, so its callers must get their IDs from the program", r["name"])
		} else {
			f.fail("%s cannot go to Vitess; move its work to the application and run DROP %s %s", r["name"], r["kind"], sqltext.Quote(r["name"]))
		}
	}
	return cmp.Or(s.eachRecord(ctx, routines, visit), s.eachRecord(ctx, events, visit))
}

// strays warns of the tables beside the shards of a further server, which the main DSN never reached.
func (h *Handover) strays(ctx context.Context, s *Subject, f *Finding) error {
	retired := slices.Concat(slices.Collect(maps.Values(h.Retired))...)
	return s.eachRecord(ctx, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type <> 'VIEW'", func(on *server.Server, r server.Record) {
		if name := r["table_name"]; on != s.Fleet.Main && !s.isSource(on, name) && !strings.HasPrefix(name, "gormshard_") && !slices.Contains(retired, name) {
			f.warn("%s on %s is no shard, so it stays there and in service", name, on.Name)
		}
	})
}

// sealNames needs the names that the old tables get, and the logical one.
func sealNames(ctx context.Context, s *Subject, f *Finding) error {
	if s.Resumed || s.From == nil && slices.Contains(s.Retired, layout.Retired(s.To.Table)) { // an earlier split's, which makes way
		return nil
	}
	taken, err := table.Existing(ctx, table.Retired(s.Sources))
	if len(taken) > 0 {
		f.fail("%s is in the way; rename it", taken[0])
	}
	return err
}
