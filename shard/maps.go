package shard

import (
	"maps"
	"slices"

	"gorm.io/gorm"
)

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
