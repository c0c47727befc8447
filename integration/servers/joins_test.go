package servers_test

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// Teams and players are each keyed by their own ID, so a player is seldom on the server of its team. Cities are plain.
type (
	Team struct {
		ID   int64
		Name string `gorm:"size:20"`
		Code string `gorm:"type:varchar(8) COLLATE utf8mb4_bin"`
		Size int
	}
	Player struct {
		ID     int64
		Name   string  `gorm:"size:20"`
		Email  *string `gorm:"size:40;uniqueIndex"`
		TeamID *int64  `gorm:"index"`
		Team   *Team   `gorm:"constraint:-"`
		CityID int64
		Pay    string  `gorm:"type:decimal(12,2);default:0"`
		Skills []Skill `gorm:"many2many:player_skills;constraint:-"`
	}
	City struct {
		ID   int64
		Name string `gorm:"size:20"`
	}
	Skill struct {
		ID   int64
		Name string `gorm:"size:20"`
	}
)

// league fills a sharded database and a plain one alike.
func league(t *testing.T, s site, strict bool) (db *gorm.DB, plain *sql.DB) {
	config := s.config(t)
	config.Strict = strict
	config.Tables = []shard.Table{{Model: &Team{}, Shards: shards, On: s.on()}, {Model: &Player{}, Shards: shards, On: s.on()}}
	db = s.open(t, config)
	check(t, db.AutoMigrate(&City{}, &Skill{}))
	plain = testdb.New(t, s.kind).Direct
	for name, like := range map[string]string{"teams": "teams_0", "players": "players_0", "cities": "cities"} {
		var definition string
		check(t, s.databases["main"].Direct.QueryRow("SHOW CREATE TABLE "+like).Scan(new(string), &definition))
		execAll(t, plain, strings.Replace(definition, like, name, 1))
	}
	var teams, players []string
	for i := 1; i <= 12; i++ {
		teams = append(teams, fmt.Sprintf("(%d, '%s', '%s', 0)", i, []string{"Ann", "bob", "Cy", "7"}[i%4], []string{"ann", "Ann", "07"}[i%3]))
	}
	for i := 1; i <= 400; i++ {
		team := []string{fmt.Sprint(1 + i*7%11), fmt.Sprint(1 + i%11), "NULL", "99"}[i%9%4] // no player is in team 12
		players = append(players, fmt.Sprintf("(%d, '%s', 'p%[1]d@x', %[3]s, %d, %d.05)", i, []string{"ann", "BOB", "dee"}[i%3], team, 1+i%3, i))
	}
	for _, pool := range []*sql.DB{poolOf(t, db), plain} {
		execAll(t, pool, "INSERT INTO cities VALUES (1, 'Oslo'), (2, 'Rome'), (3, 'Bern'), (4, 'Nowhere')",
			"INSERT INTO teams (id, name, code, size) VALUES "+strings.Join(teams, ","),
			"INSERT INTO players (id, name, email, team_id, city_id, pay) VALUES "+strings.Join(players, ","))
	}
	return db, plain
}

