package ids_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/redisid"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

// A watchedQueue is a real queue that notes what is returned to it.
type watchedQueue struct {
	*redisid.Queue
	returned ledger
}

func (w *watchedQueue) Return(ctx context.Context, name string, ids []int64) error {
	w.returned.record(ids...)
	return w.Queue.Return(ctx, name, ids)
}

func watchQueue(t *testing.T, d *testdb.Database) *watchedQueue {
	return &watchedQueue{Queue: redisQueue.siteIn(t, d).instance(t).queue(redisid.QueueOptions{Withhold: redisid.Vanity})}
}

var tooLong = strings.Repeat("n", 21)

func TestClaimedNumberDoesNotMoveTheSequence(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		queue, s := watchQueue(t, d), site{DSN: d.DSN}
		db := openProgram(t, s, fewShards, queue)
		expectIDs(t, create(t, db, 1), 1)
		for _, vanity := range []int64{88888, 123456, 1314520} {
			check(t, queue.Claim(t.Context(), users, vanity))
		}
		check(t, db.Create(&User{ID: 88888}).Error)
		expectIDs(t, create(t, db, 1), 2)

		mixed := []User{{ID: 123456}, {}}
		check(t, db.Create(&mixed).Error)
		expectIDs(t, []int64{mixed[0].ID, mixed[1].ID}, 123456, 3)

		// Nor does the next program take the number for the highest ID, even through a Buffer.
		restarted := openProgram(t, s, fewShards, closing(t, idsource.NewBuffer(queue, nil)))
		check(t, restarted.Create(&User{ID: 1314520}).Error)
		expectIDs(t, create(t, restarted, 1), 4)
		expectStored(t, d, fewShards, []int64{1, 2, 3, 4, 88888, 123456, 1314520})
	})
}

func TestRejectedRowReturnsItsIDOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		queue := watchQueue(t, d)
		db := openProgram(t, site{DSN: d.DSN}, fewShards, queue)
		rejected := User{Name: tooLong}
		expectError(t, db.Create(&rejected).Error, "too long")
		expectIDs(t, append(queue.returned.ids, rejected.ID), 1, 0)
		expectIDs(t, create(t, db, 2), 1, 2)

		// The first shards of this batch have taken their rows by the time one is rejected.
		for _, db := range []*gorm.DB{db, db.Session(&gorm.Session{SkipDefaultTransaction: true})} {
			queue.returned.ids = nil
			expectError(t, db.Create([]User{{Name: tooLong}, {}, {}, {}}).Error, "too long")
			expectIDs(t, queue.returned.ids, 3, 4, 5, 6)
		}

		queue.returned.ids = nil
		check(t, db.Transaction(func(tx *gorm.DB) error {
			expectError(t, tx.Create([]User{{Name: tooLong}, {}}).Error, "too long")
			return nil // commits whatever the failed statement left
		}))
		expectIDs(t, queue.returned.ids, 3, 4)
		expectStored(t, d, fewShards, []int64{1, 2})
		expectIDs(t, create(t, db, 5), 3, 4, 5, 6, 7)

		queue.returned.ids = nil
		expectError(t, db.Create(&User{ID: 7}).Error, "Duplicate")
		expectIDs(t, queue.returned.ids) // the caller's own ID is not the queue's
	})
}

func TestRejectedRowReturnsItsIDThroughABuffer(t *testing.T) {
	d := testdb.New(t, anyKind())
	queue := watchQueue(t, d)
	db := openProgram(t, site{DSN: d.DSN}, fewShards, closing(t, idsource.NewBuffer(queue, nil)))
	expectError(t, db.Create(&User{Name: tooLong}).Error, "too long")
	expectIDs(t, queue.returned.ids, 1)
	if ids := create(t, db, 40); !slices.Contains(ids, 1) {
		t.Errorf("the ID 1 is not among the next ones, %v", ids)
	}
}

func TestTakenIDIsNotReturned(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		queue := watchQueue(t, d)
		db := openProgram(t, site{DSN: d.DSN}, fewShards, queue)
		create(t, db, 1)
		execute(t, d.Direct, "INSERT INTO users_2 (id, name) VALUES (2, 'earlier')")
		expectIDs(t, create(t, db, 1), 3)
		expectIDs(t, queue.returned.ids)
		if name := storedUsers(t, d.Direct, fewShards)[2]; name != "earlier" {
			t.Errorf("the earlier row is now named %q", name)
		}
	})
}

// The server stores the row, and its reply never arrives.
func TestUnknownOutcomeReturnsNoID(t *testing.T) {
	for _, ending := range []string{"BrokenConnection", "CancelledCall"} {
		t.Run(ending, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, d *testdb.Database) {
				var net network
				queue := watchQueue(t, d)
				db := openProgram(t, site{DSN: net.throughDSN(t, d.DSN)}, 1, queue).Session(&gorm.Session{SkipDefaultTransaction: true})
				must(db.DB()).SetMaxOpenConns(1)
				for range 3 { // so that the next INSERT is prepared already
					check(t, db.Create(&User{}).Error)
				}

				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				cure := net.swallowReplies(t)
				outcome := make(chan error, 1)
				go func() { outcome <- db.WithContext(ctx).Create(&User{}).Error }()
				eventually(t, "the row is stored", func() bool { return len(storedUsers(t, d.Direct, 1)) == 4 })
				if ending == "CancelledCall" {
					cancel()
					eventually(t, "the call has ended", func() bool { return len(outcome) == 1 })
				}
				if cure(); <-outcome == nil {
					t.Fatal("a create whose reply was lost reported success")
				}

				expectIDs(t, queue.returned.ids)
				expectIDs(t, create(t, db, 1), 5)
				expectStored(t, d, 1, []int64{1, 2, 3, 4, 5})
			})
		})
	}
}
