package store

import "time"

// A Tenant is one merchant. Its ID is a UUID, in either letter case.
type Tenant struct {
	ID   string
	Name string
}

// A Product is sold by every tenant.
type Product struct {
	ID    int64
	Name  string
	Cents int
}

// A Customer belongs to one tenant, as does everything below.
type Customer struct {
	ID        int64
	TenantID  string
	Email     string
	Addresses []Address
	Orders    []Order
}

// An Address is where a customer lives.
type Address struct {
	ID          int64
	TenantID    string
	CustomerID  int64
	Street      string
	CountryCode string
}

// An Order has a Number that no other has, of any tenant.
type Order struct {
	ID         int64
	TenantID   string
	CustomerID int64
	Number     string
	State      string `gorm:"default:open"`
	PlacedAt   time.Time
	Lines      []OrderLine
	Payments   []Payment
}

// An OrderLine is one product in an order.
type OrderLine struct {
	ID        int64
	TenantID  string
	OrderID   int64
	ProductID int64
	Product   *Product
	Quantity  int
}

// A Payment settles an order.
type Payment struct {
	ID       int64
	TenantID string
	OrderID  int64
	Cents    int
}

// A Message is committed with the change that it announces, and deleted once it is sent.
type Message struct {
	TenantID string `gorm:"primaryKey"`
	OrderID  int64  `gorm:"primaryKey"`
	Topic    string `gorm:"primaryKey"`
}

// TableName implements schema.Tabler.
func (Message) TableName() string { return "outbox" }