func testJoins(t *testing.T, s site) {
	db, plain := league(t, s, false)
	for _, query := range []string{
		"SELECT p.id FROM players p LEFT JOIN teams t ON t.id = p.team_id WHERE t.id IS NULL ORDER BY p.id",
		"SELECT p.id, t.name FROM players p LEFT JOIN teams t ON t.id = p.team_id AND p.city_id = 1 ORDER BY p.id",
		"SELECT t.id, COUNT(p.id) FROM players p RIGHT JOIN teams t ON t.id = p.team_id GROUP BY t.id ORDER BY t.id",
		"SELECT c.name, COUNT(p.id), SUM(p.pay) FROM cities c LEFT JOIN players p ON p.city_id = c.id GROUP BY c.name ORDER BY c.name",
		"SELECT p.id FROM players p JOIN teams t ON t.id = p.team_id WHERE t.name = 'cy' OR p.city_id = 2 ORDER BY p.id",
		"SELECT p.id, t.id FROM players p JOIN teams t ON t.name = p.name WHERE p.id < 9 ORDER BY 1, 2",
		"SELECT p.id, t.id FROM players p JOIN teams t ON t.code = p.name WHERE p.id < 9 ORDER BY 1, 2",
		"SELECT p.id, t.id FROM players p JOIN teams t ON t.code = p.id WHERE t.id < 9 ORDER BY 1, 2",
		"SELECT p.id, t.id FROM teams t JOIN players p ON p.pay = t.id + 0.05 ORDER BY 1",
		"SELECT p.*, t.* FROM players p LEFT JOIN teams t ON t.id = p.team_id ORDER BY p.pay DESC LIMIT 5 OFFSET 3",
		"SELECT c.name, t.name FROM players p JOIN teams t ON t.id = p.team_id JOIN cities c ON c.id = p.city_id WHERE p.email = 'P10@x'",
		"SELECT p.id FROM teams t JOIN players p ON p.city_id = t.id WHERE t.id = 1 AND p.email IN ('p3@x', 'p6@x', 'p7@x') ORDER BY p.id",
		"SELECT id FROM players WHERE pay > (SELECT AVG(pay) FROM players) AND id % 50 = 0 ORDER BY id",
		"SELECT id FROM teams WHERE id NOT IN (SELECT team_id FROM players)",
		"SELECT id FROM players WHERE team_id IN (SELECT id + 3 FROM cities) ORDER BY id",
		"SELECT id FROM players WHERE (city_id > 1) IN (SELECT id > 9 FROM cities) ORDER BY id",
		"SELECT id FROM players WHERE (team_id, city_id > 1) IN (SELECT id, name = 'bob' FROM teams) ORDER BY id",
		"SELECT id FROM players WHERE (team_id, city_id) NOT IN (SELECT id, id % 3 FROM teams) ORDER BY id",
		"SELECT id FROM teams t WHERE NOT EXISTS (SELECT 1 FROM players p WHERE p.team_id = t.id)",
		"SELECT id, (SELECT MAX(pay) FROM players p WHERE p.team_id = t.id) FROM teams t ORDER BY id",
		"SELECT t.id, n.pay FROM teams t JOIN (SELECT team_id, SUM(pay) AS pay FROM players GROUP BY team_id) n ON n.team_id = t.id ORDER BY t.id",
		"WITH sizes AS (SELECT 2 AS city_id) SELECT COUNT(*) FROM players JOIN sizes USING (city_id)",
		"SELECT name, @unset IS NULL FROM players WHERE id = 1",
		"SELECT p.id FROM players p JOIN teams t ON t.id = p.team_id WHERE t.id = 3 ORDER BY p.id FOR UPDATE",
	} {
		compare(t, db, plain, query)
	}
	onConnection(t, db, func(conn *gorm.DB) {
		var highest int
		check(t, conn.Exec("SET @highest = (SELECT MAX(id) FROM players)").Error)
		check(t, conn.Raw("SELECT @highest").Scan(&highest).Error)
		equal(t, "a variable that is set from every server", highest, 400)
	})
	for _, write := range []string{
		"UPDATE teams SET size = (SELECT COUNT(*) FROM players WHERE players.team_id = teams.id)",
		"UPDATE players p JOIN cities c ON c.id = p.city_id SET p.name = c.name WHERE c.name <> 'Rome'",
		"UPDATE cities SET name = (SELECT MAX(email) FROM players WHERE city_id = cities.id) WHERE id = 1",
		"DELETE FROM players WHERE team_id IN (SELECT id FROM teams WHERE name = 'bob')",
		"INSERT INTO cities (id, name) SELECT 10 + t.id, MIN(p.name) FROM teams t JOIN players p ON p.team_id = t.id GROUP BY t.id",
		"INSERT INTO teams (id, name, code, size) SELECT 100 + p.id, c.name, '', 0 FROM players p JOIN cities c ON c.id = p.city_id WHERE p.id < 7",
	} {
		got := db.Exec(write)
		want, err := plain.Exec(write)
		check(t, errors.Join(got.Error, err))
		rows, _ := want.RowsAffected()
		equal(t, write, got.RowsAffected, rows)
	}
	for name, sum := range map[string]string{"teams": "SUM(CRC32(CONCAT_WS(',', id, name, size)))", "players": "SUM(CRC32(CONCAT_WS(',', id, name)))"} {
		equal(t, "the stored "+name, s.stored(t, name, sum), number(t, plain, "SELECT "+sum+" FROM "+name))
	}
	equal(t, "the stored cities", fmt.Sprint(table(t, s.databases["main"].Direct, "SELECT * FROM cities")), fmt.Sprint(table(t, plain, "SELECT * FROM cities")))
}

