package servers_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/shard"
)

// onConnection runs test on one connection of the pool.
func onConnection(t *testing.T, db *gorm.DB, test func(conn *gorm.DB)) {
	t.Helper()
	check(t, db.Connection(func(conn *gorm.DB) error {
		test(conn.Session(&gorm.Session{}))
		return nil
	}))
}

// seenByShards gives the values that an expression has on the servers.
func seenByShards(t *testing.T, db *gorm.DB, expression string) string {
	t.Helper()
	var onOther, onMain string
	check(t, db.Raw("SELECT CONCAT("+expression+") FROM users WHERE id = 1").Scan(&onOther).Error)
	check(t, db.Raw("SELECT CONCAT("+expression+") FROM users WHERE id = 2").Scan(&onMain).Error)
	if onMain != onOther {
		return fmt.Sprintf("%s on main and %s on b", onMain, onOther)
	}
	return onMain
}

func TestSettingsReachEveryServer(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		s = s.with("&multiStatements=true", "")
		db := s.open(t, s.config(t))
		seedUsers(t, db, 6)
		execAll(t, s.databases["main"].Direct, "CREATE PROCEDURE tune() SET time_zone = '+05:00', net_retry_count = 7",
			"CREATE FUNCTION shift() RETURNS INT NO SQL BEGIN SET time_zone = '+07:00'; RETURN 1; END")
		many := []string{"SET time_zone = '+04:00'"}
		for i := range 100 {
			many = append(many, fmt.Sprint("SET lock_wait_timeout = ", 100+i))
		}
		onConnection(t, db, func(conn *gorm.DB) {
			for _, step := range []struct {
				statements       []string
				expression, want string
			}{
				{[]string{"/*!40103 SET time_zone='+09:00' */"}, "FROM_UNIXTIME(0)", "1970-01-01 09:00:00"},
				{[]string{"SET time_zone = '+02:00'; SET div_precision_increment = 1"}, "@@time_zone, ' ', 1 / 3", "+02:00 0.3"},
				{[]string{"/*!99999 SET time_zone = '+03:00', no_such_variable = 1 */ DO 0"}, "@@time_zone", "+02:00"},
				{many, "@@time_zone, ' ', @@lock_wait_timeout", "+04:00 199"},
				{[]string{"CALL tune()"}, "@@time_zone, ' ', @@net_retry_count", "+05:00 7"},
				{[]string{"PREPARE s FROM 'SET time_zone = ''+06:00'''", "EXECUTE s"}, "@@time_zone", "+06:00"},
				{[]string{"SELECT shift()"}, "@@time_zone", "+07:00"},
				{[]string{"SET time_zone = (SELECT CONCAT('+0', id, ':30') FROM users WHERE id = 2)"}, "@@time_zone", "+02:30"},
				{[]string{"SET NAMES latin1 COLLATE latin1_bin"}, "COLLATION('a')", "latin1_bin"},
				{[]string{"SET sql_mode = ''", "SET NAMES utf8mb4"}, "LENGTH(@@sql_mode), CHARSET('a')", "0utf8mb4"},
				{[]string{"SET timestamp = 1000000000.5", "UPDATE users SET name = UNIX_TIMESTAMP()"}, "name, ' ', UNIX_TIMESTAMP(NOW(1))", "1000000000 1000000000.5"},
				{[]string{"SET timestamp = DEFAULT"}, "UNIX_TIMESTAMP() > 1700000000", "1"},
			} {
				for _, statement := range step.statements {
					check(t, conn.Exec(statement).Error)
				}
				equal(t, "after "+step.statements[0], seenByShards(t, conn, step.expression), step.want)
			}
			equal(t, "the second statement fails", serverError(conn.Exec("SET time_zone = '+08:00'; SET no_such_variable = 1").Error), 1193)
			equal(t, "after a text that failed half way", seenByShards(t, conn, "@@time_zone"), "+08:00")

			isolation := map[devserver.Kind]string{devserver.MySQL: "@@transaction_isolation", devserver.MariaDB: "@@tx_isolation"}[s.kind]
			check(t, conn.Exec("SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE").Error)
			equal(t, "the isolation level", seenByShards(t, conn, isolation), "SERIALIZABLE")
			for _, next := range []string{"/*!50000 SET TRANSACTION READ ONLY */", "DO 0; SET TRANSACTION READ ONLY", "SET " + isolation + " = 'READ-COMMITTED'"} {
				equal(t, next+" is refused", errors.Is(conn.Exec(next).Error, shard.ErrUnsupported), true)
			}
		})
	})
}

