package vitess_test

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/repo"
	"github.com/gormshard/gormshard/shard"
)

func TestRowsAreWhereTheirIDsSay(t *testing.T) {
	s := newSite(t, 4)
	db := s.migrated()
	users := createUsers(t, db, "a", "b", "c", "d", "e", "f", "g", "h")
	for _, user := range users {
		order := Order{UserID: user.ID}
		check(t, db.Create(&order).Error)
		equal(t, "the slot in an order's ID", order.ID%1024, user.ID)
		var found Order
		check(t, db.First(&found, order.ID).Error)
		equal(t, "the order read by its ID", found, order)
	}
	// The shards are in the order of the reversed bits.
	remainders := [][]string{{"0"}, {"2"}, {"1"}, {"3"}}
	equal(t, "users", s.inShards("SELECT DISTINCT id % 4 FROM #users"), remainders)
	equal(t, "orders", s.inShards("SELECT DISTINCT user_id % 4 FROM #orders"), remainders)

	ticket := Ticket{Tenant: "Acme"}
	check(t, db.Create(&ticket).Error)
	equal(t, "the slot in a ticket's ID", uint32(ticket.ID%1024), crc32.ChecksumIEEE([]byte("acme"))%1024)
	for _, spelling := range []any{"Acme", "ACME", "ácme", "ꞛcme"} {
		var found Ticket
		check(t, db.Where("tenant = ?", spelling).First(&found).Error)
	}
	for _, id := range []any{float64(users[2].ID), fmt.Sprintf("%d.0", users[2].ID), fmt.Sprintf("0%d", users[2].ID)} {
		var found User
		check(t, db.Where("id = ?", id).First(&found).Error)
		equal(t, fmt.Sprintf("the user with the ID %#v", id), found.Name, "c")
	}
	refused(t, db.Create(&User{ID: -5}).Error, shard.ErrNoKey, "not negative")
}

// shardsAsked returns the shards in which vtgate runs a statement for a table.
func (s site) shardsAsked(table string, statement shard.Statement) map[string]bool {
	s.t.Helper()
	text := s.connect("").Explain(statement.SQL, statement.Args...)
	rows, err := s.keyspace.Database.Direct.QueryContext(s.t.Context(), "VEXPLAIN /*vt+ EXECUTE_DML_QUERIES */ QUERIES "+text)
	check(s.t, err)
	defer rows.Close()
	asked := map[string]bool{}
	for rows.Next() {
		var n, keyspace, shard, query string
		check(s.t, rows.Scan(&n, &keyspace, &shard, &query))
		if strings.Contains(query, " "+s.prefix+table+" ") {
			asked[shard] = true
		}
	}
	check(s.t, rows.Err())
	return asked
}

