package vitess_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/golang-migrate/migrate/v4"
	migratemysql "github.com/golang-migrate/migrate/v4/database/mysql"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/pressly/goose/v3"
	"golang.org/x/sync/errgroup"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestAutoMigrateMakesTheVSchemaOnce(t *testing.T) {
	s := newSite(t, 4)
	var group errgroup.Group
	for _, db := range []*gorm.DB{s.open("", shop...), s.open("", shop...)} {
		group.Go(func() error { return db.AutoMigrate(&User{}, &Order{}, &Ticket{}, &Country{}) })
	}
	check(t, group.Wait())
	equal(t, "users", s.vindexes("users"), []string{"reverse_bits(id)", "consistent_lookup_unique(email)"})
	equal(t, "orders", s.vindexes("orders"), []string{"reverse_bits(user_id)", "lookup_unique(id)"})
	equal(t, "tickets", s.vindexes("tickets"), []string{"unicode_loose_xxhash(tenant)", "consistent_lookup_unique(id)"})
	equal(t, "countries", s.vindexes("countries"), []string{"null(id)"})

	var sent strings.Builder
	db := s.open("", shop...).Session(&gorm.Session{Logger: logger.New(printer{&sent}, logger.Config{LogLevel: logger.Info})})
	check(t, db.AutoMigrate(&User{}, &Order{}, &Ticket{}, &Country{}))
	if text := sent.String(); strings.Contains(text, "CREATE ") || strings.Contains(text, "ALTER ") || !strings.Contains(text, "information_schema") {
		t.Fatalf("the second AutoMigrate sent:\n%s", text)
	}

	for words, table := range map[string]shard.Table{
		"reverse_bits on user_id": {Model: &Order{}, Shards: 16},
		"needs hash on id":        {Model: &User{}, Shards: 16, Rule: shard.Hash},
	} {
		refused(t, s.use(s.connect(""), shard.Config{Tables: []shard.Table{table}}), nil, words)
	}
	refused(t, s.open("", shop[0]).Exec(s.sql("ALTER TABLE #tickets ADD n int")).Error, nil, "add its model")

	// The slots are those of the table's first layout, whatever the code says later.
	user := createUsers(t, db, "ann")[0]
	order := Order{UserID: user.ID}
	check(t, s.open("", shard.Table{Model: &Order{}, Shards: 12, Key: "user_id"}).Create(&order).Error)
	equal(t, "the slot in an ID", order.ID%1024, user.ID)

	check(t, db.Migrator().DropTable(&Order{}, &User{}, &Ticket{}, &Country{}))
	equal(t, "vindexes after the drop", append(s.vindexes("users"), s.vindexes("countries")...), nil)
	s.expect("SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND INSTR(table_name, '#')")
}

type printer struct{ to *strings.Builder }

func (p printer) Printf(format string, args ...any) { fmt.Fprintf(p.to, format+"\n", args...) }

