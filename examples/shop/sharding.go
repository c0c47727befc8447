package main

import (
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/examples/shop/store"
	"github.com/gormshard/gormshard/shard"
)

// useShards is all that the shop adds to its code. The caller closes the plugin.
func useShards(db *gorm.DB) (*shard.Plugin, error) {
	var tables []shard.Table
	for _, model := range []any{&store.Customer{}, &store.Address{}, &store.Order{}, &store.OrderLine{}, &store.Payment{}, &store.Message{}} {
		tables = append(tables, shard.Table{Model: model, Shards: 4, Key: "tenant_id", Rule: shard.Hash})
	}
	plugin := shard.New(shard.Config{Tables: tables})
	return plugin, db.Use(plugin)
}
