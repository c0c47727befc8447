package shard_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// The examples run on a real server, each in a database of its own.
var (
	server    *devserver.Server
	databases []string
)

func TestMain(m *testing.M) {
	ctx := context.Background()
	var err error
	if server, err = devserver.Obtain(ctx, testdb.Kinds()[0], nil); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	for _, name := range databases {
		err = errors.Join(err, server.DropDatabase(ctx, name))
	}
	if err = errors.Join(err, server.Stop()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// openEmpty opens GORM on an empty database.
func openEmpty() *gorm.DB {
	db, err := gorm.Open(mysql.Open(emptyDSN()), &gorm.Config{Logger: logger.Discard})
	check(err)
	return db
}

func emptyDSN() string {
	name, err := server.CreateDatabase(context.Background())
	check(err)
	databases = append(databases, name)
	return server.DSN(name)
}

// openShop shards users and their orders four ways.
func openShop(config shard.Config) (*gorm.DB, *shard.Plugin) {
	config.Tables = []shard.Table{{Model: &User{}, Shards: 4}, {Model: &Order{}, Shards: 4, Key: "user_id"}}
	db, plugin := openEmpty(), shard.New(config)
	check(db.Use(plugin))
	check(db.AutoMigrate(&User{}, &Order{}))
	return db, plugin
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
