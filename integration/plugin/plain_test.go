package plugin_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/internal/dev/testdb"
)

// plainStory uses models that are not sharded, and returns all that it saw.
func plainStory(t *testing.T, s site) (seen []string) {
	type City struct {
		ID        int64
		CountryID int64
		Country   Country
		Posts     int // a column with a sharded table's name
		Area      float32
	}
	db := s.db
	note := func(result *gorm.DB, values ...any) {
		seen = append(seen, fmt.Sprintf("%d %T %s", result.RowsAffected, result.Error, must(json.Marshal(values))(t)))
	}
	check(t, db.AutoMigrate(&City{}))
	seen = s.definitions(t, "countries", "cities")

	countries := []Country{{Name: "Peru"}, {Name: "posts"}}
	note(db.Create(&countries), &countries)
	city := City{Country: Country{Name: "Chad"}, Posts: 2, Area: 1.2345678}
	note(db.Create(&city), &city)
	failing := City{Country: Country{Name: "Mali"}, ID: city.ID}
	note(db.Create(&failing), &failing)
	row := map[string]any{"name": "Fiji"}
	note(db.Model(&Country{}).Create(row), row)
	note(db.Create(&Country{Name: "Peru"}))
	note(db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&Country{Name: "Peru"}))
	note(db.Model(&city).Omit("Country").Update("posts", gorm.Expr("posts + 1")))
	var cities []City
	note(db.Joins("Country").Find(&cities, "posts > ?", 0), &cities)
	var rows []map[string]any
	note(db.Raw("SELECT posts, area, 'FROM posts' AS text FROM cities AS posts /* posts */").Scan(&rows), &rows)
	note(db.Exec("ALTER TABLE cities MODIFY posts INT"))
	note(db.Exec("SELEC posts"))
	note(db.Delete(&city.Country))
	wantError(t, db.Transaction(func(tx *gorm.DB) error { note(tx.Exec("DELETE FROM cities")); return errStop }), errStop)
	check(t, db.Migrator().RenameTable("cities", "towns"))
	return slices.Concat(seen, s.column(t, "SELECT CONCAT(id, name) FROM countries ORDER BY id"), s.column(t, "SELECT posts FROM towns"))
}

func TestPlainModelsBehaveAsWithoutThePlugin(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		got := plainStory(t, migrated(t, d, postTable))
		other := testdb.New(t, d.Kind)
		want := plainStory(t, site{other, connect(t, other.DSN, gorm.Config{})})
		wantEqual(t, "observations", len(got), len(want))
		for i := range min(len(got), len(want)) {
			wantEqual(t, fmt.Sprint("observation ", i), got[i], want[i])
		}
	})
}
