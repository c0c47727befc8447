package ddl

import (
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
)

func TestForeignKeysThatAServerCanEnforce(t *testing.T) {
	table := func(key string, shards int, on ...string) *layout.Layout {
		return layout.First(layout.Spec{Key: key, ID: "id", Shards: shards, On: on})
	}
	users, plain := table("id", 2), &layout.Layout{Shards: 1}
	for name, c := range map[string]struct {
		child, parent      *layout.Layout
		onUpdate, onDelete string
		want               string
	}{
		"same shards":          {table("user_id", 2), users, "CASCADE", "CASCADE", ""},
		"twice the shards":     {table("user_id", 4), users, "", "", ""},
		"plain parent":         {table("user_id", 2), plain, "", "", ""},
		"plain child":          {plain, users, "", "", "different shards"},
		"other key":            {table("shop_id", 2), users, "", "", "different shards"},
		"other count":          {table("user_id", 3), users, "", "", "different shards"},
		"other server":         {table("user_id", 2, "main", "second"), users, "", "", "different servers"},
		"key set to NULL":      {table("user_id", 2), users, "", "SET NULL", "wrong shard"},
		"key follows a parent": {table("user_id", 2), plain, "CASCADE", "", "wrong shard"},
	} {
		key := ForeignKey{Columns: []string{"user_id"}, References: []string{"id"}, OnUpdate: c.onUpdate, OnDelete: c.onDelete}
		if got := key.placementProblem(c.child, c.parent); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestACascadeMustNotBypassALookup(t *testing.T) {
	key := ForeignKey{Columns: []string{"email"}, References: []string{"address"}, OnUpdate: "CASCADE"}
	if got := key.cascadeProblem([]lookup.Index{emailIndex}, &layout.Layout{ID: "id"}); !strings.Contains(got, "by_email") {
		t.Errorf("got %q", got)
	}
	if got := key.cascadeProblem([]lookup.Index{emailIndex}, &layout.Layout{ID: "address"}); got != "" {
		t.Errorf("an ID never changes, but got %q", got)
	}
}