func TestKeyedStatementsReachOneShard(t *testing.T) {
	s := newSite(t, 4)
	db := s.migrated()
	user := createUsers(t, db, "ann")[0]
	order, ticket := Order{UserID: user.ID}, Ticket{Tenant: "acme"}
	check(t, errors.Join(db.Create(&order).Error, db.Create(&ticket).Error))
	strict := s.connect("")
	check(t, s.use(strict, shard.Config{Tables: shop, Strict: true}))
	for _, c := range []struct {
		table string
		call  func(*gorm.DB) *gorm.DB
	}{
		{"users", func(tx *gorm.DB) *gorm.DB { return tx.First(&User{}, user.ID) }},
		{"users", func(tx *gorm.DB) *gorm.DB { return tx.First(&User{}, "email = ?", "ANN@x") }},
		{"orders", func(tx *gorm.DB) *gorm.DB { return tx.Find(&[]Order{}, "user_id = ?", user.ID) }},
		{"orders", func(tx *gorm.DB) *gorm.DB { return tx.First(&Order{}, order.ID) }},
		{"orders", func(tx *gorm.DB) *gorm.DB { return tx.Save(&order) }},
		{"tickets", func(tx *gorm.DB) *gorm.DB { return tx.First(&Ticket{}, ticket.ID) }},
		{"tickets", func(tx *gorm.DB) *gorm.DB { return tx.Delete(&Ticket{}, ticket.ID) }},
	} {
		e, err := shard.Explain(strict, c.call)
		check(t, err)
		equal(t, "tables", e.Tables, []string{s.prefix + c.table})
		equal(t, "statements", len(e.Statements), 1)
		equal(t, "the shards asked for "+e.Statements[0].SQL, len(s.shardsAsked(c.table, e.Statements[0])), 1)
	}
	refused(t, strict.Find(&[]User{}, "name = ?", "ann").Error, shard.ErrNoKey, "strict")
	for _, conditions := range []string{"email = 'ann@x' OR visits = 3", "NOT (email = 'ann@x')", "visits = 0 AND (name = '' OR email IN ('a'))"} {
		refused(t, strict.Model(&User{}).Where(conditions).Update("visits", 9).Error, shard.ErrNoKey, "strict")
	}
	for _, conditions := range []string{"email = 'ann@x' OR email = 'b'", "(visits = 0 OR name = '') AND (email IN ('ann@x', 'b'))", "name IS NOT NULL AND 'ann@x' = email"} {
		check(t, strict.First(&User{}, conditions).Error)
	}
	check(t, strict.Clauses(shard.AllShards{}).First(&User{}, "name = ?", "ann").Error)
	var totals []int
	check(t, strict.Raw(s.sql("SELECT o.total FROM #users u JOIN #orders o ON o.user_id = u.id WHERE u.id = ?"), user.ID).Scan(&totals).Error)
	equal(t, "joined rows", totals, []int{0})
}

func TestSaveAndKeyChanges(t *testing.T) {
	s := newSite(t, 4)
	db := s.migrated()
	users := createUsers(t, db, "ann", "bob")
	order, ticket := Order{UserID: users[0].ID}, Ticket{Tenant: "acme"}
	check(t, errors.Join(db.Create(&order).Error, db.Create(&ticket).Error))
	order.Total, ticket.Title, users[0].Name = 5, "help", "Ann"
	for _, model := range []any{&order, &ticket, &users[0]} {
		saved := db.Save(model)
		check(t, saved.Error)
		equal(t, "saved rows", saved.RowsAffected, 1)
		check(t, db.Save(model).Error)
	}
	check(t, db.Model(&Order{}).Where("total = 5").Updates(Order{UserID: users[0].ID, Total: 6}).Error)
	check(t, db.Model(&order).Update("user_id", users[0].ID).Error)

	moved, renamed := order, ticket
	moved.UserID, renamed.Tenant = users[1].ID, "ACME"
	for _, err := range []error{
		db.Save(&moved).Error, db.Save(&renamed).Error,
		db.Model(&Order{}).Where("total > 0").Update("user_id", users[1].ID).Error,
		db.Model(&User{}).Where("id = ?", users[0].ID).Update("id", 99).Error,
		db.Model(&Order{}).Where("id = ?", order.ID).Update("user_id", gorm.Expr("user_id + 1")).Error,
		db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&moved).Error,
	} {
		refused(t, err, shard.ErrKeyChange, "")
	}
	s.expect("SELECT CONCAT(user_id, ' ', total) FROM #orders", fmt.Sprint(users[0].ID, 6))
	s.expect("SELECT CONCAT(tenant, ' ', title) FROM #tickets", "acme help")

	check(t, db.Delete(&users[0]).Error) // the cascade leaves the entry of the order's ID
	s.expect("SELECT id FROM #orders")
	check(t, db.Create(&User{ID: users[0].ID}).Error)
	check(t, db.Save(&order).Error)
	s.expect("SELECT id FROM #orders", fmt.Sprint(order.ID))
}

