package split

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

var (
	// ErrCheckFailed reports a table that is not fit to be split or adopted. The Plan says why.
	ErrCheckFailed = errors.New("a check failed")

	// ErrBusy reports a table that another process is working on.
	ErrBusy = server.ErrBusy
)

// An Admin works on the tables of one sharded database. It is safe for concurrent use.
type Admin struct{ fleet *server.Fleet }

// Open connects to the server that holds the catalog, and to further servers by
// their names in shard.Config.Servers. A DSN is in the Go driver's form, or a
// mysql:// URL.
func Open(ctx context.Context, dsn string, servers map[string]string) (*Admin, error) {
	fleet, err := server.OpenFleet(ctx, dsn, servers)
	if err != nil {
		return nil, err
	}
	return &Admin{fleet}, nil
}

// Close ends the connections.
func (a *Admin) Close() error { return a.fleet.Close() }

// known is what the main server says about its logical tables.
type known struct {
	entries map[string]catalog.Entry
	jobs    map[string]*job.Job
	retired map[string][]job.Old
}

func (a *Admin) load(ctx context.Context) (k known, err error) {
	if k.entries, err = catalog.Load(ctx, a.fleet.Main.DB); err != nil {
		return k, err
	}
	if k.jobs, err = job.All(ctx, a.fleet.Main); err != nil {
		return k, err
	}
	k.retired, err = job.Retired(ctx, a.fleet.Main)
	return k, err
}

func (k known) names() []string {
	names := slices.Concat(slices.Collect(maps.Keys(k.entries)), slices.Collect(maps.Keys(k.jobs)), slices.Collect(maps.Keys(k.retired)))
	slices.Sort(names)
	return slices.Compact(names)
}

// bare takes the spaces and quotes off a name as a person typed it.
func bare(name string) string {
	name = strings.TrimSpace(name)
	if len(name) > 2 && name[0] == '`' && name[len(name)-1] == '`' {
		return strings.ReplaceAll(name[1:len(name)-1], "``", "`")
	}
	return name
}

// resolve returns the stored name of a logical table.
func (a *Admin) resolve(ctx context.Context, typed string) (string, known, error) {
	main := a.fleet.Main
	name := bare(strings.TrimPrefix(strings.TrimSpace(typed), main.Database()+"."))
	k, err := a.load(ctx)
	if err != nil {
		return name, k, err
	}
	for _, entry := range k.entries {
		if entry.Layout != nil && slices.Contains(entry.Layout.Names(), name) {
			return name, k, fmt.Errorf("it is a shard of %s; name that table", entry.Table)
		}
	}
	plain, err := main.Strings(ctx, "SHOW TABLES")
	if err != nil {
		return name, k, err
	}
	names := append(k.names(), plain...)
	if at := slices.IndexFunc(names, func(stored string) bool { return main.SameName(stored, name) }); at >= 0 {
		return names[at], k, nil
	}
	if at := slices.IndexFunc(names, func(stored string) bool { return strings.EqualFold(stored, name) }); at >= 0 {
		return name, k, fmt.Errorf("there is no such table, but there is %s; this server tells upper from lower case", names[at])
	}
	return name, k, fmt.Errorf("there is no such table in database %s", main.Database())
}

// with calls use with a table's stored name, and names the table in its error.
func (a *Admin) with(ctx context.Context, typed string, use func(name string, k known) error) error {
	name, k, err := a.resolve(ctx, typed)
	if err == nil {
		err = use(name, k)
	}
	return about(name, err)
}

func about(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("table %s: %w", name, err)
}

// sharded returns the layout of a table that is in service.
func (k known) sharded(name string) (*layout.Layout, error) {
	entry := k.entries[name]
	if entry.Layout == nil {
		return nil, errors.New("it is not sharded")
	}
	if entry.State != catalog.Ready {
		return nil, fmt.Errorf("it is in the state %q; see `shardctl status`", entry.State)
	}
	return entry.Layout, nil
}
