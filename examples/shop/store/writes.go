package store

import (
	"context"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// of narrows a query to one tenant.
func of(tenant string) func(*gorm.DB) *gorm.DB {
	return func(db *gorm.DB) *gorm.DB { return db.Where("tenant_id = ?", tenant) }
}

// AddTenant opens a merchant's account.
func (s *Store) AddTenant(ctx context.Context, tenant *Tenant) error {
	return s.DB.WithContext(ctx).Create(tenant).Error
}

// SignUp stores a customer with the addresses.
func (s *Store) SignUp(ctx context.Context, customer *Customer) error {
	return s.DB.WithContext(ctx).Create(customer).Error
}

// ChangeEmail fails if another of the tenant's customers has that address.
func (s *Store) ChangeEmail(ctx context.Context, tenant string, customer int64, email string) error {
	return s.DB.WithContext(ctx).Model(&Customer{ID: customer}).Scopes(of(tenant)).Update("email", email).Error
}

// Forget deletes a customer. The foreign keys delete the addresses, orders, lines and payments.
func (s *Store) Forget(ctx context.Context, tenant string, customer int64) error {
	return s.DB.WithContext(ctx).Scopes(of(tenant)).Delete(&Customer{}, customer).Error
}

// Place stores an order with its lines, and announces it.
func (s *Store) Place(ctx context.Context, order *Order) error {
	return s.DB.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		if err := tx.Create(order).Error; err != nil {
			return err
		}
		return tx.Create(&Message{TenantID: order.TenantID, OrderID: order.ID, Topic: "placed"}).Error
	})
}

// Pay settles an order, unless it is paid already.
func (s *Store) Pay(ctx context.Context, payment *Payment) error {
	return s.DB.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		var order Order
		err := tx.Clauses(clause.Locking{Strength: "UPDATE"}).Scopes(of(payment.TenantID)).Take(&order, payment.OrderID).Error
		if err != nil || order.State == "paid" {
			return err
		}
		if err := tx.Create(payment).Error; err != nil {
			return err
		}
		order.State = "paid"
		if err := tx.Save(&order).Error; err != nil {
			return err
		}
		return tx.Create(&Message{TenantID: order.TenantID, OrderID: order.ID, Topic: "paid"}).Error
	})
}

// Cancel deletes an order by its number alone, as the help desk does.
func (s *Store) Cancel(ctx context.Context, number string) error {
	return s.DB.WithContext(ctx).Where("number = ?", number).Delete(&Order{}).Error
}

// Dispatch takes a tenant's oldest messages out of the outbox.
func (s *Store) Dispatch(ctx context.Context, tenant string) error {
	return s.DB.WithContext(ctx).Exec("DELETE FROM outbox WHERE tenant_id = ? ORDER BY order_id, topic LIMIT 3", tenant).Error
}
