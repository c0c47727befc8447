package repo_test

import (
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/repo"
)

type pagingCase struct {
	query     repo.Query
	reference string
}

func indexedOrders() []pagingCase {
	onShelf := clause.Eq{Column: "shelf", Value: 1}
	cases := []pagingCase{
		{repo.Query{}, "ORDER BY id"},
		{repo.Query{Order: " ID  DESC "}, "ORDER BY id DESC"},
		{repo.Query{Order: "Shelf,`name` desc"}, "ORDER BY shelf, name DESC, id"},
		{repo.Query{Order: "shelf asc, name desc, id"}, "ORDER BY shelf, name DESC, id"},
		{repo.Query{Order: "shelf desc, day desc"}, "ORDER BY shelf DESC, day DESC, id DESC"},
		{repo.Query{Order: "size desc, day desc"}, "ORDER BY size DESC, day DESC, id DESC"},
		{repo.Query{Order: "ratio desc"}, "ORDER BY ratio DESC, id"},
		{repo.Query{Where: onShelf}, "WHERE shelf = 1 ORDER BY id"},
		{repo.Query{Where: onShelf, Order: "day desc"}, "WHERE shelf = 1 ORDER BY day DESC, id DESC"},
		{
			repo.Query{Where: clause.And(onShelf, clause.Neq{Column: "loose", Value: 2}), Order: "name desc"},
			"WHERE shelf = 1 AND loose <> 2 ORDER BY name DESC, id",
		},
		{
			repo.Query{Where: gorm.Expr("loose = ?\nOR loose = ?", 1, 3), Order: "seen"},
			"WHERE loose IN (1, 3) ORDER BY seen, id",
		},
	}
	for _, column := range []string{"shelf", "name", "code", "size", "price", "weight", "serial", "flags", "seen", "stamp", "span", "login"} {
		cases = append(cases,
			pagingCase{repo.Query{Order: column}, "ORDER BY " + column + ", id"},
			pagingCase{repo.Query{Order: column + " desc"}, "ORDER BY " + column + " DESC, id DESC"})
	}
	return cases
}

func TestPagesFollowTheOrderOfOneTable(t *testing.T) {
	const rows = 120
	eachStore(t, rows, func(t *testing.T, s store) {
		nullsInUniqueIndex := []pagingCase{
			{repo.Query{Order: "alias"}, "ORDER BY alias, loose, id"},
			{repo.Query{Order: "alias desc"}, "ORDER BY alias DESC, loose DESC, id DESC"},
		}
		for _, c := range append(indexedOrders(), nullsInUniqueIndex...) {
			c.query.PageSize = 6 // below the size of a run of ties, so pages end at every value
			got, cursor := s.page(t, c.query, "", nil)
			pages := 1
			for ; cursor != "" && pages <= rows; pages++ {
				got, cursor = s.page(t, c.query, cursor, got)
			}
			want := s.referenceIDs(t, c.reference)
			if !slices.Equal(got, want) || pages != (len(want)+5)/6 {
				t.Errorf("%s, in %d pages:\n got %v\nwant %v", c.reference, pages, got, want)
			}
		}
	})
}

func TestDeepPageReadsNoMoreThanAnEarlyOne(t *testing.T) {
	const rows, pageSize = 6000, 10
	eachStore(t, rows, func(t *testing.T, s store) {
		must(s.db.DB())(t).SetMaxOpenConns(1)
		for _, c := range indexedOrders() {
			if s.tablets != nil && c.query.Order == "stamp desc" {
				continue // on Vitess it sorts the rows of one instant, and these rows have only three
			}
			reads := func(cursor string) int {
				q := c.query
				q.PageSize = pageSize
				before := s.reads(t)
				if ids, _ := s.page(t, q, cursor, nil); len(ids) != pageSize {
					t.Fatalf("%s: got %d rows", c.reference, len(ids))
				}
				return s.reads(t) - before
			}
			// Every few seconds the plugin reads the table's description too, and a tablet its whole schema, so a high count is taken again.
			first := min(reads(""), reads(""))
			for retakes := 0; first > rows/4 && retakes < 5; retakes++ {
				first = reads("")
			}
			allowed := first + 15*pageSize
			c.query.PageSize = len(s.referenceIDs(t, c.reference)) * 24 / 100
			var cursor string
			var deep []int
			for range 4 {
				_, cursor = s.page(t, c.query, cursor, nil)
				cost := reads(cursor)
				for retakes := 0; cost > allowed && retakes < 5; retakes++ {
					cost = reads(cursor)
				}
				deep = append(deep, cost)
			}
			if slices.Max(deep) > allowed || first > rows/4 {
				t.Errorf("%s: the first page read %d rows, and deeper ones %v", c.reference, first, deep)
			}
		}
	})
}

