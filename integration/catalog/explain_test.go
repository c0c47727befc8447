package catalog_test

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/shard"
)

func TestExplainShowsTheLookupOfACreate(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		db := s.migrated(t, s.table(&UniqueUser{}))
		for _, session := range []*gorm.DB{db, db.Clauses(clause.OnConflict{DoNothing: true})} {
			e, err := shard.Explain(session, func(tx *gorm.DB) *gorm.DB { return tx.Create(&User{3, "kiwi"}) })
			check(t, err)
			exec(t, s.main.Direct, "DELETE FROM users_1", "DELETE FROM "+s.lookups(t)[0])
			for _, statement := range e.Statements {
				_, err := s.main.Direct.Exec(statement.SQL, statement.Args...)
				check(t, err)
			}
			equal(t, "entries", fmt.Sprint(list(t, s.main.Direct, "SELECT CONCAT(email, gormshard_slot) FROM "+s.lookups(t)[0])), "[kiwi3]")
			equal(t, "rows", s.fromShards(t, "SELECT email FROM users_#"), "kiwi")
		}
	})
}

func TestExplainRefusesWhatOneServerWritesDoes(t *testing.T) {
	onTwo(t, func(t *testing.T, s site) {
		tables := []shard.Table{s.table(&UniqueUser{}), s.table(&Note{})}
		lax, err := s.tryStart(t, tables...)
		check(t, errors.Join(err, lax.AutoMigrate(&UniqueUser{}, &Note{}), lax.Create(&User{1, "a"}).Error))
		db, plugin := plain(t, s.main), shard.New(shard.Config{Tables: tables, OneServerWrites: true, Servers: map[string]*sql.DB{"second": s.second.Open(t)}})
		check(t, db.Use(plugin))
		defer plugin.Close()
		for name, c := range map[string]struct {
			call    func(tx *gorm.DB) *gorm.DB
			refused bool
		}{
			"a batch":                 {func(tx *gorm.DB) *gorm.DB { return tx.Create([]Note{{1, "a"}, {2, "b"}}) }, true},
			"a batch on one server":   {func(tx *gorm.DB) *gorm.DB { return tx.Create([]Note{{3, "a"}, {5, "b"}}) }, false},
			"every shard":             {func(tx *gorm.DB) *gorm.DB { return tx.Exec("UPDATE notes SET text = 'x'") }, true},
			"one key":                 {func(tx *gorm.DB) *gorm.DB { return tx.Exec("UPDATE notes SET text = 'x' WHERE id = 3") }, false},
			"a read":                  {func(tx *gorm.DB) *gorm.DB { return tx.Find(&[]Note{}) }, false},
			"a row and its entry":     {func(tx *gorm.DB) *gorm.DB { return tx.Create(&User{3, "c"}) }, true},
			"both on the main server": {func(tx *gorm.DB) *gorm.DB { return tx.Create(&User{4, "d"}) }, false},
			"a computed value":        {func(tx *gorm.DB) *gorm.DB { return tx.Exec("INSERT INTO users VALUES (5, LOWER('E'))") }, true},
			"a change of an entry":    {func(tx *gorm.DB) *gorm.DB { return tx.Exec("UPDATE users SET email = 'z' WHERE id = 1") }, true},
			"the next transaction":    {func(tx *gorm.DB) *gorm.DB { return tx.Exec("SET TRANSACTION READ ONLY") }, true},
			"a delete with an entry":  {func(tx *gorm.DB) *gorm.DB { return tx.Delete(&User{ID: 1}) }, true},
		} {
			_, err := shard.Explain(db, c.call)
			equal(t, name+" is refused by Explain", errors.Is(err, shard.ErrUnsupported), c.refused)
			equal(t, name+" is refused when run", errors.Is(c.call(db).Error, shard.ErrUnsupported), c.refused)
		}

		tx := db.Begin()
		defer tx.Rollback()
		check(t, tx.Create(&Note{7, "on the second server"}).Error)
		onMain := func(tx *gorm.DB) *gorm.DB { return tx.Create(&Note{8, "on the main server"}) }
		_, err = shard.Explain(tx, onMain)
		wantMessage(t, err, "has written on server second and would write on main")
		equal(t, "the refusal when run", fmt.Sprint(onMain(tx).Error), fmt.Sprint(err))
	})
}
