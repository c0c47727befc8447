package main

import (
	"context"
	"log"
	"net/http"
	"time"

	"gorm.io/gorm"
)

const healthTimeout = 2 * time.Second

// A healthCheck answers 200 while every server that holds shards does.
type healthCheck http.Handler

func newHealthCheck(db *gorm.DB) (healthCheck, error) {
	pool, err := db.DB()
	if err != nil {
		return nil, err
	}
	type health struct {
		Status string `json:"status"`
	}
	return respond(http.StatusOK, func(r *http.Request) (health, error) {
		ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
		defer cancel()
		if err := pool.PingContext(ctx); err != nil {
			log.Printf("%s: %v", r.Pattern, err) // it can name addresses and accounts
			return health{}, refuse(http.StatusServiceUnavailable, "a database server does not answer")
		}
		return health{"ok"}, nil
	}), nil
}
