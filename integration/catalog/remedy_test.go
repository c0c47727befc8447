package catalog_test

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/split"
)

type Seated struct {
	ID    int64
	Email string `gorm:"size:60"`
	Seat  int64
}

func (Seated) TableName() string { return "users" }

// retagged returns the model with the tags that a message advises added to its fields.
func retagged(model any, message string) any {
	var fields []reflect.StructField
	for field := range reflect.TypeOf(model).Elem().Fields() {
		if found := regexp.MustCompile("`([^`]+)` on " + strings.ToLower(field.Name)).FindStringSubmatch(message); found != nil {
			field.Tag = reflect.StructTag(fmt.Sprintf("gorm:%q", field.Tag.Get("gorm")+";"+found[1]))
		}
		fields = append(fields, field)
	}
	return reflect.New(reflect.StructOf(fields)).Interface()
}

// verified returns what Verify finds wrong with users.
func (s site) verified(t *testing.T) string {
	t.Helper()
	servers := map[string]string{}
	if s.second != nil {
		servers["second"] = s.second.DSN
	}
	admin, err := split.Open(t.Context(), s.main.DSN, servers)
	check(t, err)
	defer admin.Close()
	verdict, err := admin.Verify(t.Context(), "users", split.Options{})
	check(t, err)
	var examples []string
	for _, problem := range verdict.Problems {
		examples = append(examples, problem.Examples...)
	}
	return strings.Join(examples, "\n")
}

func TestRemedyKeepsAnIndexThatTheModelLacks(t *testing.T) {
	for _, columns := range []string{"email", "email(3)", "seat,email"} {
		for _, lookupLost := range []bool{false, true} {
			t.Run(fmt.Sprint(columns, " ", lookupLost), func(t *testing.T) {
				onOne(t, func(t *testing.T, s site) {
					users := s.table(&Seated{})
					db := s.migrated(t, users)
					check(t, db.Create(&Seated{1, "kiwi", 7}).Error)
					s.onShards(t, "ALTER TABLE users_# ADD UNIQUE un ("+columns+")")
					if lookupLost {
						check(t, db.AutoMigrate(&OnlyID{}))
						exec(t, s.main.Direct, "DROP TABLE "+s.lookups(t)[0])
					}
					db = s.start(t, users)
					refusal := fmt.Sprint(db.Create(&Seated{2, "lime", 7}).Error)
					model := retagged(users.Model, refusal)
					equal(t, "the model that verify advises", reflect.TypeOf(retagged(users.Model, s.verified(t))), reflect.TypeOf(model))

					check(t, db.Table("users").AutoMigrate(model))
					equal(t, "the indexes", s.fromShards(t, "SELECT GROUP_CONCAT(column_name, IFNULL(CONCAT('(', sub_part, ')'), '') ORDER BY seq_in_index) "+
						"FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = 'users_#' AND index_name = 'un' GROUP BY index_name"), columns+" "+columns)
					wantNumber(t, db.Create(&Seated{2, "kiwi", 7}).Error, 1062)
					equal(t, "problems", s.verified(t), "")
				})
			})
		}
	}
}