func TestCursorOutlivesItsRowAndAnAlter(t *testing.T) {
	eachStore(t, 60, func(t *testing.T, s store) {
		q := repo.Query{Order: "size", PageSize: 30}
		got, cursor := s.page(t, q, "", nil)
		check(t, s.items.Delete(t.Context(), got[len(got)-1]))
		type wider struct {
			Size string `gorm:"type:enum('small','it''s, big','10','2','Huge','new')"`
		}
		check(t, s.db.Table("items").Migrator().AlterColumn(&wider{}, "Size"))
		check(t, s.db.Exec("INSERT INTO items (id, size) VALUES (1000, 'new')").Error)

		q.PageSize = 100
		got, cursor = s.page(t, q, cursor, got)
		if want := append(s.referenceIDs(t, "ORDER BY size, id"), 1000); !slices.Equal(got, want) || cursor != "" {
			t.Errorf("got %v, %q\nwant %v", got, cursor, want)
		}
	})
}

func TestBadQueryNamesItsFault(t *testing.T) {
	eachStore(t, 1, func(t *testing.T, s store) {
		for want, q := range map[string]repo.Query{
			"order (loose)":           {Order: "loose"},
			"order (day)":             {Order: "day", Where: clause.Eq{Column: "shelf", Value: []int{1, 2}}},
			"order (shelf, name)":     {Order: "shelf, name"},
			"order (shelf, id DESC)":  {Order: "shelf, id desc"},
			"order (ratio)":           {Order: "ratio"},
			"order (blurb)":           {Order: "blurb"},
			"SET column colors":       {Order: "colors"},
			`no column "nope"`:        {Order: "nope"},
			`no column "SLEEP(1)"`:    {Order: "SLEEP(1)"},
			`got "id; DROP TABLE x"`:  {Order: "id; DROP TABLE x"},
			`got "id down"`:           {Order: "id down"},
			`got ""`:                  {Order: "id,"},
			"names shelf twice":       {Order: "shelf, Shelf desc"},
			"page size is -1":         {PageSize: -1},
			"page size is 2147483647": {PageSize: 1<<31 - 1},
		} {
			_, _, err := s.items.Page(t.Context(), q, "")
			wantError(t, want, err, repo.ErrBadQuery)
			if err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	})
}

func TestCursorIsBoundToItsTableAndOrder(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		ctx := t.Context()
		s.addUsers(t, 2)
		_, cursor, err := s.users.Page(ctx, repo.Query{PageSize: 1}, "")
		check(t, err)

		_, _, err = s.orders.Page(ctx, repo.Query{}, cursor)
		wantError(t, "another table", err, repo.ErrBadCursor)
		_, _, err = s.users.Page(ctx, repo.Query{Order: "id desc"}, cursor)
		wantError(t, "another order", err, repo.ErrBadCursor)
		for _, bad := range []string{cursor[:len(cursor)-1], cursor + "A", " ", "1", strings.Repeat("A", 1<<20)} {
			_, _, err = s.users.Page(ctx, repo.Query{}, bad)
			wantError(t, "a damaged cursor", err, repo.ErrBadCursor)
		}
	})
}
