// Package shardwire has Wire provider sets for the shard plugin: [Set] provides a sharded
// *gorm.DB, and [CounterSet] its IDs. It stands apart so that only programs that use Wire link it.
package shardwire

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"github.com/google/wire"
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/shard"
)

// Set provides a sharded *gorm.DB and its *shard.Plugin. It needs a
// gorm.Dialector, a *gorm.Config and a shard.Config.
var Set = wire.NewSet(shard.New, NewDB)

// CounterSet provides an idsource.Source: a buffered counter in the database of
// a *sql.DB, which it needs.
var CounterSet = wire.NewSet(NewCounter)

// NewDB opens GORM and installs the plugin. The config may be nil. The cleanup
// function closes the plugin, then the dialector's pool.
func NewDB(dialector gorm.Dialector, config *gorm.Config, plugin *shard.Plugin) (*gorm.DB, func(), error) {
	if dialector == nil || plugin == nil {
		return nil, nil, errors.New("shardwire: the dialector or the plugin is nil")
	}
	db, err := gorm.Open(dialector, cmp.Or(config, &gorm.Config{}))
	if err != nil {
		return nil, nil, err
	}
	pool, err := db.DB() // before Use, which puts the plugin's pool in its place
	if err != nil {
		return nil, nil, err
	}
	closeAll := func() error { return errors.Join(plugin.Close(), pool.Close()) }
	if err := db.Use(plugin); err != nil {
		return nil, nil, errors.Join(err, closeAll())
	}
	return db, func() {
		if err := closeAll(); err != nil {
			db.Logger.Error(context.Background(), "shardwire: close: %v", err)
		}
	}, nil
}

// NewCounter returns a buffered [mysqlid.Counter] with the default options. The
// cleanup function closes the buffer and the counter, and leaves the pool open.
func NewCounter(pool *sql.DB) (idsource.Source, func(), error) {
	counter, err := mysqlid.NewCounter(pool, nil)
	if err != nil {
		return nil, nil, err
	}
	buffer := idsource.NewBuffer(counter, nil)
	return buffer, func() { _ = errors.Join(buffer.Close(), counter.Close()) }, nil // Wire's cleanups cannot report, and only unused IDs are at stake
}
