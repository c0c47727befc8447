package shard_test

import (
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/shard"
)

func Example_tenants() {
	type Project struct {
		ID       int64
		TenantID string `gorm:"size:36;uniqueIndex:by_name"`
		Name     string `gorm:"size:80;uniqueIndex:by_name"`
	}
	db := openEmpty()
	plugin := shard.New(shard.Config{Strict: true, Tables: []shard.Table{
		{Model: &Project{}, Shards: 16, Key: "tenant_id", Rule: shard.Hash},
	}})
	check(db.Use(plugin))
	defer plugin.Close()
	check(db.AutoMigrate(&Project{}))

	var projects []Project
	check(db.Create(&Project{TenantID: "acme", Name: "Rocket"}).Error)
	check(db.Find(&projects, "tenant_id = ?", "ACME").Error) // one shard
	fmt.Println(projects[0].Name)

	err := db.Find(&projects, "name = ?", "Rocket").Error // ErrNoKey: it names no tenant
	fmt.Println(errors.Is(err, shard.ErrNoKey))
	check(db.Clauses(shard.AllShards{}).Find(&projects, "name = ?", "Rocket").Error)
	// Output:
	// Rocket
	// true
}
