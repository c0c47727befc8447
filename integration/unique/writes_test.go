package unique_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// Each statement runs on one plain table too, and must have the same outcome.
var script = []string{
	"INSERT INTO users (id, email, team, seat) VALUES (1, 'a@x', 1, 1), (2, 'b@x', 1, 2), (3, NULL, 1, NULL), (4, NULL, 1, NULL), (5, 'e@x', 2, 1)",
	"INSERT INTO users (id, email) VALUES (6, 'A@X')",
	"INSERT INTO users (id, email) VALUES (6, 'a@x  ')",
	"INSERT INTO users (id, email) VALUES (6, 'f@x'), (7, 'f@x')",
	"INSERT INTO users (id, team, seat) VALUES (7, 1, 2)",
	"INSERT INTO users (id, email) VALUES (7, CONCAT('b', '@x'))",
	"INSERT INTO users (id, email, team, seat) VALUES (7, CONCAT('g', '@x'), DEFAULT, 1 + 1)",
	"INSERT INTO users (id, email) VALUES (1, 'unused@x')",
	"INSERT INTO users (id, email) SELECT id + 21, CONCAT('copy', email) FROM users WHERE id < 3",
	"INSERT INTO users (id, email) SELECT 30, email FROM users WHERE id = 1",
	"UPDATE users SET email = 'b@x' WHERE id = 1",
	"UPDATE users SET email = 'A@x', name = 'same to the collation' WHERE id = 1",
	"UPDATE users SET email = 'c@x' WHERE id IN (3, 4)",
	"UPDATE users SET email = 'c@x' WHERE id = 3",
	"UPDATE users SET email = NULL WHERE email = 'c@x'",
	"UPDATE users SET email = 'c@x' WHERE id = 4",
	"UPDATE users SET email = 'nobody@x' WHERE id = 999",
	"UPDATE users SET email = CONCAT('new', email) WHERE id > 20",
	"UPDATE users SET email = REPLACE(email, 'e@', 'b@') WHERE id = 5",
	"UPDATE users SET team = 1 WHERE id = 5",
	"UPDATE users SET seat = seat + 10 WHERE team = 1 ORDER BY id DESC LIMIT 3",
	"UPDATE users AS u JOIN users AS v ON v.id = u.id SET u.email = CONCAT('j', v.email) WHERE u.id = 7",
	"INSERT INTO users (id, email, name) VALUES (8, 'b@x', 'upserted') ON DUPLICATE KEY UPDATE name = VALUES(name)",
	"INSERT INTO users (id, email, name) VALUES (8, 'h@x', 'new'), (9, 'h@x', 'again') ON DUPLICATE KEY UPDATE name = VALUES(name)",
	"INSERT INTO users (id, email) VALUES (8, 'i@x') ON DUPLICATE KEY UPDATE email = VALUES(email)",
	"INSERT INTO users (id, email) VALUES (8, 'b@x') ON DUPLICATE KEY UPDATE email = VALUES(email)",
	"INSERT INTO users (id, email) VALUES (8, 'b@x') ON DUPLICATE KEY UPDATE name = 'by its ID'",
	"INSERT INTO users (id, email) VALUES (8, 'spare@x') ON DUPLICATE KEY UPDATE id = id",
	"INSERT INTO users (id, email) VALUES (11, 'i@x') ON DUPLICATE KEY UPDATE email = CONCAT('old', email)",
	"INSERT INTO users (id, email, team, seat) VALUES (11, 'k@x', 2, 1) ON DUPLICATE KEY UPDATE name = 'by its seat'",
	"INSERT IGNORE INTO users (id, email) VALUES (11, 'b@x'), (12, 'l@x'), (13, 'l@x'), (1, 'm@x')",
	"REPLACE INTO users (id, email, team, seat) VALUES (15, 'l@x', 2, 1)",
	"REPLACE INTO users (id, email) VALUES (15, 'n@x')",
	"DELETE FROM users WHERE email = 'B@x'",
	"INSERT INTO users (id, email) VALUES (16, 'b@x')",
	"DELETE FROM users WHERE id > 4 ORDER BY id LIMIT 2",
	"INSERT INTO users (id, email) VALUES (40, '0123')",
	"REPLACE INTO users (id, email) VALUES (41, 123)",
	"INSERT INTO users (id, email, team, seat) VALUES (42, 123, '9', '09') ON DUPLICATE KEY UPDATE name = 'by a number'",
	"INSERT IGNORE INTO users (id, email) VALUES (43, '" + strings.Repeat("long", 20) + "')",
	"TRUNCATE users",
	"INSERT INTO users (id, email) VALUES (2, 'a@x')",
}

