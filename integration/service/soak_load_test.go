package service_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A load is clients that write and read until it is stopped.
type load struct {
	clients  []*client
	failures atomic.Int64 // requests that got status 500
	stop     func()
}

type client struct {
	*load
	t    *testing.T
	http *http.Client
	url  string
	laps atomic.Int64 // that had no failure
	// What the service has acknowledged, by the name or item, which no two requests share.
	users, orders map[string]row
}

// A row is where a write must be found. A user is its own owner.
type row struct{ id, owner int64 }

func startLoad(t *testing.T, services []service, clientsEach int) *load {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	l := &load{stop: func() { cancel(); running.Wait() }}
	t.Cleanup(l.stop)
	for i := range len(services) * clientsEach {
		c := &client{
			load: l, t: t, url: "http://" + services[i%len(services)].addr,
			http:  &http.Client{Transport: &http.Transport{}, Timeout: time.Minute},
			users: map[string]row{}, orders: map[string]row{},
		}
		l.clients = append(l.clients, c)
		running.Go(func() {
			for lap := 0; ctx.Err() == nil && !t.Failed(); lap++ {
				if c.lap(fmt.Sprintf("%d-%d", i, lap)) {
					c.laps.Add(1)
				} else {
					time.Sleep(20 * time.Millisecond) // leaves the processor to a server that is starting
				}
			}
		})
	}
	return l
}

// lap stores a user and an order, and reads them back in every way.
func (c *client) lap(text string) bool {
	var user, order, read reply
	if !c.send("POST", "/users", `{"name": "`+text+`"}`, &user) {
		return false
	}
	c.users[text] = row{user.ID, user.ID}
	orders := fmt.Sprintf("/users/%d/orders", user.ID)
	if !c.send("POST", orders, `{"item": "`+text+`", "cents": 1}`, &order) {
		return false
	}
	c.orders[text] = row{order.ID, user.ID}
	if !c.send("GET", fmt.Sprint("/orders/", order.ID), "", &read) || !c.send("GET", orders, "", &read) {
		return false
	}
	if read.Item != text || len(read.Items) != 1 || read.Items[0].ID != order.ID {
		c.t.Errorf("order %d of %s was read back as %+v", order.ID, text, read)
	}
	return c.send("GET", "/users?limit=5", "", &read)
}

// send reports success. The only failure that a fault may cause is status 500.
func (c *client) send(method, path, body string, r *reply) bool {
	req, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	var resp *http.Response
	if err == nil {
		resp, err = c.http.Do(req)
	}
	if err != nil {
		c.t.Error(err)
		return false
	}
	defer resp.Body.Close()
	switch err := json.NewDecoder(resp.Body).Decode(r); {
	case resp.StatusCode == http.StatusInternalServerError:
		c.failures.Add(1)
	case err != nil || resp.StatusCode >= 300:
		c.t.Errorf("%s %s: %s %s, %v", method, path, resp.Status, r.Error, err)
	default:
		return true
	}
	return false
}

// await returns once every client has done so many more laps.
func (l *load) await(t *testing.T, laps int64) {
	t.Helper()
	goals := make([]int64, len(l.clients))
	for i, c := range l.clients {
		goals[i] = c.laps.Load() + laps
	}
	deadline := time.Now().Add(2 * time.Minute)
	for i, c := range l.clients {
		for ; c.laps.Load() < goals[i]; time.Sleep(10 * time.Millisecond) {
			if t.Failed() || time.Now().After(deadline) {
				t.Fatalf("client %d has stopped getting answers", i)
			}
		}
	}
}
