// Package shard is a GORM plugin that spreads a MySQL or MariaDB table over many
// physical tables. Create takes a global ID and writes the row to the shard that
// the ID names; queries find it there.
//
//	plugin := shard.New(shard.Config{Tables: []shard.Table{
//		{Model: &User{}, Shards: 16},                  // by its own ID
//		{Model: &Order{}, Shards: 16, Key: "user_id"}, // beside its user
//	}})
//	if err := db.Use(plugin); err != nil { ... }
//	defer plugin.Close()
//
// From then on GORM is used as before. AutoMigrate creates the shards, and raw
// SQL, transactions and the pool from db.DB() are routed like any other call.
//
// A statement gives what one table would give, or fails before it changes
// anything: see [ErrNoKey], [ErrKeyChange] and [ErrUnsupported]. The server's
// own errors keep their type. [Explain] shows where a statement would go, and
// db.Debug() logs the SQL that is sent.
//
// A model whose plain table already exists stays unsplit: its statements pass
// through until the table is split.
package shard
