// Package outbox_test holds the code of docs/outboxes.md, and shows what that page claims.
package outbox_test

import (
	"database/sql"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/shard"
)

type Account struct{ ID, Balance, Version int64 }

type Event struct {
	ID        int64
	AccountID int64
	Version   int64 // the account's, after the change
	Topic     string
}

func keyedLikeItsAggregate(on []string) []shard.Table {
	tables := []shard.Table{
		{Model: &Account{}, Shards: 4, On: on},
		{Model: &Event{}, Shards: 4, On: on, Key: "account_id"},
	}
	return tables
}

func deposit(db *gorm.DB, id, amount int64) error {
	return shard.Transaction(db, func(tx *gorm.DB) error {
		var account Account
		if err := tx.Clauses(clause.Locking{Strength: "UPDATE"}).Take(&account, id).Error; err != nil {
			return err
		}
		account.Balance += amount
		account.Version++
		if err := tx.Save(&account).Error; err != nil {
			return err
		}
		return tx.Create(&Event{AccountID: id, Version: account.Version, Topic: "deposit"}).Error
	})
}

func relay(db *gorm.DB, publish func([]Event) error) error {
	return shard.Transaction(db, func(tx *gorm.DB) error {
		var events []Event
		claim := clause.Locking{Strength: "UPDATE", Options: "SKIP LOCKED"}
		err := tx.Clauses(claim, shard.AllShards{}).Order("id").Limit(10).Find(&events).Error
		if err != nil || len(events) == 0 {
			return err
		}
		if err := publish(events); err != nil {
			return err
		}
		for _, event := range events {
			if err := tx.Delete(&event).Error; err != nil {
				return err
			}
		}
		return nil
	}, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
}
