package binlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// ErrBroken reports a gap in the record of changes, which running again cannot close.
var ErrBroken = errors.New("the copy cannot go on")

const (
	// maxChanges bounds memory. The server waits until they are taken.
	maxChanges = 50_000
	heartbeat  = 2 * time.Second
	silence    = 15 * heartbeat
)

// A Change names a row that was written.
type Change struct {
	Watch, Source int       // the indexes of its Watch, and of its table among that one's Parts
	Key           table.Row // the primary key; nil if the Watch has no Shape
	// ShardKey is the value of Watch.ShardKey in that version of the row, or nil if the event lacks it or the column is computed.
	ShardKey any
	Cascades []Cascade
}

// A Watch says how to follow one logical table.
type Watch struct {
	Name  string
	Parts []table.Part
	// Shape and ShardKey are nil for a table that is followed only for its Triggers.
	Shape    *table.Shape
	ShardKey *table.Column
	Triggers []Trigger
}

// A Trigger asks for the values of some columns whenever a row gains or loses them in one of these ways.
// They are what a foreign key refers to, as the rows that its action changes are not in the log.
type Trigger struct {
	Columns                      []*table.Column
	OnInsert, OnUpdate, OnDelete bool
}

// A Cascade is the values that have set off a Trigger. None is NULL.
type Cascade struct {
	Trigger int
	Values  table.Row
	Updated bool
}

// A Follower reads one server's binlog in the background.
type Follower struct {
	Server  *server.Server
	watches []Watch
	syncer  *replication.BinlogSyncer
	decoder *decoder
	stop    context.CancelFunc
	done    chan struct{}

	mu      sync.Mutex
	moved   *sync.Cond
	changes []Change
	// reached is the end of the last event, and safe the last place from which reading can start.
	reached, safe Position
	started       bool
	err           error
}

// Follow starts reading at a position, and returns once the server has accepted it.
func Follow(ctx context.Context, s *server.Server, from Position, watches ...Watch) (*Follower, error) {
	if err := checkAvailable(ctx, s, from); err != nil {
		return nil, err
	}
	f := &Follower{Server: s, watches: watches, reached: from, safe: from, done: make(chan struct{})}
	f.moved = sync.NewCond(&f.mu)
	config, err := f.config(ctx)
	if err != nil {
		return nil, err
	}
	f.decoder = newDecoder(config.Flavor, f.decode)
	var stream *replication.BinlogStreamer
	err = s.Connect(ctx, func() (err error) {
		f.syncer = replication.NewBinlogSyncer(config)
		if stream, err = f.syncer.StartSync(mysql.Position{Name: from.File, Pos: uint32(from.Offset)}); err != nil {
			f.syncer.Close()
		}
		return err
	})
	if err != nil {
		return nil, s.Failed(fmt.Errorf("read the binlog: %w", err))
	}
	var reading context.Context
	reading, f.stop = context.WithCancel(context.WithoutCancel(ctx))
	go f.read(reading, stream)
	if err := f.await(ctx, func() bool { return f.started }); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *Follower) config(ctx context.Context) (replication.BinlogSyncerConfig, error) {
	login := f.Server.Config
	config := replication.BinlogSyncerConfig{
		ServerID: rand.Uint32() | 1<<31, Flavor: mysql.MySQLFlavor, Host: login.Addr, User: login.User, Password: login.Passwd,
		TLSConfig: login.TLS, RawModeEnabled: true, HeartbeatPeriod: heartbeat, ReadTimeout: silence,
		// The library would reconnect in the middle of a statement's events.
		DisableRetrySync: true, EventCacheCount: 256, Logger: slog.New(slog.DiscardHandler),
	}
	if f.Server.Facts.MariaDB {
		config.Flavor = mysql.MariaDBFlavor
	}
	cipher, err := f.Server.Record(ctx, "SHOW SESSION STATUS LIKE 'Ssl_cipher'")
	if login.AllowFallbackToPlaintext && cipher["value"] == "" {
		config.TLSConfig = nil
	}
	return config, err
}

func (f *Follower) read(ctx context.Context, stream *replication.BinlogStreamer) {
	defer close(f.done)
	for err := error(nil); err == nil; {
		var event *replication.BinlogEvent
		var changes []Change
		if event, err = stream.GetEvent(ctx); err != nil {
			err = fmt.Errorf("read the binlog: %w", err)
		} else {
			err = f.decoder.each(event.RawData, func(e *replication.BinlogEvent) error {
				more, err := f.changesIn(e)
				changes = append(changes, more...)
				return err
			})
		}
		f.mu.Lock()
		f.err = f.Server.Failed(err)
		if err == nil {
			f.changes = append(f.changes, changes...)
			f.advance(event)
		}
		f.moved.Broadcast()
		f.mu.Unlock()
		if len(changes) > 0 && err == nil {
			_ = f.await(ctx, func() bool { return len(f.changes) < maxChanges }) // the next read fails likewise
		}
	}
}

func (f *Follower) advance(event *replication.BinlogEvent) {
	f.started = true
	at := Position{f.reached.ServerID, f.reached.File, int64(event.Header.LogPos)}
	if rotate, ok := event.Event.(*replication.RotateEvent); ok {
		at.File, at.Offset = string(rotate.NextLogName), int64(rotate.Position)
	}
	kind := event.Header.EventType
	if kind == replication.HEARTBEAT_EVENT || kind == replication.HEARTBEAT_LOG_EVENT_V2 || !f.reached.Before(at) {
		return
	}
	f.reached = at
	if kind != replication.TABLE_MAP_EVENT && !holdsRows(kind) { // rows cannot be read without the map before them
		f.safe = at
	}
}

func (f *Follower) await(ctx context.Context, ready func() bool) error {
	defer context.AfterFunc(ctx, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.moved.Broadcast()
	})()
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.err == nil && !ready() {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		f.moved.Wait()
	}
	return f.err
}

// Reach waits until every event before a position has been read, and reports
// whether it has. It returns sooner if changes must be taken first.
func (f *Follower) Reach(ctx context.Context, p Position) (reached bool, err error) {
	err = f.await(ctx, func() bool {
		reached = !f.reached.Before(p)
		return reached || len(f.changes) >= maxChanges
	})
	return reached, err
}

// Take returns the changes since the last call. Once they are applied, a later run may start at the position.
func (f *Follower) Take() ([]Change, Position, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changes := f.changes
	f.changes = nil
	f.moved.Broadcast()
	return changes, f.safe, f.err
}

// Close stops reading.
func (f *Follower) Close() {
	f.stop()
	<-f.done
	f.syncer.Close()
}