func TestTheMainDSNDecidesTheSettings(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		s = s.with("&time_zone=%27%2B09:00%27&net_retry_count=7&sql_mode=%27ANSI_QUOTES%27", "&time_zone=%27-03:00%27&charset=latin1&sql_select_limit=1&foreign_key_checks=0")
		db := s.open(t, s.config(t))
		seedUsers(t, db, 12)
		poolOf(t, db).SetMaxIdleConns(0) // so a session reaches b without having seen main
		equal(t, "settings", seenByShards(t, db, `@@time_zone, @@net_retry_count, CHARSET('a'), @@foreign_key_checks + 0, "id" < 3`), "+09:007utf8mb411")
		var users []User
		check(t, db.Find(&users).Error)
		equal(t, "users", len(users), 12)
	})
}

// testAcknowledgedWritesStay uses each way in which a write on b is committed.
func testAcknowledgedWritesStay(t *testing.T, s site, first ...string) {
	db := s.open(t, s.config(t))
	pool := poolOf(t, db)
	pool.SetMaxOpenConns(1)
	for _, statement := range append(first,
		"INSERT INTO users (id, balance) VALUES (1, 1)", "INSERT INTO users (id, balance) VALUES (2, 1), (3, 1)", "INSERT INTO users (id, balance) VALUES (4, 1)") {
		check(t, db.Exec(statement).Error)
	}
	check(t, db.Create(&User{ID: 5, Balance: 1}).Error)
	check(t, db.Exec("INSERT INTO users (id, balance) VALUES (7, 1)").Error)
	check(t, pool.Close())
	equal(t, "stored users", s.stored(t, "users", "COUNT(*)"), 6)
}

func TestAcknowledgedWritesStay(t *testing.T) {
	for _, options := range []string{"&autocommit=0", "&completion_type=1", "&completion_type=2"} {
		t.Run(options, func(t *testing.T) {
			eachPair(t, func(t *testing.T, s site) { testAcknowledgedWritesStay(t, s.with("", options)) })
		})
	}
	t.Run("SET completion_type", func(t *testing.T) {
		eachPair(t, func(t *testing.T, s site) { testAcknowledgedWritesStay(t, s, "SET completion_type = 'CHAIN'") })
	})
}

// A ROLLBACK, which goes to main, would not undo a write that b has committed.
func TestAutocommitOffOnMainReachesNoOtherServer(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		s = s.with("&autocommit=0", "&autocommit=0")
		db := s.open(t, s.config(t))
		poolOf(t, db).SetMaxIdleConns(0)
		equal(t, "refused", errors.Is(db.Exec("INSERT INTO users (id) VALUES (1)").Error, shard.ErrUnsupported), true)
		seedUsers(t, db, 2) // in GORM's transaction
		equal(t, "stored users", s.stored(t, "users", "COUNT(*)"), 2)
	})
}

func TestTheDecisionStaysHomeAfterUse(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db := s.open(t, s.config(t))
		seedUsers(t, db, 2)
		onConnection(t, db, func(conn *gorm.DB) {
			check(t, conn.Exec("USE information_schema").Error)
			check(t, conn.Exec("UPDATE `"+s.databases["main"].Name+"`.users SET balance = 1").Error)
		})
		equal(t, "balances", s.stored(t, "users", "SUM(balance)"), 2)
	})
}

