package shard

import (
	"database/sql"
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormshard/gormshard/shard/internal/engine"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/migrate"
)

// An idHolder is where one model keeps its ID: a struct's field or a map's entry.
type idHolder struct {
	model reflect.Value
	field *schema.Field // nil for a map
	key   string
	// before is the ID that the model came with; it is not valid if there was none.
	before reflect.Value
}

// A journal lists the models that were given IDs, to take those back after a rollback.
type journal struct {
	outer   *journal
	holders []idHolder
}

// offerModels asks the router for the IDs of the INSERT that comes next. GORM's
// own ways to learn them assume one table that counts up.
func (in *installation) offerModels(db *gorm.DB) {
	statement, c := db.Statement, callOf(db.Statement)
	if c == nil || db.Error != nil || db.DryRun {
		return
	}
	c.created = &engine.Created{} // without a table, it tells the router only that GORM will read the result
	defer c.enter()               // until setIDs, in case another plugin replaces the callback that inserts
	name := statement.Table
	if insert, ok := statement.Clauses["INSERT"].Expression.(clause.Insert); ok && insert.Table.Name != "" && insert.Table.Name != clause.CurrentTable {
		name = insert.Table.Name
	}
	table := in.setup.Load().router.Table(migrate.StoredName(name))
	if table == nil || table.Config.Wanted.ID == "" {
		return
	}
	created := &engine.Created{Table: table.Name, MaxID: math.MaxInt64}
	var field *schema.Field
	if s := statement.Schema; s != nil {
		at := slices.IndexFunc(s.DBNames, func(column string) bool { return strings.EqualFold(migrate.StoredName(column), table.Config.Wanted.ID) })
		if at < 0 || highestInteger(s.FieldsByDBName[s.DBNames[at]]) == 0 {
			return
		}
		field = s.FieldsByDBName[s.DBNames[at]]
		created.MaxID = highestInteger(field)
	}
	c.created, c.unshield = created, shieldMaps(statement)
	if models := statement.ReflectValue; models.Kind() == reflect.Slice || models.Kind() == reflect.Array {
		c.offered = make([]idHolder, models.Len())
		for i := range c.offered {
			c.offered[i] = holderOf(statement, field, models.Index(i))
		}
	} else {
		c.offered = []idHolder{holderOf(statement, field, models)}
	}
}

func holderOf(statement *gorm.Statement, field *schema.Field, model reflect.Value) idHolder {
	for model.Kind() == reflect.Pointer || model.Kind() == reflect.Interface {
		model = model.Elem()
	}
	switch {
	case !model.IsValid(), field != nil && !field.Readable: // GORM leaves a field tagged "->:false" alone
	case model.Type() == reflect.TypeFor[map[string]any]() && !model.IsNil():
		holder := idHolder{model: model, key: "@id"} // as GORM names it when it knows no schema
		if field != nil {
			holder.key = field.DBName
		}
		holder.before = model.MapIndex(reflect.ValueOf(holder.key))
		return holder
	case field != nil && model.Type() == statement.Schema.ModelType && model.CanAddr():
		holder := idHolder{model: model, field: field}
		if id, zero := field.ValueOf(statement.Context, model); !zero {
			holder.before = reflect.ValueOf(id)
		}
		return holder
	}
	return idHolder{}
}

func (h idHolder) restore(statement *gorm.Statement) {
	switch {
	case !h.model.IsValid():
	case h.field == nil:
		h.model.SetMapIndex(reflect.ValueOf(h.key), h.before)
	case h.before.IsValid():
		h.field.ReflectValueOf(statement.Context, h.model).Set(h.before)
	default:
		h.field.ReflectValueOf(statement.Context, h.model).SetZero()
	}
}

func (h idHolder) set(statement *gorm.Statement, id layout.Int) error {
	switch {
	case !h.model.IsValid():
	case h.field == nil:
		h.model.SetMapIndex(reflect.ValueOf(h.key), reflect.ValueOf(id.Value()))
	default:
		h.field.ReflectValueOf(statement.Context, h.model).SetZero() // or Set would write through a pointer that the caller shares
		return h.field.Set(statement.Context, h.model, id.Value())
	}
	return nil
}

