package keyspace

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/vtgate"
)

// A migration is the work done under the lock. It is found in the context, by its key.
type migration struct {
	keyspace *Keyspace
	changed  []string // the tables that have other columns now
}

type migrationKey struct{}

// Migrate runs body with the lock that orders all changes of the keyspace's schemas and of its VSchema. It waits for that until
// ctx ends. Calls may nest, if the inner one has the context that body is given. It returns once vtgate knows the new columns.
func (k *Keyspace) Migrate(ctx context.Context, body func(context.Context) error) error {
	if outer, ok := ctx.Value(migrationKey{}).(*migration); ok && outer.keyspace == k {
		return body(ctx)
	}
	m := &migration{keyspace: k}
	err := m.underLock(context.WithValue(ctx, migrationKey{}, m), body)
	for _, table := range m.changed {
		err = cmp.Or(err, m.awaitTracking(ctx, table))
	}
	return err
}

func (m *migration) underLock(ctx context.Context, body func(context.Context) error) error {
	gate := m.keyspace.Gate
	conn, err := gate.DB().Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	name := layout.Staged("migration", gate.Keyspace.Name) // all of a cluster's locks are on one server
	for taken := (sql.NullBool{}); !taken.Bool; {
		if err := conn.QueryRowContext(ctx, "SELECT GET_LOCK(?, 1)", name).Scan(&taken); err != nil {
			return fmt.Errorf("shard: wait for the migration lock: %w", err)
		} else if !taken.Valid {
			return errors.New("shard: the server refused the migration lock")
		}
	}
	defer conn.ExecContext(context.WithoutCancel(ctx), "SELECT RELEASE_LOCK(?)", name) //nolint:errcheck // it fails only if the connection is gone, and the lock with it
	return body(ctx)
}

// noteChange tells the migration that a table's columns have changed.
func noteChange(ctx context.Context, table string) {
	if m, ok := ctx.Value(migrationKey{}).(*migration); ok && !slices.Contains(m.changed, table) {
		m.changed = append(m.changed, table)
	}
}

// vtgate learns a table's columns from the tablets about a second after they change. With the old ones it would expand *
// wrongly, so that is waited out. With none it only cannot plan some statements, and it may never learn them.
const staleWait, unknownWait, trackingPoll = 2 * time.Minute, 5 * time.Second, 50 * time.Millisecond

func (m *migration) awaitTracking(ctx context.Context, table string) error {
	db, query := m.keyspace.Gate.DB(), "SELECT * FROM "+sqltext.Quote(table)+" LIMIT 0"
	for began := time.Now(); ; {
		t, err := m.keyspace.describe(vtgate.AtFirstShard(ctx), table)
		if t == nil {
			return err
		}
		visible := slices.DeleteFunc(t.Columns, func(c schema.Column) bool { return c.Invisible })
		planned, _ := sqlrows.Strings(vtgate.Routed(ctx), db, "VEXPLAIN PLAN "+query) // without a plan, the columns count as known
		shown, _, err := sqlrows.All(vtgate.Routed(ctx), db, query)
		if err != nil && fault.Server(err) == nil && !errors.Is(err, fault.ErrUnsupported) {
			return err
		}
		current := slices.Equal(shown, lists.Map(visible, func(c schema.Column) string { return c.Name }))
		switch waited := time.Since(began); {
		case current && (waited > unknownWait || !strings.Contains(strings.Join(planned, ""), "select * ")):
			return nil
		case waited > staleWait:
			return fmt.Errorf("shard: table %s: it has been changed, but vtgate still has its old columns; check that schema tracking works", table)
		}
		if err := pause.For(ctx, trackingPoll); err != nil {
			return err
		}
	}
}
