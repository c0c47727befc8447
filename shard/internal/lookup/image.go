package lookup

import (
	"database/sql/driver"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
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

// SelectImages gives the images of the rows that match a condition, in the shard that from names in SQL.
func SelectImages(t *schema.Table, session exact.Session, uniques []layout.Unique, from string, where exact.Expr, lock string) (exact.Expr, []exact.Type) {
	types := ImageTypes(t, session, uniques)
	return where.Between("SELECT "+exact.ReadAll(types, Quoted(ImageColumns(t, uniques)))+" FROM "+from+" WHERE ", lock), types
}

// ImageSlot returns the slot of a row. It needs only the first value of its image.
func ImageSlot(t *schema.Table, image []driver.Value) (int, error) {
	slot, err := t.Layout.RowSlot(image[0])
	if err != nil {
		return slot, fault.New(fault.ErrNoKey, "table %s: %v", t.Name, err)
	}
	return slot, nil
}

// ImageEntry returns a row's entry in the lookup uniques[n]. It returns nil if the row has none, or the image is nil.
func ImageEntry(t *schema.Table, uniques []layout.Unique, n int, image []driver.Value) (Entry, error) {
	if image == nil {
		return nil, nil
	}
	slot, err := ImageSlot(t, image)
	if err != nil {
		return nil, err
	}
	at := 1 + len(t.Primary)
	for _, u := range uniques[:n] {
		at += len(u.Columns)
	}
	return NewEntry(image[at:at+len(uniques[n].Columns)], slot), nil
}
