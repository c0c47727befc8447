package mysqlid

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/internal/marks"
	"github.com/gormshard/gormshard/idsource/internal/mysqldb"
	"github.com/gormshard/gormshard/idsource/internal/request"
)

// ticketBatch is the most rows that one INSERT makes.
const ticketBatch = 4096

// TicketOptions configure a Ticket. The zero value is the default.
type TicketOptions struct {
	// Tables gives a name a table of its own. All other names share the table
	// create_id, and so one sequence.
	Tables map[string]string

	// Peers are further ticket servers. Calls take turns among all servers and
	// go on while any is up. They need the same auto_increment_increment, and
	// each its own auto_increment_offset, in its configuration or its DSN.
	Peers []*sql.DB

	// Logger takes warnings about the servers; the default is slog's.
	Logger *slog.Logger
}

// A Ticket is an idsource.Source that inserts rows into a table whose only
// column is AUTO_INCREMENT, and issues their numbers. It deletes the older rows
// as it goes, those of other clients too.
type Ticket struct {
	servers   balancer
	tables    map[string]string // of the names that do not use the default one
	floors    marks.Highest     // by table, the number that new IDs must exceed, even on a server that was down when it rose
	floorRead sync.Map          // the tables for which readFloor has succeeded
}

// NewTicket returns a Ticket in db's database. It does no I/O, and options may
// be nil.
func NewTicket(db *sql.DB, options *TicketOptions) (*Ticket, error) {
	options = cmp.Or(options, &TicketOptions{})
	if err := checkTableNames(options.Tables); err != nil {
		return nil, fmt.Errorf("mysqlid: new ticket source: %w", err)
	}
	t := &Ticket{tables: maps.Clone(options.Tables)}
	for i, db := range slices.Concat([]*sql.DB{db}, options.Peers) {
		server, err := mysqldb.New(db, options.Logger)
		if err != nil {
			return nil, fmt.Errorf("mysqlid: new ticket source: server %d: %w", i+1, err)
		}
		t.servers.all = append(t.servers.all, &ticketServer{server: server, index: i, offsets: &t.servers.offsets})
	}
	t.servers.offsets.byServer = make([]autoIncrement, len(t.servers.all))
	return t, nil
}

// Reserve returns n new numbers from the table of name.
func (t *Ticket) Reserve(ctx context.Context, name string, n int) (ids []int64, err error) {
	defer func() { err = request.Failed("mysqlid: reserve", name, err) }()
	if err := request.CheckCount(ctx, name, n); err != nil {
		return nil, err
	}
	table := t.tableOf(name)
	if err := t.readFloor(ctx, table); err != nil {
		return nil, err
	}
	ids = make([]int64, 0, n)
	for len(ids) < n {
		err := t.servers.onAny(ctx, func(ctx context.Context, s *ticketServer) error {
			batch, err := s.take(ctx, table, t.floors.Of(table), min(n-len(ids), ticketBatch))
			ids = append(ids, batch...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// AdvancePast makes every later ID of name greater than id. One server is enough
// to record it: a Ticket brings a server that was down up to the others.
func (t *Ticket) AdvancePast(ctx context.Context, name string, id int64) error {
	err := request.Check(ctx, name)
	if err == nil {
		table := t.tableOf(name)
		err = t.servers.onAll(ctx, func(ctx context.Context, s *ticketServer) error {
			_, err := s.raise(ctx, table, id)
			if err == nil {
				t.floors.Raise(table, id)
			}
			return err
		})
	}
	return request.Failed("mysqlid: advance", name, err)
}

// Tables implements idsource.Storer.
func (t *Ticket) Tables(name string) (tables []idsource.Table) {
	for _, s := range t.servers.all {
		tables = append(tables, s.server.Table(t.tableOf(name), ticketDefinition))
	}
	return tables
}

// Close ends the Ticket's connections. Each *sql.DB stays open.
func (t *Ticket) Close() (err error) {
	for _, s := range t.servers.all {
		err = errors.Join(err, s.server.Close())
	}
	return err
}

func (t *Ticket) tableOf(name string) string { return cmp.Or(t.tables[name], "create_id") }

// readFloor visits every server before a table's first ID, to compare their offsets and learn the highest ID.
func (t *Ticket) readFloor(ctx context.Context, table string) error {
	if _, done := t.floorRead.Load(table); done {
		return nil
	}
	err := t.servers.onAll(ctx, func(ctx context.Context, s *ticketServer) error {
		highest, err := s.raise(ctx, table, 0)
		t.floors.Raise(table, highest)
		return err
	})
	if err == nil {
		t.floorRead.Store(table, true)
	}
	return err
}
