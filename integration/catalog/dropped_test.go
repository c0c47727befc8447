package catalog_test

import (
	"context"
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

// A pausedSource holds a Create up after it has been planned.
type pausedSource struct{ asked, resume chan struct{} }

func (p pausedSource) Reserve(ctx context.Context, _ string, _ int) ([]int64, error) {
	select {
	case p.asked <- struct{}{}:
	default:
	}
	select {
	case <-p.resume:
		return []int64{2}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (pausedSource) AdvancePast(context.Context, string, int64) error { return nil }

func TestTableCreatedAgainUnderARunningProcess(t *testing.T) {
	for name, c := range map[string]struct {
		next  shard.Table
		table string
	}{
		"more shards":    {shard.Table{Model: &User{}, Shards: 4}, "users_g2_2"},
		"a unique index": {shard.Table{Model: &UniqueUser{}, Shards: 2}, "users_g2_0"},
		"the same":       {shard.Table{Model: &User{}, Shards: 2}, "users_0"},
	} {
		t.Run(name, func(t *testing.T) {
			onOne(t, func(t *testing.T, s site) {
				source := pausedSource{make(chan struct{}, 1), make(chan struct{})}
				old := s.migrated(t, shard.Table{Model: &User{}, Shards: 2, IDs: source})
				old = old.Session(&gorm.Session{SkipDefaultTransaction: true}) // DropTable would wait for a transaction
				created := make(chan error, 1)
				go func() { created <- old.Create(&User{Email: "late"}).Error }()
				<-source.asked

				db := s.start(t, c.next)
				check(t, db.Migrator().DropTable(&User{}))
				check(t, db.AutoMigrate(c.next.Model))
				close(source.resume)
				check(t, <-created)
				equal(t, c.table, fmt.Sprint(list(t, s.main.Direct, "SELECT email FROM "+c.table)), "[late]")
				check(t, db.First(&User{}, 2).Error)
				check(t, db.First(&User{}, "email = ?", "late").Error)
			})
		})
	}
}
