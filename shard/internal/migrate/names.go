package migrate

import (
	"strings"

	"gorm.io/driver/mysql"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// StoredName returns the name that the server has for a table or a column as a model spells
// it. They differ where GORM takes backticks for quotes, or a doubled one for an escape.
func StoredName(spelled string) string {
	if !strings.Contains(spelled, "`") {
		return spelled
	}
	var quoted strings.Builder
	mysql.Dialector{}.QuoteTo(&quoted, spelled)
	text, err := sqltext.Scan(quoted.String(), sqltext.Mode{})
	if err != nil || text.Len() != 1 {
		return spelled
	}
	return text.Value(0)
}
