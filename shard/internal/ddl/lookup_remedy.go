package ddl

import (
	"fmt"
	"strings"
)

// migrateAdvice says how to have AutoMigrate keep an index. GORM drops a unique index on a column whose field does not declare it.
func (x index) migrateAdvice() string {
	tags := make([]string, len(x))
	for i, p := range x {
		tag := "uniqueIndex:" + x.name()
		if len(x) > 1 {
			tag += fmt.Sprintf(",priority:%d", i+1)
		}
		if p.prefix.Valid {
			tag += fmt.Sprintf(",length:%d", p.prefix.Int64)
		}
		tags[i] = "`" + tag + "` on " + p.column.String
	}
	return "make the model match the shards, or GORM may drop or change the index (if its gorm tags lack the index, add " +
		strings.Join(tags, " and ") + "), then run AutoMigrate"
}
