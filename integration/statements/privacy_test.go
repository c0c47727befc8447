package statements_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/shard"
)

type Patient struct {
	Code  string `gorm:"primaryKey;type:varbinary(20)"`
	Email string `gorm:"size:40;uniqueIndex"`
	N     int
}

var patientTable = shard.Table{Model: &Patient{}, Key: "code", Rule: shard.Hash}

const patients = "INSERT INTO patients VALUES ('secret1', 'secret1@x', 1), ('secret2', 'secret2@x', 2), ('secret3', 'secret3@x', 3)"

type logLines struct{ strings.Builder }

func (l *logLines) Printf(format string, args ...any) { fmt.Fprintf(l, format+"\n", args...) }

func TestDebugLogShowsNothingThatWasReadFromRows(t *testing.T) {
	eachTwin(t, []shard.Table{userTable, patientTable}, func(t *testing.T, w twin) {
		w.exec(t, patients)
		var log logLines
		db := w.sharded.Session(&gorm.Session{Logger: logger.New(&log, logger.Config{LogLevel: logger.Info})})
		for _, statement := range []string{
			"INSERT INTO users (name) SELECT email FROM patients",
			"UPDATE patients SET email = CONCAT(email, 'y')",
			"UPDATE patients SET n = 9 ORDER BY n LIMIT 2",
			"DELETE FROM patients ORDER BY n LIMIT 1",
		} {
			check(t, db.Exec(statement).Error)
			check(t, db.Raw(statement).Scan(&[]int{}).Error)
		}
		check(t, db.Find(&[]User{}, "n = ?", 12345).Error)
		logged := log.String()
		if strings.Contains(logged, "secret") || strings.Contains(strings.ToLower(logged), fmt.Sprintf("%x", "secret")) {
			t.Errorf("the log has row data:\n%s", logged)
		}
		for _, want := range []string{"DELETE FROM `patients_", "INSERT INTO `users_", "`users_0` AS `users` WHERE (n = 12345)"} {
			if !strings.Contains(logged, want) {
				t.Errorf("the log lacks %q:\n%s", want, logged)
			}
		}
	})
}

func TestRefusalsShowNoValues(t *testing.T) {
	type Visit struct{ ID, UserID int64 }
	eachTwin(t, []shard.Table{patientTable, {Model: &Visit{}, Key: "user_id"}}, func(t *testing.T, w twin) {
		w.exec(t, patients)
		w.exec(t, "INSERT INTO visits VALUES (77777, 77777)")
		for statement, kind := range map[string]error{
			"UPDATE patients SET code = 'secret9' WHERE n = 1":                                        shard.ErrKeyChange,
			"INSERT INTO patients (code) VALUES ('secret1') ON DUPLICATE KEY UPDATE code = 'secret9'": shard.ErrKeyChange,
			"INSERT INTO patients (code) VALUES ('a secret that is far too long')":                    shard.ErrNoKey,
			"UPDATE visits SET user_id = 777778":                                                      shard.ErrKeyChange,
			"UPDATE visits SET id = 777778":                                                           shard.ErrKeyChange,
			"REPLACE INTO visits VALUES (77777, 777778)":                                              shard.ErrKeyChange,
			"INSERT INTO visits VALUES (77777, 777778)":                                               shard.ErrUnsupported,
			"INSERT INTO visits VALUES ('secret', 1)":                                                 shard.ErrNoKey,
			"SELECT * FROM visits WHERE id = 1 77777":                                                 shard.ErrUnsupported,
			"SELECT * FROM visits WHERE id = 1 'secret'":                                              shard.ErrUnsupported,
		} {
			err := w.sharded.Exec(statement).Error
			if !errors.Is(err, kind) || strings.Contains(err.Error(), "secret") || strings.Contains(err.Error(), "7777") {
				t.Errorf("%s: got %v, want %v without a value", statement, err, kind)
			}
		}
	})
}
