// Package registry lets this module's packages ask the plugin about a table
// without the plugin exporting the answer to everyone.
package registry

import "gorm.io/gorm"

// PluginName is the name under which GORM knows the plugin.
const PluginName = "gormshard"

// Keyed is implemented by the dialector that the plugin installs.
type Keyed interface {
	KeyColumn(table string) (column string, sharded bool)
}

// KeyColumn returns the shard key of a table that db's plugin is configured for.
func KeyColumn(db *gorm.DB, table string) (column string, sharded bool) {
	if keyed, ok := db.Dialector.(Keyed); ok {
		return keyed.KeyColumn(table)
	}
	return "", false
}