func TestAddingAUniqueIndexToATableWithRows(t *testing.T) {
	s := newSite(t, 2)
	db := s.migrated()
	exec := func(statement string) error { return db.Exec(s.sql(statement)).Error }
	users := make([]User, 1200)
	for i := range users {
		users[i].Name = fmt.Sprint("user", i)
	}
	users[1101].Name = "USER2" // in the other shard
	check(t, db.Create(&users).Error)
	err := exec("CREATE UNIQUE INDEX by_name ON #users (name)")
	duplicate(t, err)
	refused(t, err, nil, "users.by_name")
	s.expect("SELECT index_name FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = '#users' AND column_name = 'name'")
	equal(t, "vindexes", len(s.vindexes("users")), 2)

	check(t, db.Delete(&users[1101]).Error)
	var writers errgroup.Group
	done, written := make(chan struct{}), 0
	writers.Go(func() error {
		for ; ; written++ {
			select {
			case <-done:
				return nil
			default:
			}
			if err := db.Create(&User{Name: fmt.Sprint("late", written)}).Error; err != nil {
				return err
			}
		}
	})
	err = exec("CREATE UNIQUE INDEX by_name ON #users (name)")
	close(done)
	check(t, errors.Join(err, writers.Wait()))
	equal(t, "vindexes", s.vindexes("users")[2:], []string{"consistent_lookup_unique(name)"})
	lookups := list(t, s.keyspace.Shards[0], s.sql("SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name LIKE 'gormshard_unique_#users%'"))
	entries := 0
	for _, lookup := range lookups {
		entries += len(list(t, s.keyspace.Shards[0], "SELECT 1 FROM "+lookup))
	}
	equal(t, "entries", entries, len(users)-1+written)
	check(t, db.First(&User{}, "name = ?", "User1199").Error)
	duplicate(t, db.Create(&User{Name: "user7"}).Error)

	check(t, exec("ALTER TABLE #users RENAME COLUMN name TO nick, ADD COLUMN name varchar(40)"))
	duplicate(t, exec("INSERT INTO #users (nick) VALUES ('user8')"))
	check(t, exec("INSERT INTO #users (name) VALUES ('user8'), ('user8')"))
	duplicate(t, exec("ALTER TABLE #users ADD COLUMN n int, MODIFY name varchar(50), ADD UNIQUE again (name)"))
	check(t, exec("ALTER TABLE #users DROP COLUMN nick"))
	equal(t, "vindexes", len(s.vindexes("users")), 2)
}

func TestAChangeThatMakesUniqueValuesEqual(t *testing.T) {
	s := newSite(t, 2)
	db := s.open("", shop[0])
	exec := func(statement string) error { return db.Exec(s.sql(statement)).Error }
	check(t, exec("CREATE TABLE #users (id bigint PRIMARY KEY, email varchar(60) COLLATE utf8mb4_bin UNIQUE, "+
		"town varchar(9) COLLATE latin1_bin, price decimal(5,2), seen datetime(3), UNIQUE (price, seen))"))
	check(t, exec("INSERT INTO #users VALUES (1, 'ann', 'é', 1.1, '2020-01-01 00:00:00.1'), (2, 'ANN', 'É', 1.2, '2020-01-01 00:00:00.2')"))
	// A tablet returns so many rows only as a stream.
	_, err := s.keyspace.Shards[0].ExecContext(t.Context(), s.sql("INSERT INTO #users (id) WITH RECURSIVE n (i) AS "+
		"(SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 150) SELECT 2000 * a.i + 2 * b.i FROM n a, n b"))
	check(t, err)
	state := func() any {
		return []any{s.vindexes("users"), s.inShards("SELECT CONCAT_WS(' ', table_name, column_name, column_type, collation_name) FROM information_schema.columns " +
			"WHERE table_schema = DATABASE() AND table_name LIKE '%#users%' ORDER BY 1"), s.inShards("SELECT CONCAT(price, seen) FROM #users WHERE id < 3")}
	}
	before := state()
	const ignoreCase = "ALTER TABLE #users MODIFY email varchar(60) COLLATE utf8mb4_0900_ai_ci"
	for statement, key := range map[string]string{
		ignoreCase: "email",
		"ALTER TABLE #users CHANGE email mail varchar(60) COLLATE utf8mb4_0900_ai_ci":             "email",
		"ALTER TABLE #users CONVERT TO CHARACTER SET utf8mb4":                                     "email",
		"ALTER TABLE #users MODIFY price int, MODIFY seen datetime":                               "price",
		"ALTER TABLE #users MODIFY town varchar(9) COLLATE utf8mb4_0900_as_ci, ADD UNIQUE (town)": "town",
	} {
		err := exec(statement)
		duplicate(t, err)
		refused(t, err, nil, s.sql("for key '#users."+key+"'"))
		equal(t, "the table after "+statement, state(), before)
	}
	db = s.open("", shop[0])
	duplicate(t, exec("INSERT INTO #users (id, email) VALUES (4, 'ann')"))

	s.inShards("DELETE FROM #users WHERE id > 1")
	check(t, exec(ignoreCase))
	duplicate(t, exec("INSERT INTO #users (id, email) VALUES (2, 'Ann')"))
	s.expect("SELECT email FROM #users", "ann")
}

