package catalog_test

import (
	"errors"
	"testing"
)

func TestCreateWaitsForItsIDWhileAnIndexIsAdded(t *testing.T) {
	onTwo(t, func(t *testing.T, s site) {
		users, paused := s.table(&User{}), s.table(&User{})
		source := pausedSource{make(chan struct{}, 1), make(chan struct{})}
		paused.IDs = source
		db, late := s.migrated(t, users), s.start(t, paused)
		check(t, late.Create(&User{1, "kiwi"}).Error) // the next one need not read the schema, which would hold the ALTER up
		created := make(chan error, 1)
		go func() { created <- late.Create(&User{Email: "kiwi"}).Error }()
		<-source.asked

		check(t, db.AutoMigrate(&UniqueUser{}))
		close(source.resume)
		wantNumber(t, <-created, 1062)
		equal(t, "rows", s.fromShards(t, "SELECT CONCAT(id, email) FROM users_#"), "1kiwi")
	})
}

func TestFillWaitsForAWriteThatHasBeenSent(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		users := s.table(&User{})
		db := s.migrated(t, users)
		check(t, db.Create(&User{1, "kiwi"}).Error)
		s.onShards(t, "ALTER TABLE users_# ADD UNIQUE INDEX idx_users_email (email)")
		// This stands for a statement that has reached its shard and has yet to store its row.
		slow, err := s.main.Direct.BeginTx(t.Context(), nil)
		check(t, err)
		_, err = slow.Exec("DELETE FROM users_0 WHERE id = 2")
		check(t, err)

		migrated := make(chan error, 1)
		go func() { migrated <- db.AutoMigrate(&UniqueUser{}) }()
		eventually(t, "the migration waits", func() bool {
			return len(migrated) > 0 || len(list(t, s.main.Direct, "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE 'Waiting for table%'")) > 0
		})
		_, err = slow.Exec("INSERT INTO users_0 VALUES (2, 'kiwi')")
		check(t, errors.Join(err, slow.Commit()))
		wantNumber(t, <-migrated, 1062)
	})
}
