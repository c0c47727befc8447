package mysqlid_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/mysqlid"
)

func ExampleNewCounter() {
	db, err := sql.Open("mysql", os.Getenv("DSN"))
	if err != nil {
		log.Fatal(err)
	}
	counter, err := mysqlid.NewCounter(db, &mysqlid.CounterOptions{Start: map[string]int64{"users": 10_000}})
	if err != nil {
		log.Fatal(err)
	}
	defer counter.Close()
	ids := idsource.NewBuffer(counter, nil)
	defer ids.Close()

	fmt.Println(ids.Next(context.Background(), "users"))
}

func ExampleNewTicket() {
	odd, errOdd := sql.Open("mysql", os.Getenv("DSN_A")+"?auto_increment_increment=2&auto_increment_offset=1")
	even, errEven := sql.Open("mysql", os.Getenv("DSN_B")+"?auto_increment_increment=2&auto_increment_offset=2")
	tickets, err := mysqlid.NewTicket(odd, &mysqlid.TicketOptions{Peers: []*sql.DB{even}})
	if err := errors.Join(errOdd, errEven, err); err != nil {
		log.Fatal(err)
	}
	defer tickets.Close()

	fmt.Println(tickets.Reserve(context.Background(), "users", 3))
}
