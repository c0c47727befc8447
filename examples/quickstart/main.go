// Quickstart creates users from many goroutines, reads some back by uid, and
// shows how many rows each shard holds. Run it with `make demo`, or on Vitess with `make demo-vitess`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/shard"
)

const (
	shards     = 16
	goroutines = 16
	usersEach  = 125
)

// User is an ordinary GORM model.
type User struct {
	UID  int64  `gorm:"column:uid;primaryKey"`
	Name string `gorm:"size:64"`
}

func main() {
	vitess := flag.Bool("vitess", false, "run on a throwaway Vitess")
	flag.Parse()
	devserver.Main("quickstart", func(ctx context.Context) error {
		if *vitess {
			return onVitess(ctx)
		}
		return devserver.WithDatabase(ctx, os.Stderr, func(dsn string) error { return run(ctx, dsn, tablesIn(dsn)) })
	})
}

// run is the same on MySQL and on Vitess. It needs places only to show where the rows are.
func run(ctx context.Context, dsn string, places []place) (err error) {
	db, err := gorm.Open(mysql.Open(dsn), &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return err
	}
	plugin := shard.New(shard.Config{Tables: []shard.Table{{Model: &User{}, Shards: shards}}})
	if err := db.Use(plugin); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plugin.Close()) }()

	db = db.WithContext(ctx)
	if err := db.AutoMigrate(&User{}); err != nil {
		return err
	}
	users, err := createUsers(db)
	if err != nil {
		return err
	}
	if err := readBack(db, places, users[0], users[len(users)/2], users[len(users)-1]); err != nil {
		return err
	}
	return showRows(ctx, places)
}

func createUsers(db *gorm.DB) ([]User, error) {
	users := make([]User, goroutines*usersEach)
	var group errgroup.Group
	for g := range goroutines {
		group.Go(func() error {
			for i := g * usersEach; i < (g+1)*usersEach; i++ {
				users[i].Name = fmt.Sprintf("user-%d", i)
				if err := db.Create(&users[i]).Error; err != nil { // sets UID and picks the shard
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	fmt.Printf("\nCreated %d users from %d goroutines.\n", len(users), goroutines)
	return users, nil
}

func readBack(db *gorm.DB, places []place, created ...User) error {
	fmt.Printf("\nRead back by uid, each from the one shard that uid %% %d names:\n", len(places))
	for _, want := range created {
		var user User
		if err := db.First(&user, want.UID).Error; err != nil {
			return err
		}
		if user != want {
			return fmt.Errorf("created %+v, but read %+v", want, user)
		}
		fmt.Printf("  uid %-5d %-10s %s\n", user.UID, user.Name, places[user.UID%int64(len(places))].name)
	}
	return nil
}