func TestAssociationsAcrossServers(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db, _ := league(t, s, false)
		check(t, db.Exec("CREATE TABLE IF NOT EXISTS player_skills (player_id BIGINT, skill_id BIGINT, PRIMARY KEY (player_id, skill_id))").Error)
		for _, player := range []Player{{ID: 1}, {ID: 2}} { // one on each server
			skills := func() *gorm.Association { return db.Model(&player).Association("Skills") }
			check(t, skills().Append(&Skill{Name: "run"}, &Skill{Name: "jump"}))
			equal(t, "skills", skills().Count(), 2)
			check(t, skills().Delete(player.Skills[0]))
			var left []Skill
			check(t, skills().Find(&left))
			equal(t, "the skill that is left", len(left) == 1 && left[0].Name == "jump", true)
		}
		equal(t, "the transaction's own rows", db.Transaction(func(tx *gorm.DB) error {
			check(t, tx.Create(&Team{ID: 20, Name: "new"}).Error)
			check(t, tx.Create(&Player{ID: 501, TeamID: new(int64(20))}).Error)
			var player Player
			check(t, tx.Joins("Team").First(&player, 501).Error)
			equal(t, "the joined team", player.Team.Name, "new")
			return errUndo
		}), errUndo)
		check(t, db.Transaction(func(tx *gorm.DB) error { return tx.InnerJoins("Team").First(&Player{}, 1).Error }, &sql.TxOptions{ReadOnly: true}))
	})
}

func TestAJoinThatNeedsFewRowsMovesFew(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db, _ := league(t, s, true)
		for i := range shards { // each table gets more rows than may move
			const numbers = "(WITH RECURSIVE n AS (SELECT 0 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 131) SELECT 1002 + (a.i * 132 + b.i) * 6 + %d AS id FROM n a, n b) AS ids"
			execAll(t, s.databases[serverNames[i%2]].Direct,
				fmt.Sprintf("INSERT INTO teams_%d (id, name, size) SELECT id, 'many', 0 FROM "+numbers, i, i),
				fmt.Sprintf("INSERT INTO players_%d (id, name, team_id, city_id) SELECT id, 'many', id + 1, 1 FROM "+numbers, i, i))
		}
		var player Player
		check(t, db.Joins("Team").First(&player, 5000).Error)
		equal(t, "a team by its key, in strict mode", player.Team.ID, 5001)
		equal(t, "a join without a key, in strict mode", errors.Is(db.Joins("Team").Limit(3).Find(&[]Player{}).Error, shard.ErrNoKey), true)
		e, err := shard.Explain(db, func(tx *gorm.DB) *gorm.DB { return tx.Joins("Team").First(&Player{}, 5001) })
		check(t, err)
		equal(t, "the table that is read first", fmt.Sprint(e.Tables), "[players_3]")

		// One connection does all the work on the main server, so its counter tells what has moved from there.
		onConnection(t, db, func(conn *gorm.DB) {
			sent := func() (bytes int64) {
				check(t, conn.Raw("SHOW SESSION STATUS LIKE 'Bytes_sent'").Row().Scan(new(string), &bytes))
				return bytes
			}
			for query, want := range map[string]int64{
				"SELECT t.id FROM players p LEFT JOIN teams t ON t.id = p.team_id ORDER BY p.id DESC LIMIT 1 OFFSET 1":  105545,
				"SELECT COUNT(*) FROM players p JOIN cities c ON c.id = p.city_id WHERE c.name = 'Oslo'":                104544 + 133,
				"SELECT id FROM players WHERE id = (SELECT MAX(id) FROM teams)":                                         105545,
				"SELECT COUNT(*) FROM players JOIN (SELECT id FROM teams ORDER BY id DESC LIMIT 3) t ON t.id = team_id": 3,
				"SELECT p.id FROM teams t JOIN players p ON p.team_id = t.id WHERE t.id = 7000":                         6999,
			} {
				var got int64
				before := sent()
				check(t, conn.Clauses(shard.AllShards{}).Raw(query).Scan(&got).Error)
				equal(t, query, got, want)
				if moved := sent() - before; moved > 20_000 {
					t.Errorf("%s: %d bytes have moved", query, moved)
				}
			}
			before := sent()
			check(t, conn.Clauses(shard.AllShards{}).Exec("UPDATE teams SET size = (SELECT COUNT(*) FROM players WHERE team_id = teams.id) WHERE id = 7001").Error)
			equal(t, "the updated team", s.stored(t, "teams", "SUM(size * id)"), 7001)
			err := conn.Clauses(shard.AllShards{}).Raw("SELECT COUNT(*) FROM players p JOIN teams t ON t.id = p.team_id").Scan(new(int64)).Error
			if !errors.Is(err, shard.ErrUnsupported) || !strings.Contains(err.Error(), "players and teams") {
				t.Errorf("a join of two large tables: %v", err)
			}
			if moved := sent() - before; moved > 20_000 {
				t.Errorf("%d bytes have moved for an update and a refusal", moved)
			}
		})
	})
}

