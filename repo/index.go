package repo

import (
	"cmp"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/internal/lists"
)

const primaryIndex = "PRIMARY"

// A table is the columns and indexes that the server has, which the model's
// tags need not tell.
type table struct {
	columns map[string]columnType
	indexes map[string]index // only those that can give an order
}

type index struct {
	terms  []term
	unique bool
}

// shownColumn is a row of SHOW FULL COLUMNS.
type shownColumn struct {
	Field     string `gorm:"column:Field"`
	Type      string `gorm:"column:Type"`
	Collation string `gorm:"column:Collation"`
	Null      string `gorm:"column:Null"`
}

// shownIndexPart is a row of SHOW INDEX.
type shownIndexPart struct {
	Index     string        `gorm:"column:Key_name"`
	NonUnique bool          `gorm:"column:Non_unique"`
	Column    string        `gorm:"column:Column_name"` // empty for an expression
	Collation string        `gorm:"column:Collation"`
	Prefix    sql.NullInt64 `gorm:"column:Sub_part"`
	Type      string        `gorm:"column:Index_type"`
	Visible   string        `gorm:"column:Visible"` // MySQL
	Ignored   string        `gorm:"column:Ignored"` // MariaDB
}

func (p shownIndexPart) givesOrder() bool {
	return p.Type == "BTREE" && p.Column != "" && !p.Prefix.Valid && p.Visible != "NO" && p.Ignored != "YES"
}

func inspectTable(db *gorm.DB, name string) (table, error) {
	var columns []shownColumn
	if err := db.Raw("SHOW FULL COLUMNS FROM ?", clause.Table{Name: name}).Scan(&columns).Error; err != nil {
		return table{}, err
	}
	var parts []shownIndexPart
	if err := db.Raw("SHOW INDEX FROM ?", clause.Table{Name: name}).Scan(&parts).Error; err != nil {
		return table{}, err
	}

	t := table{columns: map[string]columnType{}, indexes: map[string]index{}}
	for _, c := range columns {
		t.columns[strings.ToLower(c.Field)] = parseColumnType(c.Type, c.Collation, c.Null == "YES")
	}
	for _, part := range parts {
		terms := append(t.indexes[part.Index].terms, term{strings.ToLower(part.Column), part.Collation == "D"})
		t.indexes[part.Index] = index{terms, !part.NonUnique}
	}
	for _, part := range parts {
		if !part.givesOrder() {
			delete(t.indexes, part.Index)
		}
	}
	return t, nil
}

// A scan is a way to read an index.
type scan struct {
	index string
	// order is the index's own, without the columns that the filter fixes.
	order order
	fixed int // how many columns that leaves out
	// uniqueKeys is how many leading keys make up a unique index, if this is one.
	uniqueKeys int
	// outside is a column that the index lacks, if there is one.
	outside string
}

// chooseScan finds the scan that gives the wanted order among rows whose fixed
// columns are equal.
func (t table) chooseScan(wanted []term, fixed []string, idColumn string) (scan, error) {
	id := strings.ToLower(idColumn)
	isFixed := func(t term) bool { return t.name != id && slices.Contains(fixed, t.name) }
	wanted, _ = upTo(slices.DeleteFunc(slices.Clone(wanted), isFixed), id)
	if len(wanted) == 0 {
		wanted = []term{{name: id}}
	}

	var scans []scan
	for name, index := range t.indexes {
		stored, hasID := upTo(t.storedOrder(index), id)
		free := slices.DeleteFunc(slices.Clone(stored), isFixed)
		if !hasID || len(free) < len(wanted) {
			continue
		}
		if free[0].desc != wanted[0].desc {
			if slices.ContainsFunc(stored, func(t term) bool { return t.desc }) {
				continue // MySQL cannot read a range of such an index backwards
			}
			for i := range free {
				free[i].desc = true
			}
		}
		if !slices.Equal(free[:len(wanted)], wanted) {
			continue
		}
		s := scan{index: name, fixed: len(stored) - len(free)}
		for _, term := range free {
			s.order = append(s.order, sortKey{term, t.columns[term.name]})
		}
		if name != primaryIndex {
			s.outside = t.columnOutside(t.storedOrder(index))
		}
		if index.unique && len(index.terms) < len(stored) {
			s.uniqueKeys = max(0, len(index.terms)-s.fixed)
		}
		scans = append(scans, s)
	}
	if len(scans) == 0 {
		return scan{}, fmt.Errorf("%w: no index gives the order %s; add one on those whole columns", ErrBadQuery, list(wanted))
	}
	best := slices.MinFunc(scans, preferredFirst)
	if i := slices.IndexFunc(best.order, func(key sortKey) bool { return key.typ.kind == setKind }); i >= 0 {
		return scan{}, fmt.Errorf("%w: an index cannot resume at a value of the SET column %s", ErrBadQuery, best.order[i].term.name)
	}
	return best, nil
}

// preferredFirst prefers the scan with the most fixed columns, which skips the fewest rows, and then the
// shortest order. Unique indexes go last, because they are slow to page through NULLs; see inRange.
func preferredFirst(a, b scan) int {
	return cmp.Or(
		cmp.Compare(b.fixed, a.fixed),
		cmp.Compare(len(a.order), len(b.order)),
		cmp.Compare(a.uniqueKeys, b.uniqueKeys),
		cmp.Compare(a.index, b.index),
	)
}

// storedOrder returns an index's terms, then those of the primary key that
// InnoDB appends to them.
func (t table) storedOrder(index index) []term {
	terms := slices.Clone(index.terms)
	for _, primary := range t.indexes[primaryIndex].terms {
		if !slices.ContainsFunc(terms, func(t term) bool { return t.name == primary.name }) {
			terms = append(terms, primary)
		}
	}
	return terms
}

// upTo cuts terms after the ID, which leaves no ties, if it is among them.
func upTo(terms []term, id string) (_ []term, found bool) {
	if i := slices.IndexFunc(terms, func(t term) bool { return t.name == id }); i >= 0 {
		return terms[:i+1], true
	}
	return terms, false
}

// columnOutside returns a column that is not among terms, and if possible not
// a string, which may be long.
func (t table) columnOutside(terms []term) (found string) {
	for _, name := range slices.Sorted(maps.Keys(t.columns)) {
		if slices.ContainsFunc(terms, func(t term) bool { return t.name == name }) {
			continue
		}
		found = name
		if t.columns[name].kind != stringKind {
			break
		}
	}
	return found
}

// fixedColumns returns the columns that filter holds to one value each.
func fixedColumns(filter clause.Expression) []string {
	switch filter := filter.(type) {
	case clause.Eq:
		name, _ := filter.Column.(string)
		if column, ok := filter.Column.(clause.Column); ok {
			name = column.Name
		}
		if isScalar(filter.Value) {
			return []string{strings.ToLower(name[strings.LastIndex(name, ".")+1:])}
		}
	case clause.AndConditions:
		var names []string
		for _, part := range filter.Exprs {
			if or, ok := part.(clause.OrConditions); ok && len(or.Exprs) == 1 {
				return nil // GORM joins this one to its neighbour with OR
			}
			names = append(names, fixedColumns(part)...)
		}
		return names
	}
	return nil
}

func list(terms []term) string {
	return "(" + strings.Join(lists.Map(terms, term.String), ", ") + ")"
}
