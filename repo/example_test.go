package repo_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/repo"
)

type Order struct {
	ID        int64
	UserID    int64 `gorm:"index:by_user"`
	Total     int
	CreatedAt time.Time `gorm:"index:by_user"`
}

// A program sets these up at its start. The plugin shards Order by user_id.
var (
	ctx    context.Context
	db     *gorm.DB
	orders *repo.Repo[Order, int64]
)

func Example() {
	orders, err := repo.New[Order, int64](db)
	if err != nil {
		log.Fatal(err)
	}
	order := Order{UserID: 7, Total: 250}
	if err := orders.Create(ctx, &order); err != nil {
		log.Fatal(err)
	}
	order, err = orders.Get(ctx, order.ID)
	if errors.Is(err, gorm.ErrRecordNotFound) {
		fmt.Println("someone has deleted it")
	}
}

func ExampleRepo_WithTx() {
	err := db.Transaction(func(tx *gorm.DB) error {
		orders := orders.WithTx(tx)
		if err := orders.Delete(ctx, 1031); err != nil {
			return err
		}
		return orders.Create(ctx, &Order{UserID: 8, Total: 250})
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleRepo_Page() {
	newest := repo.Query{
		Where:    clause.Eq{Column: "user_id", Value: 7},
		Order:    "created_at desc",
		PageSize: 20,
	}
	page, next, err := orders.Page(ctx, newest, "")
	if err == nil && next != "" {
		page, next, err = orders.Page(ctx, newest, next)
	}
	fmt.Println(page, next, err)
}

func ExampleRepo_All() {
	for order, err := range orders.All(ctx, repo.Query{Where: gorm.Expr("total > ?", 100)}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(order.ID)
	}
}
