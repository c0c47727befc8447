package vitess_test

import (
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

// vtgate works such a value out itself, and finds no shard for it unless it comes out as an integer.
func TestAComputedKeyFindsItsRow(t *testing.T) {
	s := newSite(t, 2)
	db := s.migrated()
	check(t, db.Create(&User{ID: 2, Email: new("007"), Orders: []Order{{}}}).Error)
	for _, value := range []string{"4/2", "0x02", "CAST(2 AS DECIMAL(5,2))", "ABS(-2.0)", "1 + 1.0", "1 + 1"} {
		check(t, db.First(&User{}, "id = "+value+" AND visits >= 0").Error)
		check(t, db.First(&Order{}, "user_id IN (7, "+value+")").Error)
		check(t, db.Model(&User{}).Where("id = "+value).Update("visits", gorm.Expr("visits + 1")).Error)
	}
	for _, condition := range []string{"4/2 = id", "NOT (id <> 4/2)", "(id, name) IN ((4/2, ''))", "+id <=> 4/2", "id = COALESCE(2, 1.5)", "email = 3 + 4"} {
		check(t, db.Model(&User{}).Where(condition).Update("visits", gorm.Expr("visits + 1")).Error)
	}
	check(t, db.Model(&User{}).Where("id = ? + 1", "1.0").Update("visits", gorm.Expr("visits + 1")).Error)
	s.expect("SELECT visits FROM #users", "13")
}

// A Price has numbers that are no integers. Its Code is in a lookup.
type Price struct {
	ID     int64
	Code   uint64  `gorm:"uniqueIndex"`
	Visits float64 `gorm:"type:decimal(5,2)"`
	Rate   float64
	UserID float64 `gorm:"type:decimal(5,2)"`
	Label  string  `gorm:"size:9"`
}

func TestAKeyIsEquatedOnlyWithItsOwnType(t *testing.T) {
	s := newSite(t, 2)
	db := s.open("", shop[0], shop[1], shard.Table{Model: &Price{}, Shards: 4})
	check(t, db.AutoMigrate(&User{}, &Order{}, &Price{}))
	check(t, db.Create(&User{ID: 1, Email: new("a")}).Error)
	check(t, db.Create(&User{ID: 2, Email: new("02"), Orders: []Order{{Total: 2}}}).Error)
	check(t, db.Create(&Price{ID: 1, Code: 2, Visits: 2, Rate: 2, UserID: 2, Label: "02"}).Error)
	for _, statement := range []string{
		"SELECT u.id FROM #users u JOIN #orders o ON o.user_id = u.id AND u.id = 4/2",
		"SELECT id FROM #users WHERE id = (SELECT AVG(total) FROM #orders)",
		"SELECT id FROM #users WHERE id IN (SELECT total * 1.0 FROM #orders)",
		"SELECT id FROM #users WHERE id IN (SELECT total FROM #orders UNION SELECT visits FROM #prices)",
		"SELECT id FROM #users WHERE id IN (SELECT x FROM (SELECT visits AS x FROM #prices) p)",
		"SELECT id FROM #users WHERE (id, name) IN (SELECT visits, '' FROM #prices)",
		"SELECT id FROM #users HAVING id = 4/2",
		"SELECT id AS x FROM #users HAVING x = 4/2",
		"SELECT x FROM (SELECT id AS x FROM #users) u WHERE x = 4/2",
		"SELECT x FROM (SELECT id AS x FROM #users UNION ALL SELECT total FROM #orders) u WHERE x = 2.0",
		"WITH c AS (SELECT * FROM #users) SELECT id FROM c AS u WHERE id = 4/2",
		"SELECT u.id FROM #prices p JOIN #users u ON u.id = p.visits",
		"SELECT o.user_id FROM #prices p JOIN #orders o USING (user_id)",
		"SELECT u.id FROM #prices p, #users u WHERE p.rate = u.id",
		"SELECT u.id FROM #prices p LEFT JOIN #users u ON u.id = p.label",
		"SELECT u.id FROM #orders o JOIN #users u ON u.email = o.total",
		"SELECT id FROM #prices WHERE code = (SELECT AVG(total) FROM #orders)",
		"SELECT id FROM #prices p WHERE EXISTS (SELECT 1 FROM #users u WHERE u.id = p.visits)",
		"UPDATE #users SET visits = 1 WHERE id = (SELECT AVG(total) FROM #orders)",
		"DELETE FROM #users WHERE id IN (SELECT visits FROM #prices)",
	} {
		t.Run(statement, func(t *testing.T) { refused(t, db.Exec(s.sql(statement)).Error, shard.ErrUnsupported, "wrong shard") })
	}
	s.expect("SELECT CONCAT(id, ' ', visits) FROM #users", "1 0", "2 0")
	for _, query := range []string{
		"SELECT id FROM #users WHERE id = (SELECT MAX(id) FROM #users)",
		"SELECT id FROM #users WHERE id = (SELECT COUNT(*) + 1 FROM #orders)",
		"SELECT id FROM #users WHERE id = (SELECT SUM(total) FROM #orders)",
		"SELECT id FROM #users WHERE id = (SELECT COALESCE(MAX(code), -1) FROM #prices)",
		"SELECT code FROM #prices WHERE code = (SELECT SUM(total) FROM #orders)",
		"SELECT id FROM #users WHERE id IN (SELECT id + 1 FROM #prices)",
		"SELECT id FROM #users WHERE id IN (SELECT CAST(visits AS SIGNED) FROM #prices)",
		"SELECT id FROM #users WHERE id IN (SELECT total FROM #orders UNION SELECT code FROM #prices)",
		"SELECT id FROM #users WHERE id IN (SELECT x FROM (SELECT id * 2 AS x FROM #prices) p)",
		"SELECT x FROM (SELECT x + 1 AS x FROM (SELECT id AS x FROM #prices) p) p WHERE x = 2.0",
		"SELECT id FROM #users WHERE email IN (SELECT LOWER(label) FROM #prices)",
		"SELECT id FROM #users WHERE id = visits / 2 + 2",
		"SELECT id FROM #users WHERE id > (SELECT AVG(id) FROM #prices)",
		"SELECT code FROM #prices WHERE visits IN (SELECT id FROM #users)",
		"SELECT id FROM #users u WHERE EXISTS (SELECT 1 FROM #prices p WHERE p.visits = u.id)",
		"SELECT u.id FROM #prices p JOIN #users u ON u.id = p.id + 1",
		"SELECT u.id FROM #prices p JOIN #users u ON u.id = CAST(p.rate AS SIGNED)",
		"SELECT u.id FROM #orders o JOIN #users u ON u.id = o.total WHERE o.total = 2.0",
		"SELECT p.code FROM #users u LEFT JOIN #prices p ON p.visits = u.id WHERE u.id = 2",
	} {
		t.Run(query, func(t *testing.T) {
			var found []int
			check(t, db.Raw(s.sql(query)).Scan(&found).Error)
			equal(t, "the rows", found, []int{2})
		})
	}
}
