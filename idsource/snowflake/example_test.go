package snowflake_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"

	"github.com/gormshard/gormshard/idsource/snowflake"
)

func ExampleNew() {
	db, err := sql.Open("mysql", os.Getenv("DSN"))
	if err != nil {
		log.Fatal(err)
	}
	source, err := snowflake.New(db, &snowflake.Options{Layout: snowflake.JavaScript()})
	if err != nil {
		log.Fatal(err)
	}
	defer source.Close()
	fmt.Println(source.Reserve(context.Background(), "users", 1))
}

func ExampleNewFixed() {
	source, err := snowflake.NewFixed(7, &snowflake.Options{Datacenter: 2})
	if err != nil {
		log.Fatal(err)
	}
	ids, err := source.Reserve(context.Background(), "users", 1)
	if err != nil {
		log.Fatal(err)
	}
	parts, err := source.Decode(ids[0])
	fmt.Println(parts.Datacenter, parts.Worker, err)
	// Output: 2 7 <nil>
}

func ExampleLayout_Decode() {
	parts, err := snowflake.Classic().Decode(1724551110456266752)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(parts.Time.Format("2006-01-02"), parts.Datacenter, parts.Worker, parts.Sequence)
	// Output: 2023-11-14 0 5 0
}
