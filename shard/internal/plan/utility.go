package plan

import (
	"strings"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// planUtility plans the few statements besides DML that have a meaning on shards. ref is the first sharded table.
// Its refusals advise the Migrator only for what that can do.
func planUtility(p *Plan, names *resolver, ref sqltext.TableRef) error {
	text := p.text
	last, definesOther := ref.At == text.Len()-1, text.Is(0, "CREATE", "ALTER") && p.subject != ref.Name
	switch {
	case text.Is(0, "TRUNCATE") && last:
		p.Kind, p.Target = Truncate, names.describe(ref.Database, ref.Name)
	case text.Is(0, "DESC", "DESCRIBE", "EXPLAIN") && last && ref.At <= 3 && !text.Is(1, "TABLE"),
		text.Is(0, "SHOW") && (text.Is(1, "COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS") || text.Is(2, "COLUMNS", "FIELDS")) && !text.Is(ref.At+1, "FROM", "IN"):
		p.Kind, p.Target = Read, names.describe(ref.Database, ref.Name)
		p.edits.at(ref.At).target = true
	case text.Is(0, "EXPLAIN", "DESC", "DESCRIBE"):
		return p.unsupported("EXPLAIN the physical SQL, which shard.Explain gives")
	case text.Is(ref.At-1, "REFERENCES"), ref.Database != "" && text.Is(ref.At-3, "REFERENCES"):
		return p.unsupported("a foreign key cannot refer to all the shards of %s; leave it out, or shard this table by that column and have AutoMigrate create both", ref.Name)
	case definesOther && text.Contains(span{To: ref.At}, "VIEW"):
		return p.unsupported("a view cannot read the shards of %s; use its query as a subquery or a scope instead", ref.Name)
	case definesOther && text.Is(0, "CREATE") && text.Is(1, "TABLE", "TEMPORARY"):
		return p.unsupported("a table cannot be made from %s; create it with its own columns, then copy the rows with INSERT .. SELECT", ref.Name)
	default:
		return p.unsupported("%s cannot be routed; change the schema through db.Migrator(), or name the physical tables", strings.ToUpper(text.Token(0)))
	}
	return nil
}
