package repo

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/internal/tablekey"
)

const (
	// maxBoundIntegers is the longest list of integer IDs that is bound. Longer
	// ones are written as literals, of which a statement may have any number.
	maxBoundIntegers = 256
	// maxBoundIDs leaves room for a filter under MySQL's 65,535 placeholders.
	maxBoundIDs = 60000
)

// Get returns the row with that ID.
func (r *Repo[T, ID]) Get(ctx context.Context, id ID) (T, error) {
	var row, none T
	err := r.session(ctx).Where(r.hasID(id)).Take(&row).Error
	if errors.Is(err, gorm.ErrRecordNotFound) {
		err = r.notFound(id)
	}
	if err != nil {
		return none, r.describe("get", err)
	}
	return row, nil
}

// GetMany returns the rows with those IDs, by their stored ID. An ID without a
// row is absent from the map. Each shard is read at most once for any number
// of integer IDs, and for each 60,000 of another type. On Vitess it is read
// for each 10,000 if the table is keyed by another column.
func (r *Repo[T, ID]) GetMany(ctx context.Context, ids []ID) (map[ID]T, error) {
	rows, err := r.load(ctx, distinct(ids), nil)
	return rows, r.describe("get", err)
}

// ListByKey returns the rows whose shard key is key, in ID order, from one
// shard. It fails for a model that is not sharded.
func (r *Repo[T, ID]) ListByKey(ctx context.Context, key any) ([]T, error) {
	keyColumn, sharded := tablekey.KeyColumn(r.session(ctx), r.model.Table)
	if !sharded {
		return nil, r.describe("list", errors.New("it has no shard key; add the model to shard.Config.Tables"))
	}
	if !isScalar(key) {
		return nil, r.describe("list", fmt.Errorf("want one value of %s, got %T", keyColumn, key))
	}
	rows := []T{}
	byID := clause.OrderByColumn{Column: column(r.idField.DBName)}
	if err := r.session(ctx).Where(equals(keyColumn, key)).Order(byID).Find(&rows).Error; err != nil {
		return nil, r.describe("list", err)
	}
	return rows, nil
}

// load reads the rows that have those IDs and pass the filter, which may be nil.
func (r *Repo[T, ID]) load(ctx context.Context, ids []ID, filter clause.Expression) (map[ID]T, error) {
	byID := make(map[ID]T, len(ids))
	lists, err := r.idLists(ctx, ids)
	if err != nil {
		return nil, err
	}
	for _, list := range lists {
		var rows []T
		inList := clause.Expr{SQL: "? IN ?", Vars: []any{column(r.idField.DBName), list}}
		if err := where(r.session(ctx).Where(inList), filter).Find(&rows).Error; err != nil {
			return nil, err
		}
		for i := range rows {
			byID[r.idOf(ctx, &rows[i])] = rows[i]
		}
	}
	return byID, nil
}

// valueLists writes ids as the right-hand sides of as few INs as possible.
func valueLists[ID comparable](ids []ID) []clause.Expr {
	if len(ids) > maxBoundIntegers && isPlainInteger(ids[0]) {
		return []clause.Expr{{SQL: integerList(ids)}}
	}
	var lists []clause.Expr
	for chunk := range slices.Chunk(ids, maxBoundIDs) {
		values := make([]any, len(chunk)) // GORM would take a []uint8 for one blob
		for i, id := range chunk {
			values[i] = id
		}
		lists = append(lists, clause.Expr{SQL: "?", Vars: []any{values}})
	}
	return lists
}

func integerList[ID comparable](ids []ID) string {
	text := []byte{'('}
	values := reflect.ValueOf(ids)
	for i := range ids {
		if id := values.Index(i); id.CanInt() {
			text = strconv.AppendInt(text, id.Int(), 10)
		} else {
			text = strconv.AppendUint(text, id.Uint(), 10)
		}
		text = append(text, ',')
	}
	text[len(text)-1] = ')'
	return string(text)
}

// isPlainInteger reports whether id is stored as the integer that it is.
func isPlainInteger(id any) bool {
	switch id.(type) {
	case driver.Valuer, gorm.Valuer:
		return false
	}
	value := reflect.ValueOf(id)
	return value.CanInt() || value.CanUint()
}

// isScalar reports whether GORM sends value as one value that is not NULL. It
// would turn a slice into IN and nil into IS NULL.
func isScalar(value any) bool {
	if isPlainInteger(value) { // the converter refuses the upper half of uint64
		return true
	}
	converted, err := driver.DefaultParameterConverter.ConvertValue(value)
	return err == nil && converted != nil
}

func distinct[ID comparable](ids []ID) []ID {
	seen := make(map[ID]bool, len(ids))
	return slices.DeleteFunc(slices.Clone(ids), func(id ID) bool {
		repeated := seen[id]
		seen[id] = true
		return repeated
	})
}

// where adds a condition, if there is one. It adds the parentheses itself, because GORM does
// so only for an OR with a space on each side.
func where(db *gorm.DB, condition clause.Expression) *gorm.DB {
	if condition == nil {
		return db
	}
	return db.Where(clause.Expr{SQL: "(?)", Vars: []any{condition}})
}
