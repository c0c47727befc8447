package catalog

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnEntryThatCannotBeUnderstoodSaysWhy(t *testing.T) {
	const good = `{"key":"id","rule":"modulo","slots":1024,"shards":2,"generation":1,"on":["main"]}`
	for _, c := range []struct {
		format       int
		state        State
		stored, want string
	}{
		{1, Ready, good, ""},
		{1, Moving, "null", ""},
		{2, Ready, good, "format version 2 and this release reads 1; upgrade"},
		{1, "frozen", good, `unknown state "frozen"; upgrade`},
		{1, Ready, strings.Replace(good, `"key"`, `"bounds":[],"key"`, 1), `unknown field "bounds"; upgrade`},
		{1, Ready, "null", "damaged: it has no layout"},
		{1, Ready, good + "}", "damaged: its layout is not JSON"},
		{1, Ready, strings.Replace(good, `"shards":2`, `"shards":0`, 1), "damaged"},
	} {
		entry := mainShelf.decode("users", c.format, c.state, []byte(c.stored))
		if c.want == "" && (entry.Err != nil || entry.State != c.state) {
			t.Errorf("%+v: got %+v", c, entry)
		}
		if c.want != "" && (entry.State != Unreadable || entry.Layout != nil || !strings.Contains(fmt.Sprint(entry.Err), c.want)) {
			t.Errorf("%+v: got %+v", c, entry)
		}
	}
}
