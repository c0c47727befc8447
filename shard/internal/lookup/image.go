package lookup

import (
	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// ImageColumns lists the columns of an image. That is all of a row that some lookups
// need: its shard key, its primary key, and then the columns of each lookup in turn.
func ImageColumns(t *schema.Table, uniques []layout.Unique) []string {
	columns := append([]string{t.Layout.Key}, t.Primary...)
	for _, u := range uniques {
		columns = append(columns, u.Columns...)
	}
	return columns
}

// ImageTypes says how the values of an image are carried. The key serves only to tell the row's slot.
func ImageTypes(t *schema.Table, session exact.Session, uniques []layout.Unique) []exact.Type {
	types := t.Types(session, ImageColumns(t, uniques))
	types[0] = types[0].Key()
	return types
}
