package main

import (
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/repo"
)

type api struct {
	users  *repo.Repo[User, int64]
	orders *repo.Repo[Order, int64]
}

// A page is part of a list. Next is the cursor of the part after it.
type page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
}

func routes(a api, health healthCheck, metrics *prometheus.Registry) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /users", respond(http.StatusCreated, a.createUser))
	mux.Handle("GET /users", respond(http.StatusOK, a.listUsers))
	mux.Handle("GET /users/{id}", respond(http.StatusOK, a.getUser))
	mux.Handle("POST /users/{id}/orders", respond(http.StatusCreated, a.createOrder))
	mux.Handle("GET /users/{id}/orders", respond(http.StatusOK, a.listOrders))
	mux.Handle("GET /orders/{id}", respond(http.StatusOK, a.getOrder))
	mux.Handle("GET /healthz", health)
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	return http.MaxBytesHandler(mux, maxBodyBytes)
}

func (a api) createUser(r *http.Request) (User, error) {
	body, err := readJSON[struct {
		Name string `json:"name"`
	}](r)
	if err != nil {
		return User{}, err
	}
	if err := checkText("name", body.Name); err != nil {
		return User{}, err
	}
	user := User{Name: body.Name}
	err = a.users.Create(r.Context(), &user)
	return user, err
}

func (a api) listUsers(r *http.Request) (page[User], error) {
	return list(r, a.users, repo.Query{})
}

func (a api) getUser(r *http.Request) (User, error) { return get(r, a.users, "user") }

func (a api) createOrder(r *http.Request) (Order, error) {
	body, err := readJSON[struct {
		Item  string `json:"item"`
		Cents int64  `json:"cents"`
	}](r)
	if err != nil {
		return Order{}, err
	}
	if err := checkText("item", body.Item); err != nil {
		return Order{}, err
	}
	if body.Cents <= 0 {
		return Order{}, refuse(http.StatusUnprocessableEntity, "cents must be above 0")
	}
	user, err := a.getUser(r)
	if err != nil {
		return Order{}, err
	}
	order := Order{UserID: user.ID, Item: body.Item, Cents: body.Cents}
	err = a.orders.Create(r.Context(), &order)
	return order, err
}

// listOrders reads one shard.
func (a api) listOrders(r *http.Request) (page[Order], error) {
	user, err := a.getUser(r)
	if err != nil {
		return page[Order]{}, err
	}
	return list(r, a.orders, repo.Query{Where: clause.Eq{Column: "user_id", Value: user.ID}, Order: "id desc"})
}

// getOrder reads one shard, though it does not know the user.
func (a api) getOrder(r *http.Request) (Order, error) { return get(r, a.orders, "order") }

func get[T any](r *http.Request, rows *repo.Repo[T, int64], noun string) (row T, err error) {
	id, err := pathID(r, noun)
	if err != nil {
		return row, err
	}
	row, err = rows.Get(r.Context(), id)
	if errors.Is(err, gorm.ErrRecordNotFound) {
		err = refuse(http.StatusNotFound, "there is no %s %d", noun, id)
	}
	return row, err
}

func list[T any](r *http.Request, rows *repo.Repo[T, int64], q repo.Query) (p page[T], err error) {
	var cursor string
	if cursor, q.PageSize, err = pageParameters(r); err != nil {
		return p, err
	}
	p.Items, p.Next, err = rows.Page(r.Context(), q, cursor)
	if errors.Is(err, repo.ErrBadCursor) {
		err = refuse(http.StatusBadRequest, "cursor is not one that this list gave; leave it out to start again")
	}
	return p, err
}