// An insertResult has the ID that the router kept from GORM's callback, for gorm.WithResult.
type insertResult struct {
	sql.Result
	id int64
}

func (r insertResult) LastInsertId() (int64, error) { return r.id, nil }

// setIDs gives each model the ID of its stored row, whatever GORM has scanned into it.
func setIDs(db *gorm.DB) {
	c := callOf(db.Statement)
	if c == nil || c.created == nil {
		return
	}
	c.leave()
	if c.unshield != nil {
		c.unshield()
	}
	created := c.created
	if result := db.Statement.Result; result != nil && result.Result != nil && created.InsertID != 0 {
		result.Result = insertResult{result.Result, created.InsertID}
	}
	c.created = nil
	if len(created.IDs) != len(c.offered) {
		return // the insert failed, or the table is not split
	}
	for i, holder := range c.offered {
		if id := created.IDs[i]; id.Abs == 0 || holder.field == nil && !created.Changed[i] {
			holder.restore(db.Statement)
		} else {
			_ = db.AddError(holder.set(db.Statement, id))
		}
	}
	c.own.holders = append(c.offered, c.own.holders...)
}

// settleIDs ends a Create or an Update. If that failed, no model keeps an ID that it
// was given, unless no transaction is there to take the rows back.
func settleIDs(db *gorm.DB) {
	c := callOf(db.Statement)
	if c == nil {
		return
	}
	c.end()
	done := c.own
	if db.Error == nil && len(done.holders) == 0 {
		return
	}
	earlier := earlierBatches(db)
	_, inTransaction := db.Statement.ConnPool.(gorm.TxCommitter)
	if db.Error == nil || errors.Is(db.Error, ErrCommitUnknown) || db.SkipDefaultTransaction && !inTransaction {
		for _, j := range []*journal{done.outer, earlier} {
			if j != nil {
				j.holders = append(j.holders, done.holders...)
			}
		}
		return
	}
	if earlier != nil {
		done.holders = append(earlier.holders, done.holders...)
	}
	for _, holder := range slices.Backward(done.holders) {
		holder.restore(db.Statement)
	}
}

// batches is the journal of one CreateInBatches call. GORM has no hook around
// that call, but its batches share a Config of their own, whose plugins can carry it.
type batches struct {
	journal journal
	of      *gorm.Config
}

func (*batches) Name() string              { return "gormshard:batches" }
func (*batches) Initialize(*gorm.DB) error { return nil }

// earlierBatches returns the journal of the CreateInBatches call that db is a
// batch of, if one failure rolls all its batches back.
func earlierBatches(db *gorm.DB) *journal {
	if db.SkipDefaultTransaction || db.Statement.ReflectValue.Kind() != reflect.Slice || !isBatch() {
		return nil
	}
	fresh := &batches{of: db.Config}
	if earlier, ok := db.Plugins[fresh.Name()].(*batches); ok && earlier.of == db.Config {
		return &earlier.journal
	}
	db.Plugins = maps.Clone(db.Plugins)
	db.Plugins[fresh.Name()] = fresh
	return &fresh.journal
}

// shieldMaps keeps GORM's scan of RETURNING away from the caller's slice of maps,
// which it would lengthen or fail on. The function that it returns puts the
// slice back, with the returned values in its maps. For other models it is nil.
func shieldMaps(statement *gorm.Statement) (unshield func()) {
	var rows []map[string]any
	original := statement.Dest
	switch dest := original.(type) {
	case []map[string]any:
		rows = dest
	case *[]map[string]any:
		rows = *dest
	default:
		return nil
	}
	lengthened := slices.Clip(rows)
	statement.Dest = &lengthened
	return func() {
		statement.Dest = original
		returned := lengthened[len(rows):]
		if len(returned) != len(rows) {
			return // rows were skipped, so positions say nothing
		}
		for i, row := range rows {
			if row != nil {
				maps.Copy(row, returned[i])
			}
		}
	}
}
