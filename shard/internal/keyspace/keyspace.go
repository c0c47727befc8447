// Package keyspace is what ddl and catalog are, for a database that Vitess shards. It changes the schemas of
// the keyspace's shards, keeps its VSchema in step with them, and reads layouts from that VSchema.
//
// A configured table gets the vindex that its key and rule call for, a lookup for each unique index that lacks the key,
// and one for its IDs if those are not the key. Every other table is pinned. Package vschema defines those terms.
//
// The invariant is that Vitess finds rows through a lookup only once that has an entry for every row,
// and that a table which has rows never gets another primary vindex.
package keyspace

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/vtgate"
)

// A Keyspace is safe for concurrent use.
type Keyspace struct {
	Gate   *vtgate.Gate
	Tables []catalog.Configured
	Logger *slog.Logger

	mu      sync.Mutex
	entries map[string]catalog.Entry // as they were when the VSchema read as seen
	seen    string
}

// configured returns nil for a table that is not.
func (k *Keyspace) configured(table string) *catalog.Configured {
	if at := slices.IndexFunc(k.Tables, func(c catalog.Configured) bool { return c.Wanted.Table == table }); at >= 0 {
		return &k.Tables[at]
	}
	return nil
}

// describe returns a table as the shard that ctx aims at has it, or nil if that has none.
func (k *Keyspace) describe(ctx context.Context, table string) (*schema.Table, error) {
	t, err := schema.Read(sqlrows.Query(ctx, k.Gate.DB()), table, sqltext.Quote(table))
	if fault.Is(err, fault.NoSuchTable) {
		return nil, nil
	}
	return t, err
}

// Load is catalog.Load for the configured tables. One that the VSchema lacks or pins has no layout.
func (k *Keyspace) Load(ctx context.Context, _ ...string) (map[string]catalog.Entry, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var seen strings.Builder
	for _, list := range []string{"SHOW VSCHEMA TABLES", "SHOW VSCHEMA VINDEXES"} {
		_, rows, err := sqlrows.All(ctx, k.Gate.DB(), list)
		if err != nil {
			return nil, fmt.Errorf("shard: read the VSchema: %w", err)
		}
		fmt.Fprint(&seen, rows)
	}
	entries := map[string]catalog.Entry{}
	if seen.String() == k.seen {
		maps.Copy(entries, k.entries)
	}
	for i, config := range k.Tables {
		if name := config.Wanted.Table; entries[name].Layout == nil {
			entry, err := k.entry(ctx, &k.Tables[i])
			if err != nil {
				return nil, fmt.Errorf("shard: table %s: read its VSchema: %w", name, err)
			}
			entries[name] = entry
		}
	}
	k.entries, k.seen = entries, seen.String()
	return entries, nil
}

func (k *Keyspace) entry(ctx context.Context, config *catalog.Configured) (catalog.Entry, error) {
	name := config.Wanted.Table
	vindexes, err := vschema.Read(ctx, k.Gate.DB(), name)
	if err != nil || len(vindexes) == 0 && !k.Gate.Keyspace.Unsharded {
		return catalog.Entry{}, err
	}
	t, err := k.describe(vtgate.AtFirstShard(ctx), name)
	if err != nil || t == nil || t.Column(config.Wanted.Key) == nil {
		return catalog.Entry{}, err
	}
	l, err := withRule(config.Wanted, t)
	if err == nil && len(vindexes) > 0 {
		err = checkPrimary(name, vindexes[0], keyVindex(l, t.Column(l.Key)))
	}
	if err != nil {
		return catalog.Entry{Table: name, State: catalog.Unreadable, Err: err}, nil
	}
	var lookups []layout.Lookup
	for _, v := range vindexes {
		if v.Owner == name {
			lookups = append(lookups, layout.Lookup{Table: v.Params["table"], Columns: v.Columns, Routes: routes(v) && len(v.Columns) == 1, Apart: isApart(v)})
		}
	}
	if slots := slotsOf(vindexes); slots > 0 {
		l.Slots = slots
	}
	if l.Floor, _, err = k.arrival(ctx, name); err != nil {
		return catalog.Entry{}, err
	}
	return catalog.Entry{Table: name, State: catalog.Ready, Layout: l.OnVitess(lookups)}, nil
}

func routes(v vschema.Vindex) bool { return v.Params["write_only"] != "true" }

// checkPrimary refuses a primary vindex that places rows otherwise than the configuration says.
func checkPrimary(table string, stored, wanted vschema.Vindex) error {
	if stored.Type == wanted.Type && (stored.Type == "null" || slices.EqualFunc(stored.Columns, wanted.Columns, strings.EqualFold)) {
		return nil
	}
	return fmt.Errorf("shard: table %s: the VSchema places its rows by %s on %s, and the configuration needs %s on %s; "+
		"change Config.Tables to match, or move the rows to a table with that vindex",
		table, stored.Type, strings.Join(stored.Columns, ", "), wanted.Type, strings.Join(wanted.Columns, ", "))
}

// InCallersTerms gives a duplicate key in a lookup the name of the index that MySQL would have named.
func InCallersTerms(err error, t *schema.Table) error {
	server := fault.Server(err)
	if server == nil || server.Number != fault.DuplicateKey || t == nil {
		return err
	}
	for _, l := range t.Layout.Vitess.Lookups {
		at := slices.IndexFunc(t.Indexes, func(x schema.Index) bool {
			return slices.EqualFunc(x.Parts, l.Columns, func(p schema.Part, name string) bool { return strings.EqualFold(p.Column, name) })
		})
		if message, ok := strings.CutSuffix(server.Message, "'"+l.Table+"."+schema.PrimaryKey+"'"); ok {
			return fault.AsServer(fault.DuplicateKey, "23000", "%s'%s.%s'", message, t.Name, t.Indexes[max(at, 0)].Name)
		}
	}
	return err
}

// LoadOnReplica is Load for a Gate that leads to replicas. They share the VSchema with their primaries, but may
// not have all of a new lookup's entries yet. It leaves out each table that has such a lookup in some shard.
func (k *Keyspace) LoadOnReplica(ctx context.Context) (map[string]catalog.Entry, error) {
	entries, err := k.Load(ctx)
	hasLookups := func(e catalog.Entry) bool { return e.Layout != nil && len(e.Layout.Vitess.Lookups) > 0 }
	if err != nil || !slices.ContainsFunc(slices.Collect(maps.Values(entries)), hasLookups) {
		return entries, err
	}
	// A lookup that a shard lacks altogether needs no check, as the read then fails.
	filling, err := sqlrows.Strings(vtgate.AtShards(ctx, "-"), k.Gate.DB(),
		"SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name LIKE '"+ours+"%' AND table_comment = '"+unfilled+"'")
	if err != nil {
		return nil, fmt.Errorf("shard: ask the replicas about their lookups: %w", err)
	}
	entries = maps.Clone(entries)
	maps.DeleteFunc(entries, func(_ string, e catalog.Entry) bool {
		return hasLookups(e) && slices.ContainsFunc(e.Layout.Vitess.Lookups, func(l layout.Lookup) bool {
			return slices.ContainsFunc(filling, func(table string) bool { return strings.EqualFold(table, l.Table) })
		})
	})
	return entries, nil
}

// onEveryShard runs a statement that may be repeated.
func (k *Keyspace) onEveryShard(ctx context.Context, db vschema.DB, statement string) error {
	shards, err := k.Gate.Shards(ctx)
	for _, shard := range slices.Backward(shards) {
		if _, err := db.ExecContext(vtgate.AtShard(ctx, shard), statement); err != nil {
			return err
		}
	}
	return err
}
