package repo

import (
	"context"
	"errors"
	"reflect"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

var errNilRow = errors.New("the row is nil")

// Create inserts the row and its associations, and sets its ID.
func (r *Repo[T, ID]) Create(ctx context.Context, row *T) error {
	if row == nil {
		return r.describe("create", errNilRow)
	}
	return r.describe("create", r.session(ctx).Create(row).Error)
}

// Update stores every column of the row that has row's ID, zero values
// included. It leaves associations alone, and a creation time that is zero in
// row. It never inserts. Storing what is there already is not an error.
func (r *Repo[T, ID]) Update(ctx context.Context, row *T) error {
	if row == nil {
		return r.describe("update", errNilRow)
	}
	id := r.idOf(ctx, row)
	// GORM runs hooks for a missing row too; the transaction undoes their work.
	return r.describe("update", r.session(ctx).Transaction(func(tx *gorm.DB) error {
		result := tx.Select("*").Omit(r.notUpdated(ctx, row)...).Where(r.hasID(id)).Updates(row)
		if result.Error != nil || result.RowsAffected > 0 {
			return result.Error
		}
		return r.mustExist(tx, id) // MySQL does not count a row that stays the same
	}))
}

// Delete removes the row with that ID, or marks it if the model has a
// [gorm.DeletedAt]. The model's hooks get a value that holds only the ID.
func (r *Repo[T, ID]) Delete(ctx context.Context, id ID) error {
	var row T
	if err := r.idField.Set(ctx, reflect.ValueOf(&row), id); err != nil {
		return r.describe("delete", err)
	}
	return r.describe("delete", r.session(ctx).Transaction(func(tx *gorm.DB) error {
		result := tx.Where(r.hasID(id)).Delete(&row)
		if result.Error == nil && result.RowsAffected == 0 {
			return r.notFound(id)
		}
		return result.Error
	}))
}

func (r *Repo[T, ID]) notUpdated(ctx context.Context, row *T) []string {
	names := []string{clause.Associations}
	for _, field := range r.model.Fields {
		if field.AutoCreateTime == 0 {
			continue
		}
		if _, zero := field.ValueOf(ctx, reflect.ValueOf(row)); zero {
			names = append(names, field.DBName)
		}
	}
	return names
}

// mustExist uses a locking read, so that it sees what the update saw and not an older snapshot.
func (r *Repo[T, ID]) mustExist(tx *gorm.DB, id ID) error {
	var found []ID
	err := tx.Model(new(T)).Where(r.hasID(id)).
		Clauses(clause.Locking{Strength: clause.LockingStrengthUpdate}).
		Pluck(r.idField.DBName, &found).Error
	if err == nil && len(found) == 0 {
		return r.notFound(id)
	}
	return err
}