func TestLikeOneTable(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		reference := testdb.New(t, s.main.Kind)
		db, plain := s.open(t, shard.Table{Model: &User{}}), openPlain(t, reference)
		check(t, plain.AutoMigrate(&User{}))
		const row = "SELECT CONCAT_WS('|', id, email, team, seat, name) FROM "
		for _, statement := range script {
			got, want := db.Exec(statement), plain.Exec(statement)
			equal(t, statement, fmt.Sprint(got.RowsAffected, got.Error), fmt.Sprint(want.RowsAffected, want.Error))
			if got, want := s.stored(t, row+"users_#"), list(t, reference.Direct, row+"users"); !slices.Equal(got, want) {
				t.Fatalf("after %s:\n got %q\nwant %q", statement, got, want)
			}
			s.checkLookup(t, "email")
			s.checkLookup(t, "team, seat")
		}
	})
}

func TestGORMCalls(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		db := s.open(t, shard.Table{Model: &User{}})
		db.TranslateError = true
		ann, bob := User{Email: new("ann@x")}, User{Email: new("bob@x")}
		check(t, db.Create([]*User{&ann, &bob}).Error)

		twice := []User{{Email: new("eve@x")}, {Email: new("EVE@x")}}
		equal(t, "a batch with one email twice", db.Create(&twice).Error, gorm.ErrDuplicatedKey)
		equal(t, "the IDs that it keeps", twice[0].ID+twice[1].ID, 0)
		bob.Email = ann.Email
		equal(t, "Save with a taken email", db.Save(&bob).Error, gorm.ErrDuplicatedKey)
		bob.Email = new("rob@x")
		check(t, db.Save(&bob).Error)

		for range shards { // whichever shard the new ID names
			again := User{Email: new("ann@x"), Name: "upserted"}
			check(t, db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&again).Error)
			equal(t, "the ID after an upsert", again.ID, ann.ID)
		}
		check(t, db.Delete(&ann).Error)
		equal(t, "the email of a soft-deleted row", db.Create(&User{Email: ann.Email}).Error, gorm.ErrDuplicatedKey)
		check(t, db.Unscoped().Delete(&ann).Error)

		undo := errors.New("undo")
		equal(t, "a rollback", db.Transaction(func(tx *gorm.DB) error {
			check(t, tx.Create(&User{Email: ann.Email}).Error)
			equal(t, "a second in the transaction", tx.Create(&User{Email: ann.Email}).Error, gorm.ErrDuplicatedKey)
			check(t, tx.First(&User{}, "email = ?", ann.Email).Error)
			return undo
		}), undo)
		check(t, db.Create(&User{Email: ann.Email}).Error)
		equal(t, "emails", fmt.Sprint(s.stored(t, "SELECT email FROM users_#")), "[ann@x rob@x]")
		s.checkLookup(t, "email")
	})
}

func TestRace(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		db := s.open(t, shard.Table{Model: &User{}})
		db.TranslateError = true
		for round := range 3 {
			errs := make([]error, 32)
			var callers sync.WaitGroup
			for i := range errs {
				callers.Go(func() { errs[i] = db.Create(&User{Email: new(fmt.Sprint(round, "@x"))}).Error })
			}
			callers.Wait()
			others := slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, gorm.ErrDuplicatedKey) })
			equal(t, "outcomes other than a duplicate", fmt.Sprint(others), "[<nil>]")
		}
		equal(t, "emails", fmt.Sprint(s.stored(t, "SELECT email FROM users_#")), "[0@x 1@x 2@x]")
	})
}

// Dying disconnects in its hook, after the lookup and the row are written and before the commit.
type Dying struct {
	User
	kill func(*gorm.DB) error
}

func (Dying) TableName() string { return "users" }

func (d *Dying) AfterCreate(tx *gorm.DB) error { return d.kill(tx) }

func TestValueIsFreeAfterAKill(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		db := s.open(t, shard.Table{Model: &User{}})
		err := db.Create(&Dying{User{ID: 1, Email: new("a@x")}, func(tx *gorm.DB) error {
			var session int64
			check(t, tx.Raw("SELECT CONNECTION_ID()").Scan(&session).Error)
			_, err := s.main.Direct.Exec(fmt.Sprint("KILL ", session))
			return err
		}}).Error
		if err == nil {
			t.Fatal("the create outlived its connection")
		}
		check(t, db.Create(&User{ID: 2, Email: new("a@x")}).Error)
		equal(t, "users", fmt.Sprint(s.stored(t, "SELECT id FROM users_#")), "[2]")
		s.checkLookup(t, "email")
	})
}

