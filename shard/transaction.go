package shard

import (
	"database/sql"
	"errors"

	"gorm.io/gorm"
)

// Each attempt after the first needs another split to overtake it.
const maxAttempts = 5

// Transaction is db.Transaction, run again if it fails with ErrLayoutChanged.
// So body must be safe to repeat. Inside another transaction it runs once, as
// only the outermost one can start again.
func Transaction(db *gorm.DB, body func(tx *gorm.DB) error, options ...*sql.TxOptions) error {
	_, nested := db.Statement.ConnPool.(gorm.TxCommitter)
	for attempt := 1; ; attempt++ {
		if err := db.Transaction(body, options...); nested || attempt == maxAttempts || !errors.Is(err, ErrLayoutChanged) {
			return err
		}
	}
}
