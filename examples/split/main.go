// Split moves a table to 16 shards while eight goroutines write to it, and then
// looks for every write. Run it with `go run ./examples/split`.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

const (
	shards  = 16
	writers = 8
)

// User is an ordinary GORM model.
type User struct {
	ID     int64
	Name   string `gorm:"size:64"`
	Logins int64
}

func main() {
	rows := flag.Int("rows", 50_000, "rows in the table at the start")
	flag.Parse()
	devserver.Main("split", func(ctx context.Context) error {
		return devserver.WithDatabase(ctx, os.Stderr, func(dsn string) error { return run(ctx, dsn, max(*rows, 1)) })
	})
}

func run(ctx context.Context, dsn string, rows int) error {
	db, err := gorm.Open(mysql.Open(dsn), &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return err
	}
	// The table is older than the plugin, so it stays unsplit for now.
	if err := db.AutoMigrate(&User{}); err != nil {
		return err
	}
	if err := db.CreateInBatches(make([]User, rows), 1000).Error; err != nil {
		return err
	}
	plugin := shard.New(shard.Config{Tables: []shard.Table{{Model: &User{}, Shards: shards}}})
	if err := db.Use(plugin); err != nil {
		return err
	}
	defer plugin.Close()
	fmt.Printf("\nOne table has %d users, and %d goroutines keep adding more.\n", rows, writers)

	var done atomic.Bool
	var created atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range writers {
		group.Go(func() error {
			for ; !done.Load(); time.Sleep(10 * time.Millisecond) {
				if err := signUp(db.WithContext(ctx)); err != nil {
					return err
				}
				created.Add(1)
			}
			return nil
		})
	}
	group.Go(func() error {
		defer done.Store(true)
		if err := splitUsers(ctx, dsn); err != nil {
			return err
		}
		time.Sleep(time.Second / 2) // the writers go on, on the shards
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return count(dsn, int64(rows), created.Load())
}

// signUp knows nothing of the split.
func signUp(db *gorm.DB) error {
	user := User{Name: "new"}
	if err := db.Create(&user).Error; err != nil {
		return err
	}
	return db.Model(&user).Update("logins", gorm.Expr("logins + 1")).Error
}

// splitUsers does what `shardctl split users --shards 16 --yes` does.
func splitUsers(ctx context.Context, dsn string) error {
	admin, err := split.Open(ctx, dsn, nil)
	if err != nil {
		return err
	}
	defer admin.Close()
	began, last := time.Now(), ""
	_, err = admin.Split(ctx, "users", split.Options{Shards: shards, Progress: func(p split.Progress) {
		if p.Step != last {
			fmt.Printf("  %6.3f s  %s\n", time.Since(began).Seconds(), p.Step)
		}
		last = p.Step
	}})
	return err
}

// count looks at the shards without the plugin.
func count(dsn string, old, created int64) error {
	direct, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	defer direct.Close()
	var users, logins int64
	for i := range shards {
		var rows, sum int64
		query := fmt.Sprintf("SELECT COUNT(*), COALESCE(SUM(logins), 0) FROM users_%02d WHERE id %% ? = ?", i)
		if err := direct.QueryRow(query, shards, i).Scan(&rows, &sum); err != nil {
			return err
		}
		users, logins = users+rows, logins+sum
	}
	fmt.Printf("The writers made %d users and updated each once. The %d shards have %d users and %d updates.\n", created, shards, users, logins)
	if users != old+created || logins != created {
		return errors.New("the shards do not hold what was written")
	}
	fmt.Println("No write failed, and none is missing.")
	return nil
}
