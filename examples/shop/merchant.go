package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/gormshard/gormshard/examples/shop/store"
)

const (
	// regulars is how many customers each tenant has from the start. They stay, and others come and go.
	regulars     = 3
	maxCustomers = 10
	// orderNumbers is how many numbers a tenant draws from. They are few, so that some are taken, and some freed by a cascade.
	orderNumbers = 60
	products     = 3
)

// A merchant makes up the requests of one tenant.
type merchant struct {
	load      *load
	index     int
	tenant    string
	random    *rand.Rand
	customers []int64
	orders    []store.Order
}

func newMerchant(l *load, index int) *merchant {
	random := rand.New(rand.NewPCG(uint64(index), 1))
	tenant := fmt.Sprintf("%08x-%04x-4abc-8def-%012x", random.Uint32(), index, random.Uint64()>>16)
	return &merchant{load: l, index: index, tenant: tenant, random: random}
}

// spelled returns the tenant's ID in either letter case, as it comes in URLs.
func (m *merchant) spelled() string {
	if m.random.IntN(4) == 0 {
		return strings.ToUpper(m.tenant)
	}
	return m.tenant
}

func (m *merchant) email() string {
	return fmt.Sprintf("buyer%d@example.com", m.random.IntN(4*maxCustomers))
}

func (m *merchant) number() string {
	return fmt.Sprintf("T%d-%03d", m.index, m.random.IntN(orderNumbers))
}

func (m *merchant) customer() int64 { return m.customers[m.random.IntN(len(m.customers))] }

func (m *merchant) seed(ctx context.Context) error {
	_, err := m.load.write("add a tenant", func(s *store.Store) error {
		return s.AddTenant(ctx, &store.Tenant{ID: m.tenant, Name: fmt.Sprint("Merchant ", m.index)})
	})
	for err == nil && len(m.customers) < regulars {
		err = m.signUp(ctx)
	}
	for year := 2015; err == nil && year < 2025; year++ {
		err = m.place(ctx, m.customer(), m.number(), time.Date(year, time.May, 1, 12, 0, 0, 0, time.UTC))
	}
	if err == nil { // every tenant wants this number, and only the first gets it
		err = m.place(ctx, m.customer(), "FIRST", time.Date(2014, time.May, 1, 12, 0, 0, 0, time.UTC))
	}
	return err
}

// request makes one write, and then reads a customer's pages.
func (m *merchant) request(ctx context.Context) error {
	if err := m.change(ctx); err != nil {
		return err
	}
	from := primary
	if m.random.IntN(2) == 0 {
		from = laggingReplica
	}
	return m.browse(ctx, from, m.customer())
}

func (m *merchant) change(ctx context.Context) (err error) {
	tenant, now := m.spelled(), time.Now().UTC().Truncate(time.Second)
	switch dice := m.random.IntN(20); {
	case dice < 3 && len(m.customers) < maxCustomers:
		return m.signUp(ctx)
	case dice < 5 && len(m.customers) > regulars:
		return m.forgetOne(ctx)
	case dice < 11:
		return m.place(ctx, m.customer(), m.number(), now)
	case dice < 12:
		return m.place(ctx, m.customer(), "first", now) // taken, and for most tenants in another shard
	case dice < 13:
		return m.place(ctx, -1, "NOBODY-"+m.number(), now) // no such customer
	case dice < 16:
		return m.pay(ctx)
	case dice < 17:
		customer, email := m.customer(), m.email()
		_, err = m.load.write("change an email", func(s *store.Store) error { return s.ChangeEmail(ctx, tenant, customer, email) })
	case dice < 18:
		number := m.number()
		var done bool
		if done, err = m.load.write("cancel an order", func(s *store.Store) error { return s.Cancel(ctx, number) }); done {
			m.orders = slices.DeleteFunc(m.orders, func(o store.Order) bool { return o.Number == number })
		}
	default:
		_, err = m.load.write("send messages", func(s *store.Store) error { return s.Dispatch(ctx, tenant) })
	}
	return err
}

func (m *merchant) signUp(ctx context.Context) error {
	customer := store.Customer{TenantID: m.spelled(), Email: m.email(), Addresses: []store.Address{
		{TenantID: m.spelled(), Street: "1 Rue de l'Église", CountryCode: "CI"}, {TenantID: m.spelled(), Street: "2 Tūī Street", CountryCode: "NZ"},
	}}
	done, err := m.load.write("sign up", func(s *store.Store) error { return s.SignUp(ctx, &customer) })
	if done {
		m.customers = append(m.customers, customer.ID)
	}
	return err
}

func (m *merchant) forgetOne(ctx context.Context) error {
	tenant, customer := m.spelled(), m.customers[regulars]
	done, err := m.load.write("forget a customer", func(s *store.Store) error { return s.Forget(ctx, tenant, customer) })
	if done {
		m.customers = slices.Delete(m.customers, regulars, regulars+1)
		m.orders = slices.DeleteFunc(m.orders, func(o store.Order) bool { return o.CustomerID == customer })
	}
	return err
}

func (m *merchant) place(ctx context.Context, customer int64, number string, at time.Time) error {
	order := store.Order{TenantID: m.spelled(), CustomerID: customer, Number: number, PlacedAt: at}
	for range 1 + m.random.IntN(3) {
		order.Lines = append(order.Lines, store.OrderLine{TenantID: m.spelled(), ProductID: 1 + m.random.Int64N(products), Quantity: 1 + m.random.IntN(5)})
	}
	done, err := m.load.write("place an order", func(s *store.Store) error { return s.Place(ctx, &order) })
	if done {
		m.orders = append(m.orders, order)
	}
	return err
}

func (m *merchant) pay(ctx context.Context) error {
	if len(m.orders) == 0 {
		return nil
	}
	payment := store.Payment{TenantID: m.spelled(), OrderID: m.orders[m.random.IntN(len(m.orders))].ID, Cents: 100 + m.random.IntN(9000)}
	_, err := m.load.write("pay", func(s *store.Store) error { return s.Pay(ctx, &payment) })
	return err
}

// browse makes each of the shop's reads that concern one tenant.
func (m *merchant) browse(ctx context.Context, from freshness, customer int64) error {
	tenant, number, page := m.spelled(), m.number(), m.random.IntN(3)
	return errors.Join(
		read(m.load, from, "an account", func(s *store.Store) (store.Customer, error) { return s.Account(ctx, tenant, customer) }),
		read(m.load, from, "an order by its number", func(s *store.Store) (store.Order, error) { return s.Track(ctx, number) }),
		read(m.load, from, "recent orders", func(s *store.Store) ([]store.Order, error) { return s.Recent(ctx, tenant, page) }),
		read(m.load, from, "best sellers", func(s *store.Store) ([]store.Total, error) { return s.BestSellers(ctx, tenant) }),
	)
}