type Handle struct {
	ID    int64
	Exact *string `gorm:"type:varchar(20) COLLATE utf8mb4_bin;uniqueIndex"`
	Old   *string `gorm:"type:varchar(20) COLLATE utf8mb4_general_ci;uniqueIndex;default:null"`
	Team  *int    `gorm:"uniqueIndex:idx_seat"`
	Seat  *int    `gorm:"uniqueIndex:idx_seat"`
}

func TestUniqueIndexesCompareByTheirCollations(t *testing.T) {
	s := newSite(t, 4)
	db := s.open("", shop[0], shard.Table{Model: &Handle{}, Shards: 4})
	check(t, db.AutoMigrate(&User{}, &Handle{}))
	createUsers(t, db, "ann")
	for _, email := range []string{"ann@x", "ANN@X", "ánn@x", "ꞛnn@x"} { // the last is newer than Vitess's own tables of Unicode
		err := db.Create(&User{Email: &email}).Error
		duplicate(t, err)
		equal(t, "the message", err.Error(), s.sql("Error 1062 (23000): Duplicate entry '"+email+"' for key '#users.idx_#users_email'"))
	}
	check(t, db.Create(&User{}).Error)
	check(t, db.Create(&User{}).Error)

	one := Handle{Exact: new("ann"), Old: new("bjorn"), Team: new(1), Seat: new(1)}
	check(t, db.Create(&one).Error)
	check(t, db.Create(&Handle{Exact: new("ANN"), Team: new(1), Seat: new(2)}).Error)
	check(t, db.Create(&Handle{Team: new(1)}).Error)
	duplicate(t, db.Create(&Handle{Exact: new("ann ")}).Error)
	duplicate(t, db.Create(&Handle{Team: new(1), Seat: new(1)}).Error)
	var team int64
	check(t, db.Model(&Handle{}).Where("team = 1").Count(&team).Error)
	equal(t, "rows found by a part of an index", team, 3)

	// Vitess itself would leave the entries of these as they were.
	check(t, db.Model(&one).Update("exact", "Ann").Error)
	check(t, db.First(&Handle{}, "exact = ?", "Ann").Error)
	duplicate(t, db.Create(&Handle{Exact: new("Ann")}).Error)
	check(t, db.Create(&Handle{Exact: new("ann")}).Error)
	refused(t, db.Model(&Handle{ID: one.ID}).Update("old", "bjørn").Error, shard.ErrUnsupported, "for the old one")
	refused(t, db.Clauses(clause.OnConflict{DoUpdates: clause.AssignmentColumns([]string{"old"})}).Create(&Handle{ID: one.ID, Old: new("bjørn")}).Error, shard.ErrUnsupported, "for the old one")
	check(t, db.Model(&one).Update("old", "BJORN").Error)
	numbered := User{Email: new("007")}
	check(t, db.Create(&numbered).Error)
	check(t, db.Exec(s.sql("UPDATE #users SET email = ? WHERE id = ?"), 7, numbered.ID).Error)
	check(t, db.First(&User{}, "email = '7'").Error)
	check(t, db.Model(&one).Updates(map[string]any{"old": "erik", "exact": nil}).Error)
	check(t, db.First(&Handle{}, "old = ?", "Erik").Error)
	s.expect("SELECT old FROM #handles WHERE old IS NOT NULL", "erik")
}

