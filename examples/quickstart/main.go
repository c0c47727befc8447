// Quickstart creates users from many goroutines, reads some back by uid, and
// shows how many rows each physical table holds. Run it with `make demo`.
package main

import (
	"context"
	"database/sql"
	"errors"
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
	devserver.Main("quickstart", func(ctx context.Context) error {
		return devserver.WithDatabase(ctx, os.Stderr, func(dsn string) error { return run(ctx, dsn) })
	})
}

func run(ctx context.Context, dsn string) (err error) {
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
	if err := readBack(db, users[0], users[len(users)/2], users[len(users)-1]); err != nil {
		return err
	}
	return showTables(ctx, dsn)
}

func createUsers(db *gorm.DB) ([]User, error) {
	users := make([]User, goroutines*usersEach)
	var group errgroup.Group
	for g := range goroutines {
		group.Go(func() error {
			for i := g * usersEach; i < (g+1)*usersEach; i++ {
				users[i].Name = fmt.Sprintf("user-%d", i)
				if err := db.Create(&users[i]).Error; err != nil { // sets UID and picks the table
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

func readBack(db *gorm.DB, created ...User) error {
	fmt.Printf("\nRead back by uid, each from table uid %% %d:\n", shards)
	for _, want := range created {
		var user User
		if err := db.First(&user, want.UID).Error; err != nil {
			return err
		}
		if user != want {
			return fmt.Errorf("created %+v, but read %+v", want, user)
		}
		fmt.Printf("  uid %-5d %-10s users_%02d\n", user.UID, user.Name, user.UID%shards)
	}
	return nil
}

// showTables looks at the database without the plugin.
func showTables(ctx context.Context, dsn string) error {
	direct, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	defer direct.Close()

	fmt.Println("\nRows in each physical table, over a direct connection:")
	total := 0
	for i := range shards {
		table := fmt.Sprintf("users_%02d", i)
		var rows int
		err := direct.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+table+" WHERE uid % ? = ?", shards, i).Scan(&rows)
		if err != nil {
			return err
		}
		fmt.Printf("  %s %5d\n", table, rows)
		total += rows
	}
	fmt.Printf("  total    %5d\n", total)
	if total != goroutines*usersEach {
		return errors.New("some users are not in the table that their uid names")
	}
	return nil
}