// Each value of each type must arrive as it is stored. For one that cannot, the other side must be brought instead.
func TestEveryTypeCrossesServers(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		config := s.config(t)
		config.Tables = config.Tables[:1]
		db := s.with(testdb.EdgeOptions, "").open(t, config)
		seedUsers(t, db, 150) // too many to be brought over at first sight
		direct := s.with(testdb.EdgeOptions, "").databases["main"].Open(t)
		for n, edge := range testdb.Edges(s.kind) {
			name := fmt.Sprint("edge", n)
			execAll(t, direct, "CREATE TABLE "+name+" (id INT PRIMARY KEY, v "+edge.Type+" NULL)")
			shown := "IFNULL(HEX(CONCAT(e.v)), 'NULL')"
			if strings.HasPrefix(edge.Type, "FLOAT") || strings.HasPrefix(edge.Type, "DOUBLE") {
				shown = "CAST(e.v * 1e0 AS CHAR(40))"
			} else if strings.HasSuffix(edge.Type, "ZEROFILL") { // MySQL drops the zeros, as it does in a UNION of shards
				shown = "e.v + 0"
			}
			for i, value := range append([]string{"NULL"}, edge.Values...) {
				execAll(t, direct, fmt.Sprintf("INSERT INTO %s VALUES (%d, %s)", name, i, value))
				var got, want sql.NullString
				check(t, direct.QueryRow("SELECT "+shown+" FROM "+name+" e WHERE id = ?", i).Scan(&want))
				err := poolOf(t, db).QueryRow("SELECT MAX("+shown+") FROM users JOIN "+name+" e ON e.id = ?", i).Scan(&got)
				if err != nil || got != want {
					t.Errorf("%s %s: got %.80v, %v; want %.80v", edge.Type, value, got.String, err, want.String)
				}
			}
		}
	})
}

func TestAJoinFollowsATypeThatAnotherProcessHasChanged(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db, plain := league(t, s, false)
		for i, change := range []struct{ from, to, value string }{
			{"VARCHAR(2)", "VARCHAR(60)", "REPEAT('z', 60)"},
			{"INT", "DECIMAL(8,2)", "1.25"},
			{"INT", "VARCHAR(9)", "'007'"},
			{"INT", "VARCHAR(9)", "'abc'"},
			{"FLOAT", "DOUBLE", "1.23456789012"},
		} {
			name := fmt.Sprint("marks", i)
			for _, step := range [][]string{
				{"CREATE TABLE " + name + " (id INT PRIMARY KEY, v " + change.from + ")", "INSERT INTO " + name + " VALUES (1, 1)"},
				{"ALTER TABLE " + name + " MODIFY v " + change.to, "UPDATE " + name + " SET v = " + change.value},
			} {
				execAll(t, s.databases["main"].Direct, step...)
				execAll(t, plain, step...)
				compare(t, db, plain, "SELECT p.id, m.v FROM players p JOIN "+name+" m ON m.id = p.city_id ORDER BY p.id")
			}
		}
	})
}

func TestAJoinFollowsACollationThatAnotherProcessHasChanged(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db, plain := league(t, s, false)
		const query = "SELECT COUNT(*) FROM players p JOIN cities c ON c.name = p.name"
		for _, change := range []string{"UPDATE cities SET name = 'ANN' WHERE id = 1", "ALTER TABLE cities MODIFY name VARCHAR(20) COLLATE utf8mb4_bin"} {
			execAll(t, s.databases["main"].Direct, change)
			execAll(t, plain, change)
			compare(t, db, plain, query)
		}
	})
}

func TestAMovedRowKeepsItsJSONAndItsSize(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db := s.open(t, s.config(t))
		seedUsers(t, db, 150)
		main := s.databases["main"].Direct
		execAll(t, main, "CREATE TABLE pages (id INT PRIMARY KEY, doc JSON, body MEDIUMTEXT)", `INSERT INTO pages VALUES (1, '{"a": 1}', REPEAT('<b>', 1500000))`)
		const join = " FROM users JOIN pages ON pages.id = 1"
		equal(t, "an embedded document", number(t, poolOf(t, db), "SELECT SUM(JSON_EXTRACT(JSON_OBJECT('d', doc), '$.d.a'))"+join), 150)
		equal(t, "a page of 4 MB", number(t, poolOf(t, db), "SELECT LENGTH(body)"+join+" WHERE users.id + 0 = users.id AND users.id + pages.id = 2"), 4_500_000)
	})
}