func TestAUniqueColumnIsGivenTextOfAnotherCollation(t *testing.T) {
	s := newSite(t, 2)
	db := s.open("", shop[0])
	exec := func(statement string, args ...any) error { return db.Exec(s.sql(statement), args...).Error }
	check(t, exec("CREATE TABLE #users (id bigint PRIMARY KEY, email varchar(60) COLLATE utf8mb4_general_ci UNIQUE, "+
		"town varchar(9) COLLATE latin1_swedish_ci UNIQUE, code varchar(9) UNIQUE, nick varchar(9) COLLATE utf8mb4_unicode_ci)"))
	check(t, exec("INSERT INTO #users VALUES (1, 'a', 'a', 's', 'ann'), (2, 'b', 'b', 'b', 'bob')"))
	for _, rest := range []string{
		"email = CONCAT(nick, '@x')",
		"email = CONCAT(nick, '@x') WHERE id = 1",
		"email = CAST('c' AS CHAR) WHERE id = 1",
		"email = 'c' COLLATE utf8mb4_unicode_ci WHERE id = 1",
		"code = 'ß' COLLATE utf8mb4_general_ci WHERE id = 1",
	} {
		refused(t, exec("UPDATE #users SET "+rest), shard.ErrUnsupported, "Vitess")
	}
	check(t, exec("UPDATE #users SET email = CONCAT(?, '@x'), town = ? WHERE nick = 'bob'", "bob", "Köln"))
	check(t, exec("UPDATE #users SET town = NULL WHERE id = 1"))
	duplicate(t, exec("UPDATE #users SET town = 'Köln' WHERE id = 1"))
	s.expect("SELECT CONCAT_WS(' ', email, town, code) FROM #users", "a s", "bob@x Köln b")
}

// Vitess changes a row's entries whether or not the shard then skips the row.
func TestIgnoreIsRefusedWhereALookupChanges(t *testing.T) {
	s := newSite(t, 2)
	db := s.migrated()
	createUsers(t, db, "ann", "bob")
	for _, statement := range []string{
		"UPDATE IGNORE #users SET email = 'ann@x' WHERE name = 'bob'",
		"UPDATE IGNORE #users SET visits = 1, email = REPEAT('x', 61) WHERE email = 'bob@x'",
		"DELETE IGNORE FROM #users WHERE name = 'bob'",
	} {
		refused(t, db.Exec(s.sql(statement)).Error, shard.ErrUnsupported, "IGNORE")
	}
	check(t, db.Exec(s.sql("UPDATE IGNORE #users SET name = REPEAT('b', 41) WHERE email = 'bob@x'")).Error)
	s.expect("SELECT CONCAT(email, LENGTH(name), visits) FROM #users", "ann@x30", "bob@x400")
}

// A Seat is keyed by text that ignores case.
type Seat struct {
	ID     int64
	Tenant string `gorm:"size:20"`
	Hall   int    `gorm:"uniqueIndex:idx_place"`
	Place  string `gorm:"size:20;uniqueIndex:idx_place"`
	Moves  int
}