func TestTheMigratorHasTheSessionsSettings(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db := s.open(t, s.config(t))
		poolOf(t, db).SetMaxOpenConns(1)
		keys := func() (n int64) {
			for _, d := range s.databases {
				n += number(t, d.Direct, "SELECT COUNT(*) FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()")
			}
			return n
		}
		addKeyOverOrphans := func(db *gorm.DB) {
			check(t, db.Migrator().DropConstraint(&User{}, "Orders"))
			equal(t, "keys before", keys(), 0)
			check(t, db.Create([]Order{{UserID: 1}, {UserID: 2}}).Error)
			check(t, db.Exec("SET foreign_key_checks = 0").Error)
			check(t, db.Migrator().CreateConstraint(&User{}, "Orders"))
			check(t, db.Exec("SET foreign_key_checks = 1").Error)
			equal(t, "keys after", keys(), shards)
		}
		onConnection(t, db, addKeyOverOrphans)
		addKeyOverOrphans(db) // the pool has one connection
	})
}

type wideUser struct {
	User
	Nick string `gorm:"size:20"`
}

func (wideUser) TableName() string { return "users" }

func TestWaitTimeoutCountsForTheWholeSession(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		s = s.with("&wait_timeout=1", "&wait_timeout=1")
		db := s.open(t, s.config(t))
		seedUsers(t, db, 6)
		const longer = 1600 * time.Millisecond

		check(t, db.Transaction(func(tx *gorm.DB) error {
			check(t, errors.Join(add(tx, 2, 1), tx.Exec("UPDATE users SET balance = balance + 1 WHERE id = 1 AND SLEEP(1.6) = 0").Error))
			for began := time.Now(); time.Since(began) < longer; time.Sleep(50 * time.Millisecond) {
				check(t, tx.First(&User{}, 2).Error)
			}
			return nil
		}))
		equal(t, "balances", s.stored(t, "users", "SUM(balance)"), 6002)

		// The migration waits on b, while its lock and the caller's connection are idle on main.
		onConnection(t, db, func(conn *gorm.DB) {
			check(t, conn.Exec("SET @mark = 7").Error)
			blocker, err := s.databases["b"].Direct.Begin()
			check(t, err)
			_, err = blocker.Exec("UPDATE users_1 SET age = 1")
			check(t, err)
			time.AfterFunc(longer, func() { _ = blocker.Commit() }) // the migration hangs if it fails
			check(t, conn.Migrator().AddColumn(&wideUser{}, "Nick"))
			var mark int
			check(t, conn.Raw("SELECT @mark").Scan(&mark).Error)
			equal(t, "the caller's variable", mark, 7)
		})
		equal(t, "users without a nick", s.stored(t, "users", "SUM(nick IS NULL)"), 6)

		idle := db.Begin()
		defer idle.Rollback()
		check(t, errors.Join(add(idle, 1, 1), add(idle, 2, 1)))
		eventually(t, "an idle transaction has lost its locks", func() bool {
			return len(table(t, s.databases["b"].Direct, "SELECT id FROM users_1 FOR UPDATE SKIP LOCKED"))+
				len(table(t, s.databases["main"].Direct, "SELECT id FROM users_2 FOR UPDATE SKIP LOCKED")) == 2
		})
	})
}

type slowSource struct{ idsource.Source }

func (s slowSource) Reserve(ctx context.Context, name string, n int) ([]int64, error) {
	time.Sleep(1600 * time.Millisecond)
	return s.Source.Reserve(ctx, name, n)
}

func TestWaitingForAnIDIsNotIdleness(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db := s.with("&wait_timeout=1", "").open(t, shard.Config{IDs: slowSource{idsource.NewMemory()}, Tables: []shard.Table{{Model: &Note{}, Shards: 2}}})
		check(t, db.Create(&Note{}).Error)
		equal(t, "stored notes", number(t, s.databases["main"].Direct, "SELECT COUNT(*) FROM notes_1"), 1)
	})
}

