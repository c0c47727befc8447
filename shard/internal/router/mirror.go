package router

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// The main link's session is the caller's, and the other links mirror its settings. Those are read
// from the server and never taken from the caller's text, which only tells when to look, and where.

// defaultsLifetime is how long the settings of a new session are used before they are read again.
const defaultsLifetime = time.Minute

// A snapshot is the settings of a main link at one time. It never changes.
type snapshot struct{ settings }

// changes is what statements may have done to the main link's settings since its snapshot.
type changes struct {
	some  bool
	names []string // beyond those in the snapshot
	any   bool     // the names are not all known
}

func (c *changes) note(class sqltext.Class, failed bool) {
	assigns := len(class.Settings) > 0
	c.some = c.some || assigns || class.AnySetting || class.StoredFunction
	// Of several statements, those before the one that failed have run.
	if c.any = c.any || class.AnySetting; failed && !class.Several {
		return
	}
	for _, name := range class.Settings {
		if !slices.Contains(c.names, name) {
			c.names = append(c.names, name)
		}
	}
}

// currentSettings returns the session's. One that has not reached the main server has those of a new session.
func (c *conn) currentSettings(ctx context.Context) (*snapshot, error) {
	if main := c.links[0]; c.router.several && (main == nil || main.broken && !c.customised) {
		return c.router.defaultSettings(), nil
	}
	main, err := c.link(ctx, c.router.Cluster.Main())
	if err != nil {
		return nil, err
	}
	if main.snapshot != nil && !c.changes.some {
		return main.snapshot, nil
	}
	read, err := c.readMain(ctx, main)
	if err != nil {
		return nil, c.noteError(main, err)
	}
	main.snapshot, c.changes = &snapshot{read}, changes{}
	c.heartbeat.setTimeout(read.idleLimit())
	if !c.customised {
		c.router.defaults.Store(main.snapshot)
		c.router.defaultsAt.Store(now())
	}
	return main.snapshot, nil
}

func (c *conn) readMain(ctx context.Context, main *link) (settings, error) {
	before := main.snapshot
	if before == nil {
		before = c.router.defaults.Load()
	}
	names := slices.Clone(c.changes.names)
	var known settings
	switch {
	case before != nil:
		known = before.settings
		names = slices.AppendSeq(names, maps.Keys(known))
	case c.router.Env().Mode.MariaDB:
		names = slices.Concat(names, commonVariables, mariaDBVariables, []string{"autocommit"})
	default:
		names = slices.Concat(names, commonVariables, mysqlVariables, []string{"autocommit"})
	}
	if before == nil || c.changes.any { // the DSN or a procedure may have set anything
		departures, err := main.departures(ctx)
		if err != nil {
			return nil, err
		}
		names = slices.Concat(names, departures, []string{clock})
	}
	slices.Sort(names)
	read, err := main.readSettings(ctx, slices.Compact(names))
	if read[clock] == runningClock && known[clock] == "" {
		delete(read, clock) // it costs a round trip at each reading
	}
	return read, err
}

// defaultSettings never waits for the main server, which may be down.
func (r *Router) defaultSettings() *snapshot {
	if at := r.defaultsAt.Load(); now()-at > int64(defaultsLifetime) && r.defaultsAt.CompareAndSwap(at, now()) {
		r.spawn(func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
			defer cancel()
			c := r.newConn()
			defer c.Close()
			_, _ = c.link(ctx, r.Cluster.Main()) // which reads them; if it fails, the old ones serve
		})
	}
	return r.defaults.Load()
}

// outsideSettings keep a side or scratch link from waiting for the caller's own rows, and let it fill temporary tables.
var outsideSettings = map[bool]settings{
	false: {"transaction_isolation": "_ascii'READ-UNCOMMITTED'", "transaction_read_only": "0"},
	true:  {"tx_isolation": "_ascii'READ-UNCOMMITTED'", "tx_read_only": "0"}, // MariaDB
}

// mirror gives another link the settings of the main one.
func (c *conn) mirror(ctx context.Context, l *link, outside bool) error {
	current, err := c.currentSettings(ctx)
	if err != nil || l.snapshot == current {
		return err
	}
	wanted := maps.Clone(current.settings)
	if outside {
		for _, name := range sqltext.TransactionSettings {
			delete(wanted, name)
		}
		maps.Copy(wanted, outsideSettings[c.router.Env().Mode.MariaDB])
	}
	if err := l.adopt(ctx, wanted); err != nil {
		return c.noteError(l, err)
	}
	l.snapshot = current
	c.heartbeat.setTimeout(current.idleLimit())
	return nil
}

// collectSettings follows a stored function that the last statement gave to the shards. Whatever that has
// set on another link goes to the main one, and from there to all. It waits for the next
// statement, as a link cannot be asked while its rows are being read.
func (c *conn) collectSettings(ctx context.Context) error {
	if !c.calledStored {
		return nil
	}
	changed := settings{}
	var lost error // the statement must not run as if the function had set nothing
	c.eachLink(func(l *link) {
		if l.ranStored && !l.broken {
			found, err := c.changedOn(ctx, l)
			maps.Copy(changed, found)
			lost = cmp.Or(lost, err)
		}
	})
	c.calledStored = false
	if c.links[0] == nil && len(changed) == 0 {
		return lost
	}
	if len(changed) > 0 {
		main, err := c.link(ctx, c.router.Cluster.Main())
		if err != nil {
			return err
		}
		main.settings = nil // the caller changes them too
		if err := main.adopt(ctx, changed); err != nil {
			return c.noteError(main, err)
		}
	}
	c.noteClass(sqltext.Class{StoredFunction: true}, false)
	return lost
}

// changedOn returns the settings that a link has other than it was given.
func (c *conn) changedOn(ctx context.Context, l *link) (settings, error) {
	given := l.settings
	has, err := l.readSettings(ctx, slices.Sorted(maps.Keys(given)))
	l.settings, l.ranStored = has, false
	changed := maps.Clone(has)
	maps.DeleteFunc(changed, func(name, value string) bool { return given[name] == value })
	if err != nil || len(changed) > 0 {
		l.snapshot = nil // so it is mirrored again
	}
	return changed, c.noteError(l, err)
}
