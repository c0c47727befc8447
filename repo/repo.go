// Package repo is typed access to the rows of one GORM model, in statements
// that suit a sharded table. It works on a plain table too.
//
// [Repo.Get], [Repo.Update] and [Repo.Delete] report a missing row with an
// error that matches [gorm.ErrRecordNotFound]. [Repo.Page] and [Repo.All] walk
// a table along an index, at the same cost however deep they are. The model's
// hooks and soft deletion apply as they do in GORM.
//
// Paging is by keyset, never by OFFSET. A cursor holds the position of a page's
// last row, that is its values in the columns of the order. Every order ends with
// the ID, so no two rows tie, and the next page starts exactly after that row.
package repo

import (
	"context"
	"fmt"
	"reflect"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"
)

// A Repo reads and writes the rows of model T, whose primary key has type ID.
// It is safe for concurrent use.
type Repo[T any, ID comparable] struct {
	db      *gorm.DB
	model   *schema.Schema
	idField *schema.Field
	server  *server
}

// New returns the repository of model T. It fails unless T is a struct with
// one primary key field, of type ID. It does no I/O.
//
// The repository uses db's connections and settings, but not conditions that
// were chained onto it.
func New[T any, ID comparable](db *gorm.DB) (*Repo[T, ID], error) {
	modelType, idType := reflect.TypeFor[T](), reflect.TypeFor[ID]()
	if db == nil {
		return nil, fmt.Errorf("repo: %s: the *gorm.DB is nil", modelType)
	}
	if modelType.Kind() != reflect.Struct {
		return nil, fmt.Errorf("repo: %s is not a struct; name the model itself", modelType)
	}
	statement := &gorm.Statement{DB: db}
	if err := statement.Parse(new(T)); err != nil {
		return nil, fmt.Errorf("repo: %s: %w", modelType, err)
	}
	model := statement.Schema
	if n := len(model.PrimaryFields); n != 1 {
		return nil, fmt.Errorf("repo: %s has %d primary key fields; a repository needs one", modelType, n)
	}
	idField := model.PrimaryFields[0]
	if idField.IndirectFieldType != idType {
		return nil, fmt.Errorf("repo: %s.%s has type %s, not %s; name that as the ID type",
			modelType, idField.Name, idField.IndirectFieldType, idType)
	}
	return &Repo[T, ID]{db: db, model: model, idField: idField, server: &server{}}, nil
}

// WithTx returns a copy of the repository that works inside transaction tx.
func (r *Repo[T, ID]) WithTx(tx *gorm.DB) *Repo[T, ID] {
	inTx := *r
	inTx.db = tx
	if tx == nil { // every call then fails, as on a transaction that could not begin
		inTx.db = r.db.Session(&gorm.Session{})
		inTx.db.Error = gorm.ErrInvalidTransaction
	}
	return &inTx
}

func (r *Repo[T, ID]) session(ctx context.Context) *gorm.DB {
	return r.db.Session(&gorm.Session{NewDB: true, Context: ctx})
}

// hasID is the condition for one row. GORM itself would take a zero ID for no
// condition at all.
func (r *Repo[T, ID]) hasID(id ID) clause.Expression {
	return equals(r.idField.DBName, id)
}

func (r *Repo[T, ID]) idOf(ctx context.Context, row *T) (id ID) {
	value, _ := r.idField.ValueOf(ctx, reflect.ValueOf(row))
	switch value := value.(type) {
	case ID:
		return value
	case *ID:
		if value != nil {
			return *value
		}
	}
	return id
}

// describe says in an error what was being done, and to which table.
func (r *Repo[T, ID]) describe(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("repo: %s %s: %w", verb, r.model.Table, err)
}

func (r *Repo[T, ID]) notFound(id ID) error {
	return fmt.Errorf("%s %v: %w", r.idField.DBName, id, gorm.ErrRecordNotFound)
}

func equals(name string, value any) clause.Expression {
	return clause.Eq{Column: column(name), Value: value}
}

func column(name string) clause.Column {
	return clause.Column{Table: clause.CurrentTable, Name: name}
}
