// Package sqlrows reads the results of bookkeeping queries, which are those about
// gormshard's own tables and a server's metadata. Every function reads to the end and closes the rows.
package sqlrows

import (
	"context"
	"database/sql"
	"database/sql/driver"
)

// A Querier is a pool or one of its connections.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Each runs a query and calls visit after scanning each row into dest.
func Each(ctx context.Context, db Querier, query string, args, dest []any, visit func()) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		visit()
	}
	return rows.Err()
}

// All runs a query, and returns the names of its columns and all its rows.
func All(ctx context.Context, db Querier, query string, args ...any) (names []string, all [][]driver.Value, err error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()
	if names, err = rows.Columns(); err != nil {
		return nil, nil, err
	}
	for rows.Next() {
		row, dest := make([]driver.Value, len(names)), make([]any, len(names))
		for i := range row {
			dest[i] = (*any)(&row[i])
		}
		if err := rows.Scan(dest...); err != nil {
			return nil, nil, err
		}
		all = append(all, row)
	}
	return names, all, rows.Err()
}

// Query returns All as the function that package schema asks for.
func Query(ctx context.Context, db Querier) func(query string, args ...any) ([][]driver.Value, error) {
	return func(query string, args ...any) ([][]driver.Value, error) {
		_, rows, err := All(ctx, db, query, args...)
		return rows, err
	}
}

// Strings runs a query that gives one column of text.
func Strings(ctx context.Context, db Querier, query string, args ...any) (values []string, err error) {
	var value string
	err = Each(ctx, db, query, args, []any{&value}, func() { values = append(values, value) })
	return values, err
}
