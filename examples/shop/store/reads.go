package store

import (
	"context"

	"gorm.io/gorm"
)

func byID(db *gorm.DB) *gorm.DB { return db.Order("id") }

// Account returns a customer with everything that belongs to them.
func (s *Store) Account(ctx context.Context, tenant string, id int64) (customer Customer, err error) {
	err = s.DB.WithContext(ctx).Scopes(of(tenant)).Preload("Addresses", byID).
		Preload("Orders", byID).Preload("Orders.Lines", byID).Preload("Orders.Lines.Product").Preload("Orders.Payments", byID).
		Find(&customer, id).Error
	return customer, err
}

// Track finds the order with a number, of whichever tenant.
func (s *Store) Track(ctx context.Context, number string) (order Order, err error) {
	err = s.DB.WithContext(ctx).Where("number = ?", number).Find(&order).Error
	return order, err
}

// Recent returns a page of a tenant's orders, newest first.
func (s *Store) Recent(ctx context.Context, tenant string, page int) (orders []Order, err error) {
	const size = 5
	err = s.DB.WithContext(ctx).Scopes(of(tenant)).Order("placed_at DESC, id DESC").Limit(size).Offset(page * size).Find(&orders).Error
	return orders, err
}

// A Total is a sum of cents under some name.
type Total struct {
	Name  string
	Cents int64
}

// BestSellers returns what a tenant has sold of each product.
func (s *Store) BestSellers(ctx context.Context, tenant string) (totals []Total, err error) {
	err = s.DB.WithContext(ctx).Raw(`SELECT p.name, SUM(l.quantity * p.cents) AS cents
		FROM orders o JOIN order_lines l ON l.tenant_id = o.tenant_id AND l.order_id = o.id JOIN products p ON p.id = l.product_id
		WHERE o.tenant_id = ? AND o.state = 'paid' GROUP BY p.name ORDER BY cents DESC, p.name`, tenant).Scan(&totals).Error
	return totals, err
}

// Takings returns what each tenant has been paid.
func (s *Store) Takings(ctx context.Context) (totals []Total, err error) {
	err = s.DB.WithContext(ctx).Model(&Payment{}).Joins("JOIN tenants ON tenants.id = payments.tenant_id").
		Select("tenants.name, SUM(payments.cents) AS cents").Group("tenants.name").Order("tenants.name").Scan(&totals).Error
	return totals, err
}