type Owner struct {
	ID      int64
	Handles []Handle `gorm:"constraint:OnDelete:CASCADE"`
}

type Handle struct {
	ID      int64
	OwnerID int64
	Name    string `gorm:"size:20"`
	Folded  string `gorm:"->;type:varchar(20) AS (LOWER(name)) STORED;unique"`
}

func TestGeneratedColumnAndCascade(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		db := s.open(t, shard.Table{Model: &Owner{}}, shard.Table{Model: &Handle{}, Key: "owner_id"})
		db.TranslateError = true
		check(t, db.Create([]Owner{{ID: 1, Handles: []Handle{{Name: "Ann"}}}, {ID: 2, Handles: []Handle{{Name: "Bob"}}}}).Error)
		equal(t, "a create", db.Create(&Handle{OwnerID: 2, Name: "ANN"}).Error, gorm.ErrDuplicatedKey)
		equal(t, "an update", db.Model(&Handle{}).Where("owner_id = 2").Update("name", "ann").Error, gorm.ErrDuplicatedKey)

		check(t, db.Delete(&Owner{ID: 1}).Error) // the cascade leaves an entry without its row
		equal(t, "a read", db.First(&Handle{}, "folded = 'ann'").Error, gorm.ErrRecordNotFound)
		check(t, db.Create(&Handle{OwnerID: 2, Name: "ANN"}).Error)
		equal(t, "handles", fmt.Sprint(s.stored(t, "SELECT CONCAT(owner_id, name) FROM handles_#")), "[2ANN 2Bob]")

		many := func(owner int64) []Handle {
			handles := make([]Handle, 600) // more than one batch of entries
			for i := range handles {
				handles[i] = Handle{OwnerID: owner, Name: fmt.Sprint(i)}
			}
			return handles
		}
		check(t, errors.Join(db.Create(many(2)).Error, db.Delete(&Owner{ID: 2}).Error, db.Create(&Owner{ID: 4}).Error))
		check(t, db.Create(many(4)).Error)
	})
}

type Visit struct {
	ID    int64
	Day   time.Time `gorm:"type:date;uniqueIndex:visit"`
	At    time.Time `gorm:"uniqueIndex:visit"`
	Price float64   `gorm:"type:decimal(6,2);uniqueIndex:visit"`
	Code  string    `gorm:"type:binary(4);uniqueIndex:visit"`
}

func TestUpsertOfValuesThatTheServerRounds(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		db, now := s.open(t, shard.Table{Model: &Visit{}}), time.Date(2025, 3, 4, 5, 6, 7, 123_456_789, time.UTC)
		for range shards {
			check(t, db.Clauses(clause.OnConflict{DoNothing: true}).Create(&Visit{Day: now, At: now, Price: 1.234, Code: "a"}).Error)
		}
		equal(t, "visits", len(s.stored(t, "SELECT id FROM visits_#")), 1)
	})
}

// One locks the row first and the other the entry, which on two servers could wait for ever.
func TestDeleteAgainstUpsert(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db := site{d, testdb.New(t, d.Kind), []string{"main", "b"}}.open(t, shard.Table{Model: &User{}})
		var rivals sync.WaitGroup
		for _, statement := range []string{"DELETE FROM users WHERE id = 1", "INSERT INTO users (id, email) VALUES (1, 'a@x') ON DUPLICATE KEY UPDATE name = 'x'"} {
			rivals.Go(func() {
				for i := 0; i < 40 && !t.Failed(); i++ {
					if err := db.Exec(statement).Error; err != nil {
						t.Errorf("%s: %v", statement, err)
					}
				}
			})
		}
		rivals.Wait()
	})
}

func TestSafeUpdates(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		db := s.open(t, shard.Table{Model: &User{}})
		check(t, db.Create(&User{}).Error)
		err := db.Connection(func(conn *gorm.DB) error {
			return conn.Exec("SET sql_safe_updates = 1").Exec("DELETE FROM users").Error
		})
		equal(t, "refused", errors.Is(err, shard.ErrUnsupported), true)
		equal(t, "users", len(s.stored(t, "SELECT id FROM users_#")), 1)
	})
}