// Vitess itself would store both of two equal values that one statement gives rows in different shards.
func TestOneStatementCannotStoreAValueTwice(t *testing.T) {
	s := newSite(t, 2)
	db := s.open("", shop[0], shop[1], shard.Table{Model: &Seat{}, Shards: 4, Key: "tenant", Rule: shard.Hash})
	check(t, db.AutoMigrate(&User{}, &Order{}, &Seat{}))
	for _, twins := range [][2]string{{"ann", "ANN"}, {"rene", "René"}, {"ß", "ss"}} {
		duplicate(t, db.Create([]User{{ID: 1, Email: &twins[0]}, {ID: 3}, {ID: 5, Email: new("other")}, {ID: 2, Email: &twins[1]}}).Error)
		duplicate(t, db.Exec(s.sql("INSERT INTO #users (id, email) VALUES (1, ?), (2, ?)"), twins[0], twins[1]).Error)
	}
	duplicate(t, db.Exec(s.sql("INSERT INTO #users (id, email) VALUES (1, 7), (2, '7')")).Error)
	s.expect("SELECT id FROM #users")

	users := createUsers(t, db, "ann", "bob")
	check(t, db.Create([]User{{Email: new("é")}, {Email: new("東")}, {}, {}}).Error)
	both := func(db *gorm.DB) *gorm.DB { return db.Model(&User{}).Where("name IN ('ann', 'bob')") }
	duplicate(t, both(db).Update("email", "same").Error)
	check(t, db.Transaction(func(tx *gorm.DB) error {
		duplicate(t, both(tx.Session(&gorm.Session{SkipDefaultTransaction: true})).Update("email", "same").Error)
		return tx.Model(&users[0]).Update("visits", 1).Error
	}))
	refused(t, both(db).Order("id").Limit(2).Update("email", "same").Error, shard.ErrUnsupported, "LIMIT")
	refused(t, db.Exec(s.sql("UPDATE #users u JOIN #orders o ON o.user_id = u.id SET u.email = 'same'")).Error, shard.ErrUnsupported, "several tables")
	s.expect("SELECT email FROM #users WHERE email IS NOT NULL", "ann@x", "bob@x", "é", "東")
	duplicate(t, db.Create(&User{Email: new("ann@x")}).Error)
	duplicate(t, db.Create(&User{Email: new("bob@x")}).Error)
	check(t, db.Model(&User{}).Where("email = ?", "ann@x").Update("email", "same").Error)
	check(t, both(db).Update("email", nil).Error)

	// A leftover entry must not stop a batch that also has a NULL.
	for _, db := range []*gorm.DB{db, db.Session(&gorm.Session{SkipDefaultTransaction: true})} {
		check(t, db.Create(&User{Email: new("left")}).Error)
		s.inShards("DELETE FROM #users WHERE email IN ('left', 'new')")
		check(t, db.Create([]User{{Email: new("new")}, {}, {Email: new("left")}}).Error)
		s.expect("SELECT email FROM #users WHERE email IN ('left', 'new')", "left", "new")
		duplicate(t, db.Create([]User{{}, {Email: new("left")}}).Error)
		s.inShards("DELETE FROM #users WHERE email IN ('left', 'new')")
	}

	var seats []Seat
	for i, tenant := range []string{"acme", "ACME", "b", "c", "d", "e", "f", "g"} {
		seats = append(seats, Seat{Tenant: tenant, Hall: 1, Place: fmt.Sprint("p", i)})
	}
	check(t, db.Create(seats).Error)
	moved := db.Model(&Seat{}).Where("hall > 0").Updates(map[string]any{"hall": 2, "moves": gorm.Expr("moves + 1")})
	check(t, moved.Error)
	equal(t, "moved rows", moved.RowsAffected, 8)
	for _, other := range seats[1:] {
		duplicate(t, db.Model(&Seat{}).Where("id IN ?", []int64{seats[0].ID, other.ID}).Update("place", "same").Error)
	}
	s.expect("SELECT CONCAT(hall, place, moves) FROM #seats", "2p01", "2p11", "2p21", "2p31", "2p41", "2p51", "2p61", "2p71")
}