// That can follow from rows that are written while the shards are being changed.
func TestShardsThatBreakAUniqueIndexStopTheStart(t *testing.T) {
	s := newSite(t, 2)
	db := s.open("", shop[0])
	check(t, db.Exec(s.sql("CREATE TABLE #users (id bigint PRIMARY KEY, email varchar(60) COLLATE utf8mb4_bin UNIQUE)")).Error)
	check(t, db.Exec(s.sql("INSERT INTO #users VALUES (1, 'ann'), (2, 'ANN')")).Error)
	s.inShards("ALTER TABLE #users MODIFY email varchar(60) COLLATE utf8mb4_0900_ai_ci")
	refused(t, s.use(s.connect(""), shard.Config{Tables: shop[:1]}), nil, "through vtgate without the plugin")
	check(t, s.connect("").Exec(s.sql("DELETE FROM #users WHERE id = 2")).Error)
	duplicate(t, s.open("", shop[0]).Exec(s.sql("INSERT INTO #users VALUES (2, 'Ann')")).Error)
}

func TestChangesThatVitessCouldNotFollow(t *testing.T) {
	s := newSite(t, 4)
	db := s.migrated()
	exec := func(statement string) error { return db.Exec(s.sql(statement)).Error }
	for statement, words := range map[string]string{
		"ALTER TABLE #tickets DROP COLUMN tenant":                                  "cannot be dropped",
		"ALTER TABLE #tickets MODIFY tenant int":                                   "string key",
		"CREATE UNIQUE INDEX part ON #users (name(3))":                             "prefix",
		"ALTER TABLE #orders ADD FOREIGN KEY (user_id) REFERENCES #countries (id)": "different shards",
		"RENAME TABLE #users TO #people":                                           "by that name",
		"CREATE TABLE #copy AS SELECT * FROM #users":                               "INSERT .. SELECT",
	} {
		refused(t, exec(statement), shard.ErrUnsupported, words)
	}
	s.expect("SELECT DISTINCT CONCAT(COUNT(*)) FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = '#tickets'", "3", "3", "3", "3")

	check(t, exec("INSERT INTO #countries (code) VALUES ('no')"))
	check(t, exec("RENAME TABLE #countries TO #lands"))
	check(t, exec("ALTER TABLE #lands RENAME TO #nations"))
	check(t, exec("ALTER TABLE #nations CHANGE id nr bigint NOT NULL AUTO_INCREMENT"))
	check(t, exec("INSERT INTO #nations (code) VALUES ('se')"))
	s.expect("SELECT CONCAT(nr, code) FROM #nations", "1no", "2se")
	equal(t, "vindexes", [][]string{s.vindexes("countries"), s.vindexes("lands"), s.vindexes("nations")}, [][]string{nil, nil, {"null(nr)"}})

	// An ALTER that has reached only some shards is finished by running it again.
	_, err := s.keyspace.Shards[2].ExecContext(t.Context(), s.sql("ALTER TABLE #users ADD COLUMN nick varchar(9)"))
	check(t, err)
	check(t, exec("ALTER TABLE #users ADD COLUMN nick varchar(9)"))
	s.expect("SELECT COUNT(nick) FROM #users", "0", "0", "0", "0")
	if err := exec("ALTER TABLE #users ADD COLUMN nick varchar(9)"); !isServer(err, 1060) {
		t.Fatalf("a third time: %v", err)
	}
}

const (
	filesUp = `CREATE TABLE users (id bigint NOT NULL AUTO_INCREMENT PRIMARY KEY, email varchar(60), name varchar(40), visits bigint, UNIQUE KEY (email));
CREATE TABLE orders (id bigint NOT NULL AUTO_INCREMENT PRIMARY KEY, total bigint, CONSTRAINT paid CHECK (total >= 0));
ALTER TABLE orders ADD COLUMN user_id bigint NOT NULL, ADD CONSTRAINT buyer FOREIGN KEY (user_id) REFERENCES users (id), DROP CHECK paid;
INSERT INTO users (email, name) VALUES ('a@x', 'semi;colon');
SET @change = IF((SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'users' AND column_name = 'nick') = 0, 'ALTER TABLE users ADD nick varchar(9)', 'DO 0');
PREPARE change_it FROM @change;
EXECUTE change_it;
DEALLOCATE PREPARE change_it;
UPDATE users SET nick = 'n';
`
	filesDown = "DROP TABLE orders;\nDROP TABLE users;\n"
)

