package plan

import (
	"strings"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// refuseUtility advises the Migrator only for what that can do.
func (a *analyzer) refuseUtility(ref sqltext.TableRef) {
	text := a.text
	switch defines := text.Is(0, "CREATE", "ALTER") && a.subject != ref.Name; {
	case text.Is(ref.At-1, "REFERENCES"), ref.Database != "" && text.Is(ref.At-3, "REFERENCES"):
		a.refuse("a foreign key cannot refer to all the shards of %s; leave it out, or shard this table by that column and have AutoMigrate create both", ref.Name)
	case defines && text.FindWord(span{To: ref.At}, "VIEW") < ref.At:
		a.refuse("a view cannot read the shards of %s; use its query as a subquery or a scope instead", ref.Name)
	case defines && text.Is(0, "CREATE") && text.Is(1, "TABLE", "TEMPORARY"):
		a.refuse("a table cannot be made from %s; create it with its own columns, then copy the rows with INSERT .. SELECT", ref.Name)
	default:
		a.refuse("%s cannot be routed; change the schema through db.Migrator(), or name the physical tables", strings.ToUpper(text.Token(0)))
	}
}
