package servers_test

import (
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

type Post struct {
	ID     int64
	Slug   string     `gorm:"size:40;uniqueIndex"`
	Topic  string     `gorm:"type:varchar(20) COLLATE utf8mb4_general_ci"`
	Rank   *int       `gorm:"column:place;index:by_place"`
	Price  string     `gorm:"type:decimal(8,2)"`
	At     *time.Time `gorm:"index:by_time"`
	GoneAt *time.Time
}

// A blog has the same posts in shards and in one table.
type blog struct {
	site
	db    *gorm.DB
	plain *sql.DB
	on    []string
}

// eachBlog runs test on one server and on two. The first shard has the 300 highest IDs alone, and a few posts lack a rank and a time.
func eachBlog(t *testing.T, rows int, test func(t *testing.T, b blog)) {
	for servers := 1; servers <= 2; servers++ {
		t.Run(fmt.Sprint(servers, " servers"), func(t *testing.T) {
			eachPair(t, func(t *testing.T, s site) {
				b, config := blog{site: s, plain: testdb.New(t, s.kind).Direct, on: serverNames[:servers]}, s.config(t)
				if config.Tables = []shard.Table{{Model: &Post{}, Shards: shards, On: b.on}}; servers == 1 {
					config.Servers = nil
				}
				b.db = s.open(t, config)
				poolOf(t, b.db).SetMaxOpenConns(1) // so that the session's counters see every read
				posts := make([]Post, rows)
				for i := range posts {
					id := i + 1 + max(0, i-rows+300)*(shards-1)
					posts[i] = Post{ID: int64(id), Slug: fmt.Sprint("Post-", i, []string{"", "", "", "'s", "é"}[i%5]), Topic: []string{"go", "GO", "sql"}[i%3], Price: "1.25"}
					if i%50 != 0 {
						posts[i].Rank, posts[i].At = new(i*7%500-100), new(time.Unix(int64(1e9+i*37%rows), 0).UTC())
					}
				}
				check(t, b.db.Create(posts).Error)
				home := "`" + s.databases["main"].Name + "`."
				execAll(t, b.plain, "CREATE TABLE posts LIKE "+home+"posts_0")
				for i := range shards {
					execAll(t, b.plain, fmt.Sprintf("INSERT INTO posts SELECT * FROM `%s`.posts_%d", s.databases[b.on[i%servers]].Name, i))
				}
				test(t, b)
			})
		})
	}
}

// change runs a statement on one table and on every shard, behind the plugin's back.
func (b blog) change(t *testing.T, statement string) {
	execAll(t, b.plain, statement)
	for i := range shards {
		execAll(t, b.databases[b.on[i%len(b.on)]].Direct, strings.Replace(statement, "posts", fmt.Sprint("posts_", i), 1))
	}
}

// counted returns by how much some work raises the counters with a pattern, in the session on the main server.
func (b blog) counted(t *testing.T, pattern string, work func()) int {
	total := func() (sum int) {
		var counters []struct{ Value string }
		check(t, b.db.Raw("SHOW SESSION STATUS LIKE '"+pattern+"'").Scan(&counters).Error)
		for _, counter := range counters {
			n, err := strconv.Atoi(counter.Value)
			check(t, err)
			sum += n
		}
		return sum
	}
	before := total()
	work()
	return total() - before
}

// wantCheap compares a query with one table's, and fails if it raises some counters by more than most in one run.
func (b blog) wantCheap(t *testing.T, pattern string, most int, query string, args ...any) {
	t.Helper()
	compare(t, b.db, b.plain, query, args...)
	if n := b.counted(t, pattern, func() { table(t, poolOf(t, b.db), query, args...) }); n > most {
		t.Errorf("%.80s: %s rose by %d, want at most %d", query, pattern, n, most)
	}
}

func TestReadsOfEveryShard(t *testing.T) {
	eachBlog(t, 3000, func(t *testing.T, b blog) {
		b.change(t, "ANALYZE TABLE posts")
		t.Run("deep pages", b.testDeepPages)
		t.Run("a long list of unique values", b.testLongList)
		t.Run("pages with ties", b.testTies)
		t.Run("a row in a subquery", b.testRowIn)
		t.Run("the newest rows", b.testNewest)
	})
}

func (b blog) testDeepPages(t *testing.T) {
	for _, order := range []string{"id", "id DESC", "place, id", "place DESC, id DESC", "at, id", "at DESC, id DESC"} {
		for _, offset := range []int{900, 2935, 2995, 9000} {
			compare(t, b.db, b.plain, "SELECT * FROM posts ORDER BY "+order+" LIMIT ? OFFSET ?", 20, offset)
		}
		compare(t, b.db, b.plain, "SELECT id, price / 3 FROM posts p WHERE topic = 'go' OR id < 9 ORDER BY p."+order+" LIMIT 1500, 7")
	}
	// Without a pivot the shards would write all their rows up to the offset into a temporary table.
	b.wantCheap(t, "Handler%write", 400, "SELECT id, at FROM posts ORDER BY id LIMIT 20 OFFSET 2000")
	for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead} {
		tx := b.db.Begin(&sql.TxOptions{Isolation: level})
		var page []int64
		check(t, tx.Exec("DELETE FROM posts WHERE id <= 5").Error)
		check(t, tx.Model(&Post{}).Order("id").Limit(2).Offset(2000).Pluck("id", &page).Error)
		check(t, tx.Rollback().Error)
		equal(t, "a page in a transaction", fmt.Sprint(page), "[2006 2007]")
	}
}