func TestMigrationTools(t *testing.T) {
	t.Parallel()
	s := site{t, testdb.OwnVitess(t, devserver.KeyspaceOptions{}), ""}
	db := s.open("&multiStatements=true", shop[:2]...)
	pool, err := db.DB()
	check(t, err)
	upAndDown := func(up, down func() error) {
		t.Helper()
		check(t, up())
		var user User
		check(t, db.First(&user, "email = ?", "A@x").Error)
		order := Order{UserID: user.ID}
		check(t, db.Create(&order).Error)
		s.expect("SELECT CONCAT(o.id % 1024, name, nick) FROM users u JOIN orders o ON o.user_id = u.id", fmt.Sprint(user.ID, "semi;colonn"))
		equal(t, "orders", s.vindexes("orders"), []string{"reverse_bits(user_id)", "lookup_unique(id)"})
		check(t, down())
		s.expect("SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name REGEXP 'users|orders'")
	}

	provider, err := goose.NewProvider(goose.DialectMySQL, pool, fstest.MapFS{"1_shop.sql": {Data: []byte("-- +goose Up\n" + filesUp + "-- +goose Down\n" + filesDown)}})
	check(t, err)
	upAndDown(func() error { _, err := provider.Up(t.Context()); return err }, func() error { _, err := provider.Down(t.Context()); return err })

	source, err := iofs.New(fstest.MapFS{"1_shop.up.sql": {Data: []byte(filesUp)}, "1_shop.down.sql": {Data: []byte(filesDown)}}, ".")
	check(t, err)
	target, err := migratemysql.WithInstance(pool, &migratemysql.Config{})
	check(t, err)
	m, err := migrate.NewWithInstance("iofs", source, "mysql", target)
	check(t, err)
	defer m.Close()
	upAndDown(m.Up, m.Down)
}

func TestWhereVSchemaDDLIsNotAllowed(t *testing.T) {
	t.Parallel()
	config := shard.Config{Tables: shop}
	empty := site{t, testdb.OwnVitess(t, devserver.KeyspaceOptions{VSchema: []byte(`{"sharded": true}`)}), ""}
	refused(t, empty.use(empty.connect(""), config), nil,
		"null on auto_id (idname)")
	refused(t, empty.use(empty.connect(""), config), nil,
		"reverse_bits on orders (user_id), lookup_unique on orders (id)")

	offline, err := gorm.Open(mysql.New(mysql.Config{DSN: empty.keyspace.Database.DSN, SkipInitializeWithVersion: true}), &gorm.Config{DisableAutomaticPing: true})
	check(t, err)
	vschema, err := shard.VSchema(offline, config, &Country{})
	check(t, err)
	if !json.Valid(vschema) {
		t.Fatalf("not JSON: %s", vschema)
	}
	s := site{t, testdb.OwnVitess(t, devserver.KeyspaceOptions{VSchema: vschema}), ""}
	db := s.migrated()
	user := createUsers(t, db, "ann")[0]
	duplicate(t, db.Create(&User{Email: new("ANN@x")}).Error)
	check(t, errors.Join(db.Create(&Order{UserID: user.ID}).Error, db.Create(&Ticket{Tenant: "acme"}).Error, db.Create(&Country{}).Error))
	s.expect("SELECT user_id FROM orders", fmt.Sprint(user.ID))
	check(t, s.migrated().First(&User{}, "email = ?", "ann@x").Error)

	refused(t, db.Exec("CREATE UNIQUE INDEX by_name ON users (name)").Error, nil, "consistent_lookup_unique on users (name)")
	refused(t, db.Exec("CREATE TABLE notes (id int)").Error, nil, "null on notes (id)")
	s.expect("SELECT table_name FROM information_schema.statistics WHERE table_schema = DATABASE() AND (index_name = 'by_name' OR table_name = 'notes')")
}
