package cluster

import (
	"context"
	"strings"

	"github.com/gormshard/gormshard/internal/sqlrows"
)

// Facts are what cannot change while a server runs.
type Facts struct {
	MariaDB  bool
	FoldCase bool // the names of tables and databases compare without regard to letter case
}

// ReadFacts asks a server for its Facts.
func ReadFacts(ctx context.Context, db sqlrows.Querier) (f Facts, err error) {
	err = sqlrows.Each(ctx, db, "SELECT VERSION() LIKE '%MariaDB%', @@lower_case_table_names <> 0", nil, []any{&f.MariaDB, &f.FoldCase}, func() {})
	return f, err
}

// SameName reports whether two names mean the same table or database on the server.
func (f Facts) SameName(a, b string) bool { return a == b || f.FoldCase && strings.EqualFold(a, b) }
