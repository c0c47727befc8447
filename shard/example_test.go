package shard_test

import (
	"database/sql"
	"errors"
	"fmt"
	"log"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

type User struct {
	ID     int64
	Name   string
	Orders []Order
}

type Order struct {
	ID     int64
	UserID int64
	Total  int
}

func Example() {
	db := openEmpty()
	plugin := shard.New(shard.Config{Tables: []shard.Table{
		{Model: &User{}, Shards: 16},                  // by its own ID
		{Model: &Order{}, Shards: 16, Key: "user_id"}, // beside its user
	}})
	if err := db.Use(plugin); err != nil {
		log.Fatal(err)
	}
	defer plugin.Close()
	if err := db.AutoMigrate(&User{}, &Order{}); err != nil {
		log.Fatal(err)
	}

	ada := User{Name: "Ada", Orders: []Order{{Total: 250}}}
	check(db.Create(&ada).Error)

	var found User
	check(db.Preload("Orders").First(&found, ada.ID).Error) // reads users_01 and orders_01
	fmt.Printf("%+v\n", found)
	// Output: {ID:1 Name:Ada Orders:[{ID:1025 UserID:1 Total:250}]}
}

func ExampleConfig_servers() {
	db := openEmpty()
	second, err := sql.Open("mysql", emptyDSN())
	check(err)
	defer second.Close()
	on := []string{"main", "second"} // even shards on GORM's own server, odd ones on the other
	plugin := shard.New(shard.Config{
		Servers: map[string]*sql.DB{"second": second},
		Tables: []shard.Table{
			{Model: &User{}, Shards: 16, On: on},
			{Model: &Order{}, Shards: 16, On: on, Key: "user_id"},
		},
	})
	check(db.Use(plugin))
	defer plugin.Close()
	check(db.AutoMigrate(&User{}, &Order{}))
	check(db.Create([]User{{Name: "Ada"}, {Name: "Grace"}}).Error) // on both servers, or on neither

	var names []string
	check(db.Model(&User{}).Order("name DESC").Pluck("name", &names).Error)
	fmt.Println(names)
	// Output: [Grace Ada]
}

func ExampleFromReplica() {
	open := func(dsn string) *sql.DB {
		pool, err := sql.Open("mysql", dsn)
		check(err)
		return pool
	}
	// These replicas are empty, as if they lagged behind the migration. So they are passed over.
	db, second, r1, r2, r3 := openEmpty(), open(emptyDSN()), open(emptyDSN()), open(emptyDSN()), open(emptyDSN())
	plugin := shard.New(shard.Config{
		Servers:  map[string]*sql.DB{"second": second},
		Replicas: map[string][]*sql.DB{"main": {r1, r2}, "second": {r3}},
		Tables:   []shard.Table{{Model: &User{}, Shards: 4, On: []string{"main", "second"}}},
	})
	check(db.Use(plugin))
	check(db.AutoMigrate(&User{}))
	check(db.Create(&User{Name: "Ada"}).Error)

	var users []User
	db.Clauses(shard.FromReplica{}).Find(&users)
	fmt.Println(users[0].Name)
	check(errors.Join(plugin.Close(), second.Close(), r1.Close(), r2.Close(), r3.Close()))
	// Output: Ada
}

func ExampleRule() {
	type Login struct {
		Token string `gorm:"primaryKey;size:64"`
	}
	db := openEmpty()
	plugin := shard.New(shard.Config{Tables: []shard.Table{{Model: &Login{}, Shards: 4, Rule: shard.Hash}}})
	check(db.Use(plugin))
	defer plugin.Close()
	check(db.AutoMigrate(&Login{}))
	check(db.Create(&Login{Token: "hello"}).Error)

	var login Login
	check(db.Table("logins_2").Take(&login).Error) // CRC32('hello') % 4
	fmt.Println(login.Token)
	// Output: hello
}

func ExampleExplain() {
	db, plugin := openShop(shard.Config{})
	defer plugin.Close()

	explanation, err := shard.Explain(db, func(tx *gorm.DB) *gorm.DB { return tx.Find(&[]Order{}, "user_id = ?", 7) })
	check(err)
	fmt.Println(explanation.Tables)
	// Output: [orders_3]
}

func ExampleAllShards() {
	db, plugin := openShop(shard.Config{Strict: true})
	defer plugin.Close()
	check(db.Create([]User{{Name: "Ada"}, {Name: "Grace"}}).Error)

	var count int64
	err := db.Model(&User{}).Count(&count).Error
	fmt.Println(errors.Is(err, shard.ErrNoKey))

	check(db.Clauses(shard.AllShards{}).Model(&User{}).Count(&count).Error)
	fmt.Println(count)
	// Output:
	// true
	// 2
}

// A row cannot change its shard, so an order goes to another user as a new row.
func ExampleTransaction() {
	db, plugin := openShop(shard.Config{})
	defer plugin.Close()
	users := []User{{Name: "Ada", Orders: []Order{{Total: 250}}}, {Name: "Grace"}}
	check(db.Create(&users).Error)
	order, grace := users[0].Orders[0], users[1]

	err := db.Model(&Order{ID: order.ID}).Update("user_id", grace.ID).Error
	fmt.Println(errors.Is(err, shard.ErrKeyChange))

	check(shard.Transaction(db, func(tx *gorm.DB) error {
		if err := tx.Delete(&order).Error; err != nil {
			return err
		}
		return tx.Create(&Order{UserID: grace.ID, Total: order.Total}).Error
	}))
	var orders []Order
	check(db.Find(&orders).Error)
	fmt.Printf("%+v\n", orders)
	// Output:
	// true
	// [{ID:2050 UserID:2 Total:250}]
}