// About six posts have each place, and a page may begin among them.
func (b blog) testTies(t *testing.T) {
	for _, direction := range []string{"", " DESC"} {
		var pages []string
		for offset := 0; offset < 3000; offset += 199 {
			pages = append(pages, table(t, poolOf(t, b.db), "SELECT id FROM posts ORDER BY place"+direction+" LIMIT 199 OFFSET ?", offset)...)
		}
		if !slices.Equal(pages, table(t, b.plain, "SELECT id FROM posts ORDER BY place"+direction+", id"+direction)) {
			t.Errorf("the pages by place%s are not in the order of the IDs, or overlap", direction)
		}
	}
}

// Each of the subquery's IDs and places is that of some post in the outer query, but only a few are of the same one.
func (b blog) testRowIn(t *testing.T) {
	const pairs = " (SELECT id, place FROM posts WHERE id <= 52)"
	for _, test := range []string{"(id + id % 2, place) NOT IN", "(id, place + 7 * (id % 3)) <> ALL", "id = 0 OR (id + id % 2, place) IN", "(id + id % 2, place) IN"} {
		compare(t, b.db, b.plain, "SELECT id FROM posts WHERE id <= 60 AND ("+test+pairs+") ORDER BY id")
		compare(t, b.db, b.plain, "SELECT id, "+test+pairs+" FROM posts WHERE id <= 60 ORDER BY id")
	}
	compare(t, b.db, b.plain, "SELECT id FROM posts p WHERE id <= 20 AND (id + 1, place + 7) NOT IN (SELECT id, place FROM posts WHERE id <= 15 AND id > p.id % 4) ORDER BY id")
}

func (b blog) testLongList(t *testing.T) {
	var slugs []any
	var literals []string
	for i := range 600 {
		slug := fmt.Sprint("POST-", i*5+i%4, []string{"", "", "", "'S"}[i%4])
		slugs, literals = append(slugs, slug), append(literals, "'"+strings.ReplaceAll(slug, "'", "''")+"'")
	}
	query := "SELECT * FROM posts WHERE slug IN (?" + strings.Repeat(",?", len(slugs)-1) + ") ORDER BY id"
	// The list goes to the lookup once, and then each value to one shard.
	b.wantCheap(t, "Bytes_received", 50*len(slugs), query, slugs...)
	slugs[0], slugs[1], slugs[2], slugs[3] = "post-4é", "none", nil, slugs[4]
	compare(t, b.db, b.plain, query, slugs...)
	compare(t, b.db, b.plain, "SELECT topic = 'go', COUNT(*), SUM(place) FROM posts WHERE place > 0 AND slug IN ("+strings.Join(literals, ",")+") GROUP BY 1 ORDER BY 1")
}

func (b blog) testNewest(t *testing.T) {
	const newest = "SELECT * FROM posts WHERE gone_at IS NULL ORDER BY at DESC LIMIT 20"
	b.wantCheap(t, "Handler_read%", 700, newest) // with the reads of the counters themselves
	// The plan names an index that a shard in the middle lacks, and then all.
	execAll(t, b.databases["main"].Direct, "DROP INDEX by_time ON posts_2")
	compare(t, b.db, b.plain, newest)
	execAll(t, b.databases["main"].Direct, "CREATE INDEX by_time ON posts_2 (at)")
	b.change(t, "DROP INDEX by_time ON posts")
	compare(t, b.db, b.plain, newest)
}

func TestWhatAQueryRemembersFollowsTheTables(t *testing.T) {
	eachBlog(t, 600, func(t *testing.T, b blog) {
		// Each query has run before its change, and the upkeep has had no time to notice that.
		for _, c := range []struct {
			query   string
			changes []string
		}{
			{"SELECT * FROM posts ORDER BY id LIMIT 3", []string{"ALTER TABLE posts ADD COLUMN extra int NOT NULL DEFAULT 7"}},
			{"SELECT SUM(price), MAX(price) FROM posts", []string{"ALTER TABLE posts MODIFY price decimal(12,4)"}},
			{"SELECT COUNT(*) FROM posts GROUP BY topic ORDER BY 1", []string{"ALTER TABLE posts MODIFY topic varchar(20) COLLATE utf8mb4_bin"}},
			{"SELECT extra, COUNT(*) FROM posts GROUP BY extra ORDER BY 1", []string{"UPDATE posts SET extra = id"}},
			{"SELECT MAX(topic) FROM posts", []string{"ALTER TABLE posts MODIFY topic varchar(40) COLLATE utf8mb4_bin", "UPDATE posts SET topic = REPEAT(topic, 10)"}},
		} {
			compare(t, b.db, b.plain, c.query)
			for _, change := range c.changes {
				b.change(t, change)
			}
			compare(t, b.db, b.plain, c.query)
		}
	})
}
