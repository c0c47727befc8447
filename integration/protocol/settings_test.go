package protocol_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/shard"
)

// The plugin's own transactions end with COMMIT, after which completion_type=CHAIN
// opens another. Later writes would be acknowledged, and lost with the connection.
func TestCompletionType(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		db := s.open(t, users(2), setting("completion_type", "'CHAIN'"))
		check(t, db.Exec("INSERT INTO users (id, visits) VALUES (1, 0), (2, 0)").Error)
		check(t, db.Exec("UPDATE users SET visits = 1 WHERE id = 2").Error)
		pool, err := db.DB()
		check(t, err)
		check(t, pool.Close())
		if got := s.total(t, 2, "SUM(visits)"); got != 1 {
			t.Error("the acknowledged update is lost")
		}
	})
}

// sql_select_limit cuts every SELECT and SHOW short, the plugin's own too, but no write of one table.
func TestSelectLimit(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		fill(t, s.open(t, users(2)), 30)
		db, err := s.connect(t, users(2), setting("sql_select_limit", "10"))
		if err == nil {
			err = db.Exec("UPDATE users SET visits = 1, email = CONCAT(email, '.')").Error
		}
		if changed := s.total(t, 2, "SUM(visits)"); !errors.Is(err, shard.ErrUnsupported) || changed != 0 {
			t.Errorf("%d of 30 rows were changed, with the error %v; want ErrUnsupported", changed, err)
		}
	})
}

func TestSettingsThatChangeNothing(t *testing.T) {
	options := map[string]func(*mysql.Config){
		"clientFoundRows":   func(c *mysql.Config) { c.ClientFoundRows = true },
		"interpolateParams": func(c *mysql.Config) { c.InterpolateParams = true },
		"compress":          func(c *mysql.Config) { _ = c.Apply(mysql.EnableCompression(true)) }, // it cannot fail
		"sql_safe_updates":  setting("sql_safe_updates", "1"),
		"Japanese messages": setting("lc_messages", "'ja_JP'"),
	}
	eachSite(t, func(t *testing.T, s site) {
		plain := s.open(t, users(2))
		for name, option := range options {
			t.Run(name, func(t *testing.T) {
				check(t, plain.Exec("DELETE FROM users").Error)
				db, err := s.connect(t, users(2), option)
				check(t, err)
				fill(t, db, 4)

				// The next ID is taken behind the plugin's back, which it learns from the text of error 1062.
				var last int
				check(t, db.Raw("SELECT MAX(id) FROM users").Scan(&last).Error)
				next := last + 1
				_, err = s[next%len(s)].Direct.Exec(fmt.Sprintf("INSERT INTO users_%d (id) VALUES (?)", next%2), next)
				check(t, err)
				check(t, db.Create(&User{}).Error)

				err = db.Create(&User{Email: new("user1")}).Error
				if server, ok := errors.AsType[*mysql.MySQLError](err); !ok || server.Number != 1062 {
					t.Errorf("a taken email: got %v, want error 1062", err)
				}
				check(t, db.Exec("UPDATE users SET email = 'moved' WHERE id = ?", last).Error)
				wantCount(t, db.Table("users").Where("email = ?", "moved"), 1)
				wantCount(t, db.Table("users"), 6)
			})
		}
	})
}
