package snowflake

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/gormshard/gormshard/idsource/internal/mysqldb"
)

// Options configure a Source. The zero value is the default.
type Options struct {
	// Layout is Classic by default. All writers of a table need the same one.
	Layout Layout

	// Datacenter tells apart the sources that lease from different databases.
	Datacenter int

	// Workers are the numbers that New may lease; the default is all of them.
	// Processes that share a number get separate ranges of time.
	Workers []int

	// Table holds the leases of New; the default is snowflake_leases.
	Table string

	// Clock tells the local time; the default is time.Now.
	Clock func() time.Time

	// Logger takes warnings about the server; the default is slog's.
	Logger *slog.Logger
}

// New returns a Source that leases its worker number from db's database, over
// connections of its own. It does no I/O, and options may be nil.
func New(db *sql.DB, options *Options) (*Source, error) {
	options = cmp.Or(options, &Options{})
	table := cmp.Or(options.Table, "snowflake_leases")
	s, errSource := newSource(options, options.Workers)
	server, errServer := mysqldb.New(db, options.Logger)
	if err := cmp.Or(errServer, errSource, mysqldb.CheckTableName(table)); err != nil {
		return nil, fmt.Errorf("snowflake: new source: %w", err)
	}
	s.leases = &leaseTable{
		server: server, name: table, layout: s.layout, datacenter: s.datacenter,
		workers: slices.Clone(options.Workers), clock: s.clock,
	}
	if len(options.Workers) == 0 {
		for worker := range 1 << s.layout.WorkerBits {
			s.leases.workers = append(s.leases.workers, worker)
		}
	}
	return s, nil
}

// NewFixed returns a Source with a fixed worker number and no database. Options
// may be nil.
//
// It repeats IDs if two sources run with the same datacenter and worker, or if
// one is restarted while the clock is behind a time that it has used. A clock
// that steps back under a running source is safe.
func NewFixed(worker int, options *Options) (*Source, error) {
	options = cmp.Or(options, &Options{})
	s, err := newSource(options, []int{worker})
	if err == nil && len(options.Workers) > 0 {
		err = errors.New("the option Workers is for leases; leave it empty or use New")
	}
	if err != nil {
		return nil, fmt.Errorf("snowflake: new fixed source: %w", err)
	}
	s.lease.worker = worker
	s.skipThrough(s.layout.tickAt(s.clock())) // the previous run may have used this tick
	return s, nil
}

func newSource(options *Options, workers []int) (*Source, error) {
	layout, err := options.Layout.resolve()
	if err != nil {
		return nil, err
	}
	if highest := int(mask(layout.DatacenterBits)); options.Datacenter < 0 || options.Datacenter > highest {
		return nil, fmt.Errorf("the datacenter is %d; this layout has 0 to %d", options.Datacenter, highest)
	}
	for _, worker := range workers {
		if highest := int(mask(layout.WorkerBits)); worker < 0 || worker > highest {
			return nil, fmt.Errorf("the worker is %d; this layout has 0 to %d", worker, highest)
		}
	}
	s := &Source{
		layout: layout, datacenter: options.Datacenter, clock: options.Clock,
		locked: make(chan struct{}, 1), nextByName: map[string]int64{},
	}
	if s.clock == nil {
		s.clock = time.Now
	}
	s.skipThrough(0) // tick 0 could make the ID 0
	return s, nil
}
