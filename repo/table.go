package repo

import (
	"database/sql"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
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
