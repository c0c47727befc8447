package layout_test

import (
	"reflect"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

func TestColocation(t *testing.T) {
	column := func(rule layout.Rule, shards int, name string) layout.Column {
		return layout.Column{Layout: orders(rule, shards), Name: name}
	}
	for name, c := range map[string]struct {
		child, parent   layout.Column
		beside, aligned bool
	}{
		"two keys":           {column(layout.Modulo, 4, "user_id"), column(layout.Modulo, 4, "USER_ID"), true, true},
		"a key and an ID":    {column(layout.Modulo, 4, "user_id"), column(layout.CRC32, 4, "id"), true, true},
		"a finer child":      {column(layout.Modulo, 12, "user_id"), column(layout.Modulo, 4, "user_id"), true, false},
		"a coarser child":    {column(layout.Modulo, 2, "user_id"), column(layout.Modulo, 4, "user_id"), false, false},
		"two rules":          {column(layout.CRC32, 4, "user_id"), column(layout.Modulo, 4, "user_id"), false, false},
		"other columns":      {column(layout.Modulo, 4, "note"), column(layout.Modulo, 4, "note"), false, false},
		"a parent of 1 part": {column(layout.Modulo, 4, "note"), column(layout.Modulo, 1, "note"), true, false},
	} {
		if beside, aligned := layout.Beside(c.child, c.parent), layout.Aligned(c.child, c.parent); beside != c.beside || aligned != c.aligned {
			t.Errorf("%s: Beside is %t and Aligned is %t", name, beside, aligned)
		}
	}
}

func TestParentShardHoldsTheKeysOfItsChild(t *testing.T) {
	child, parent := orders(layout.Modulo, 12), orders(layout.Modulo, 4)
	for key := range int64(3000) {
		value := layout.Signed(key)
		if got, want := parent.ParentShard(child.Shard(child.IntSlot(value))), parent.Shard(parent.IntSlot(value)); got != want {
			t.Fatalf("key %d: shard %d, want %d", key, got, want)
		}
	}
}

func TestFirst(t *testing.T) {
	if got, want := layout.First(layout.Spec{Table: "orders", Key: "user_id", ID: "id", Shards: 3}), orders(layout.Modulo, 3); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if l := layout.First(layout.Spec{Key: "token", TextKey: true, ID: "id", PlainIDs: true, Shards: 2}); l.Rule != layout.CRC32 || !l.PlainIDs {
		t.Errorf("a text key with plain IDs gives %+v", l)
	}
	if l := layout.First(layout.Spec{Key: "id", ID: "id", PlainIDs: true, Shards: 2}); l.PlainIDs {
		t.Error("an ID that is the key is stored as plain")
	}
}
