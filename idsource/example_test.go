package idsource_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gormshard/gormshard/idsource"
)

func ExampleBuffer() {
	ids := idsource.NewBuffer(idsource.NewMemory(), nil) // in production, a durable source
	defer ids.Close()

	for _, name := range []string{"users", "users", "orders"} {
		id, err := ids.Next(context.Background(), name)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(name, id)
	}
	// Output:
	// users 1
	// users 2
	// orders 1
}

func ExampleMemory() {
	ctx, source := context.Background(), idsource.NewMemory()
	if err := source.AdvancePast(ctx, "users", 5000); err != nil {
		log.Fatal(err)
	}
	fmt.Println(source.Reserve(ctx, "users", 3))
	// Output: [5001 5002 5003] <nil>
}