func TestBookkeepingUnderAnyDSN(t *testing.T) {
	for name, options := range map[string]string{
		"limits":   "&autocommit=0&completion_type=1&sql_safe_updates=1&max_join_size=100&sql_auto_is_null=1&timestamp=1000000000",
		"encoding": "&charset=latin1&character_set_connection=utf16&sql_mode=%27ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH%27&interpolateParams=true",
		"driver":   "&charset=binary&columnsWithAlias=true&clientFoundRows=true&rejectReadOnly=true&wait_timeout=1&checkConnLiveness=false",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachPair(t, func(t *testing.T, s site) {
				first := s.open(t, s.config(t))
				seedUsers(t, first, 2)
				check(t, poolOf(t, first).Close())
				odd := s.with(options, options)
				_, plugin, err := connect(odd.databases["main"].DSN, odd.config(t))
				check(t, err)
				defer plugin.Close()
				check(t, s.prepareByHand(t, "UPDATE users_2 SET balance = balance + 1 WHERE id = 2", s.databases["b"].Direct).Close())
				eventually(t, "recovery has committed the branch", func() bool { return s.stored(t, "users", "SUM(balance)") == 2001 })
				equal(t, "kept decisions", s.decisions(t, "keep_until > UTC_TIMESTAMP() + INTERVAL 29 DAY"), 1)
				s.wantPruning(t)
			})
		})
	}
}

func TestSettingsOfAStoredFunctionReachEveryServer(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db := s.open(t, s.config(t))
		seedUsers(t, db, 2)
		for _, d := range s.databases {
			execAll(t, d.Direct, "CREATE TABLE plains (n INT)",
				"CREATE FUNCTION shift(zone CHAR(6)) RETURNS INT NO SQL BEGIN SET time_zone = zone; RETURN 1; END")
		}
		onConnection(t, db, func(conn *gorm.DB) {
			for i, statement := range []string{
				"INSERT INTO plains (n) VALUES (shift(?))", "UPDATE plains SET n = shift(?)",
				"UPDATE users SET age = shift(?) WHERE id = 2", "UPDATE users SET age = shift(?) WHERE id = 1",
				"SELECT shift(?) FROM users WHERE id = 2", "SELECT shift(?) FROM users WHERE id = 1",
				"INSERT INTO users (id, age) VALUES (7, shift(?))", "SELECT shift(CONCAT(?, LEFT(COUNT(*), 0))) FROM users",
			} {
				zone := fmt.Sprintf("+0%d:30", i)
				check(t, conn.Exec(statement, zone).Error)
				equal(t, "after "+statement, seenByShards(t, conn, "@@time_zone"), zone)
			}
			check(t, conn.Exec("SELECT shift('+09:00') FROM users WHERE id = 1").Error)
			check(t, conn.Exec("SET time_zone = '+10:00'").Error)
			equal(t, "after a later SET", seenByShards(t, conn, "@@time_zone"), "+10:00")
		})
	})
}

func TestSettingsOfAStoredFunctionAreNotLostInSilence(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db := s.open(t, s.config(t))
		seedUsers(t, db, 2)
		other := s.databases["b"].Direct
		execAll(t, other, "CREATE FUNCTION shift() RETURNS INT NO SQL BEGIN SET time_zone = '+09:00'; RETURN CONNECTION_ID(); END")
		onConnection(t, db, func(conn *gorm.DB) {
			var session int
			check(t, conn.Raw("SELECT shift() FROM users WHERE id = 1").Scan(&session).Error)
			execAll(t, other, fmt.Sprint("KILL ", session))
			var zone string
			if err := conn.Raw("SELECT @@time_zone").Scan(&zone).Error; err == nil && zone != "+09:00" {
				t.Errorf("the session goes on in the zone %s", zone)
			}
		})
	})
}