func TestUpserts(t *testing.T) {
	s := newSite(t, 2)
	db := s.migrated()
	users := createUsers(t, db, "ann", "bob", "cy")
	count := clause.OnConflict{DoUpdates: clause.Set{
		{Column: clause.Column{Name: "visits"}, Value: gorm.Expr("visits + VALUES(visits)")},
		{Column: clause.Column{Name: "name"}, Value: gorm.Expr("VALUES(name)")},
	}}
	batch := []User{{Email: new("ANN@x"), Name: "Ann", Visits: 2}, {Email: new("dee@x"), Name: "Dee", Visits: 1}, {Email: new("bob@x"), Name: "bob"}, {Email: new("dee@x"), Name: "Dee", Visits: 4}}
	upserted := db.Clauses(count).Create(&batch)
	check(t, upserted.Error)
	equal(t, "affected rows", upserted.RowsAffected, 2+1+0+2)
	equal(t, "IDs", []int64{batch[0].ID, batch[2].ID, batch[3].ID}, []int64{users[0].ID, users[1].ID, batch[1].ID})
	s.expect("SELECT CONCAT(id, name, visits) FROM #users WHERE visits > 0", fmt.Sprint(users[0].ID, "Ann2"), fmt.Sprint(batch[1].ID, "Dee5"))

	skipped := User{Email: new("cy@x"), Name: "other"}
	check(t, db.Clauses(clause.OnConflict{DoNothing: true}).Create(&skipped).Error)
	check(t, db.Exec(s.sql("INSERT IGNORE INTO #users (email, name) VALUES ('cy@x', 'other'), ('eve@x', 'eve')")).Error)
	s.expect("SELECT name FROM #users WHERE email IN ('cy@x', 'eve@x')", "cy", "eve")

	// An entry without a row makes Vitess drop an upsert's row and report success.
	for _, shard := range s.keyspace.Shards {
		_, err := shard.ExecContext(t.Context(), s.sql("DELETE FROM #users WHERE name IN ('cy', 'bob')"))
		check(t, err)
	}
	for _, email := range []string{"cy@x", "bob@x"} {
		again := User{Email: &email, Name: "again"}
		check(t, db.Clauses(count).Create(&again).Error)
		s.expect("SELECT id FROM #users WHERE email = '"+email+"'", fmt.Sprint(again.ID))
	}
	refused(t, db.Exec(s.sql("REPLACE INTO #users (email) VALUES ('cy@x')")).Error, shard.ErrUnsupported, "REPLACE")

	var group errgroup.Group
	for range 6 {
		group.Go(func() error {
			for i := range 5 {
				err := db.Clauses(count).Create(&User{Email: new(fmt.Sprint("race", i)), Name: "race", Visits: 1}).Error
				for isServer(err, 1213) {
					err = db.Clauses(count).Create(&User{Email: new(fmt.Sprint("race", i)), Name: "race", Visits: 1}).Error
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	check(t, group.Wait())
	s.expect("SELECT visits FROM #users WHERE name = 'race'", "6", "6", "6", "6", "6")
}

func TestAssociationsAndPlainModels(t *testing.T) {
	s := newSite(t, 4)
	db := s.migrated()
	user := User{Name: "ann", Orders: []Order{{Total: 1}, {Total: 2}}}
	check(t, db.Create(&user).Error)
	user.Orders[0].Total = 3
	check(t, db.Session(&gorm.Session{FullSaveAssociations: true}).Save(&user).Error)
	check(t, db.Model(&user).Association("Orders").Append(&Order{Total: 4}))
	var found User
	check(t, db.Preload("Orders", func(tx *gorm.DB) *gorm.DB { return tx.Order("id") }).First(&found, user.ID).Error)
	equal(t, "the user with its orders", found, user)
	var last int64
	check(t, db.Connection(func(conn *gorm.DB) error {
		return errors.Join(conn.Exec(s.sql("INSERT INTO #users (name) VALUES ('raw')")).Error, conn.Raw("SELECT LAST_INSERT_ID()").Scan(&last).Error)
	}))
	s.expect("SELECT id FROM #users WHERE name = 'raw'", fmt.Sprint(last))

	// This keyspace has no two-phase commit, and vtgate would send most of these to every shard, or refuse them.
	countries := []Country{{Code: "no"}, {Code: "se"}}
	check(t, db.Create(&countries).Error)
	equal(t, "IDs", []int64{countries[0].ID, countries[1].ID}, []int64{1, 2})
	duplicate(t, db.Create(&Country{Code: "NO"}).Error)
	check(t, db.Model(&Country{}).Where("code = ?", "no").Update("name", "Norway").Error)
	check(t, db.Exec(s.sql("REPLACE INTO #countries (code, name) VALUES ('se', 'Sweden')")).Error)
	var ranked []string
	check(t, db.Raw(s.sql("SELECT CONCAT(RANK() OVER (ORDER BY a.name DESC), a.code) FROM #countries a JOIN #countries b USING (code) ORDER BY 1")).Scan(&ranked).Error)
	equal(t, "ranks", ranked, []string{"1se", "2no"})
	equal(t, "the countries of each shard", s.inShards("SELECT name FROM #countries ORDER BY 1"), [][]string{{"Norway", "Sweden"}, nil, nil, nil})
	var names []string
	check(t, db.Raw(s.sql("SELECT c.name FROM #orders o JOIN #countries c ON c.id = o.total - 1 WHERE o.total = 2")).Scan(&names).Error)
	equal(t, "a join with a plain table", names, []string{"Norway"})

	err := db.Raw(s.sql("SELECT RANK() OVER (ORDER BY name) FROM #users")).Scan(&ranked).Error
	refused(t, err, shard.ErrUnsupported, "window")
}

func TestLargeResultsStream(t *testing.T) {
	s := newSite(t, 2)
	db := s.migrated()
	const rows = 10_500
	check(t, db.Exec(s.sql("INSERT INTO #users (id) VALUES (2)")).Error)
	digits := "(SELECT 0 n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	_, err := s.keyspace.Shards[0].ExecContext(t.Context(), s.sql(fmt.Sprintf(
		"INSERT INTO #orders (user_id, total) SELECT 2, 1 FROM %s a, %[1]s b, %[1]s c, %[1]s d, %[1]s e LIMIT %d", digits, rows)))
	check(t, err)
	var orders []Order
	check(t, db.Where("total = ?", 1).Order("id").Find(&orders).Error)
	equal(t, "rows", len(orders), rows)
	var deep []Order
	check(t, db.Transaction(func(tx *gorm.DB) error {
		return errors.Join(tx.Order("id").Offset(rows-2).Limit(5).Find(&deep).Error, tx.Create(&User{Name: "after"}).Error)
	}))
	equal(t, "a deep page", deep, orders[rows-2:])
	s.expect("SELECT name FROM #users WHERE name IS NOT NULL", "after")

	// A tablet ends the transaction in which it meets its limit, and vtgate would commit each later write by itself.
	undo := errors.New("undo")
	refused(t, db.Transaction(func(tx *gorm.DB) error {
		check(t, tx.Find(&orders).Error)
		createUsers(t, tx, "undone")
		return undo
	}), undo, "")
	refused(t, db.Transaction(func(tx *gorm.DB) error {
		createUsers(t, tx, "first")
		refused(t, tx.Find(&orders).Error, shard.ErrUnsupported, "rolled the transaction back")
		refused(t, tx.Create(&User{Name: "last"}).Error, nil, "transaction is lost")
		return nil
	}), shard.ErrUnsupported, "transaction is lost")
	s.expect("SELECT name FROM #users WHERE name IS NOT NULL", "after")
	refused(t, db.Model(&Order{}).Where("user_id = 2").Update("total", 2).Error, shard.ErrUnsupported, "in parts")
	s.expect("SELECT DISTINCT total FROM #orders", "1")
}

func TestFormsThatVitessGetsWrongOverSeveralShards(t *testing.T) {
	s := newSite(t, 2)
	db := s.migrated()
	users := createUsers(t, db, "b", "a", "d", "c")
	check(t, db.Create(&[]Order{{UserID: users[0].ID, Total: 2}, {UserID: users[0].ID, Total: 1}, {UserID: users[1].ID, Total: 3}}).Error)
	ask := func(query string, args ...any) (values []string, err error) {
		err = db.Raw(s.sql(query), args...).Scan(&values).Error
		return values, err
	}
	for query, words := range map[string]string{
		"SELECT GROUP_CONCAT(name ORDER BY name) FROM #users":                                                 "GROUP_CONCAT",
		"SELECT COUNT(*) FROM #users GROUP BY email":                                                          "can be NULL",
		"SELECT name FROM #users WHERE id = 1 AND (id = 5) IN (0, 1)":                                         "a comparison in parentheses",
		"SELECT name FROM #users WHERE (id, 1) IN (SELECT user_id, 1 FROM #orders)":                           "a row of values",
		"SELECT name FROM #users WHERE id > ALL (SELECT user_id FROM #orders)":                                "ANY or ALL",
		"SELECT id FROM #orders WHERE user_id NOT IN (SELECT id FROM #users WHERE id = 1)":                    "names a key",
		"SELECT COALESCE(u.name, '') FROM #orders o LEFT JOIN #users u ON u.id = o.total":                     "optional side",
		"SELECT SUM(DISTINCT total) + COUNT(*) FROM #orders":                                                  "DISTINCT beside another",
		"SELECT SUM(total), SUM(`total`) FROM #orders GROUP BY total":                                         "one value twice",
		"SELECT total FROM #orders GROUP BY total ORDER BY AVG(user_id)":                                      "ORDER BY AVG(x)",
		"SELECT o.id FROM #orders o JOIN #users u ON u.id = o.total WHERE u.id IN (SELECT 1 EXCEPT SELECT 2)": "Vitess cannot answer",
	} {
		_, err := ask(query)
		refused(t, err, shard.ErrUnsupported, words)
	}
	for query, want := range map[string][]string{
		"SELECT GROUP_CONCAT(total ORDER BY total) FROM #orders WHERE user_id = ?":                                                 {"1,2"},
		"SELECT COUNT(*) FROM #orders WHERE user_id >= ? GROUP BY user_id ORDER BY AVG(total) DESC":                                {"1", "2"},
		"SELECT RANK() OVER (ORDER BY total) FROM #orders WHERE user_id = ? ORDER BY id":                                           {"2", "1"},
		"SELECT COUNT(o.id) FROM #users u LEFT JOIN #orders o ON o.user_id = u.id WHERE u.id >= ? GROUP BY u.name ORDER BY u.name": {"1", "2", "0", "0"},
	} {
		got, err := ask(query, users[0].ID)
		check(t, err)
		equal(t, query, got, want)
	}
	if _, err := ask("SELECT nosuch FROM #users ORDER BY name"); !isServer(err, 1054) {
		t.Fatalf("a misspelt name: %v", err)
	}
}

func TestGetManyLooksUpMoreIDsThanATabletReturns(t *testing.T) {
	s := newSite(t, 2)
	db := s.migrated()
	user := createUsers(t, db, "ann")[0]
	orders := slices.Repeat([]Order{{UserID: user.ID}}, 10_001)
	check(t, db.Session(&gorm.Session{SkipDefaultTransaction: true}).CreateInBatches(orders, 1000).Error)
	all, err := repo.New[Order, int64](db)
	check(t, err)
	found, err := all.GetMany(t.Context(), lists.Map(orders, func(o Order) int64 { return o.ID }))
	check(t, err)
	equal(t, "rows", len(found), len(orders))
}

// Where a statement is not prepared, its values are written into its text.
func TestValuesStayValues(t *testing.T) {
	s := newSite(t, 4)
	db := s.open("&loc=Asia%2FTokyo", shop...)
	check(t, db.AutoMigrate(&Country{}))
	for _, name := range []string{`'`, `\`, `\' OR 1 -- `, "a\x00b", "?", "\r\n\x1a", `"😀%_`, ""} {
		country := Country{Name: name, Code: fmt.Sprint(len(name))[:1] + string(rune('a'+crc32.ChecksumIEEE([]byte(name))%26))}
		check(t, db.Create(&country).Error)
		var found []Country
		check(t, db.Find(&found, "BINARY name = ?", name).Error)
		equal(t, "the rows named "+name, found, []Country{country})
	}
	var got struct {
		Raw      []byte
		At       string
		Fraction float64
		Largest  uint64
	}
	at := time.Date(2026, 1, 1, 0, 0, 0, 5000, time.UTC)
	check(t, db.Raw(s.sql("SELECT ? AS raw, CONCAT(?) AS at, ? AS fraction, ? AS largest FROM #countries LIMIT ?"), []byte{0xff, '\''}, at, 0.1, uint64(math.MaxUint64), 1).Scan(&got).Error)
	equal(t, "values", fmt.Sprint(got), fmt.Sprint(`{[255 39] 2026-01-01 09:00:00.000005 0.1 `, uint64(math.MaxUint64), "}"))
}
