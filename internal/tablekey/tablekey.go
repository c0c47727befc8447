// Package tablekey lets package repo ask the plugin for a table's shard key, the column that decides
// where a row goes. It finds the plugin in GORM's own list, so package shard need not export the answer.
package tablekey

import (
	"gorm.io/gorm"
)

// PluginName is the name under which GORM knows the plugin. HostName is that
// of the plugin's own entry, which is there even after a failed Use.
const (
	PluginName = "gormshard"
	HostName   = "gormshard:host"
)

// Keyed is implemented by the entry under HostName.
type Keyed interface {
	KeyColumn(table string) (column string, sharded bool)
}

// KeyColumn returns the shard key of a table that db's plugin is configured for.
func KeyColumn(db *gorm.DB, table string) (column string, sharded bool) {
	if keyed, ok := db.Plugins[HostName].(Keyed); ok {
		return keyed.KeyColumn(table)
	}
	return "", false
}
