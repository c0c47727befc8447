package plan

import (
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// sessionFunctions answer for the main server's session or database.
var sessionFunctions = []string{"DATABASE", "SCHEMA", "FOUND_ROWS", "ROW_COUNT", "CONNECTION_ID",
	"GET_LOCK", "RELEASE_LOCK", "IS_USED_LOCK", "IS_FREE_LOCK", "NEXTVAL", "LASTVAL", "SETVAL"}

// tiesToMain returns the tokens that only the main server can evaluate, and whether the whole statement must run there.
func tiesToMain(p *Plan) (needsMain []bool, mainOnly bool) {
	text := p.text
	needsMain = make([]bool, text.Len())
	for _, ref := range text.Tables() {
		at := p.edits[ref.At]
		sharded := at != nil && (at.source != nil || at.target) || ref.Database != "" && p.edits[ref.At-2] != nil
		needsMain[ref.At] = !sharded && slices.ContainsFunc(p.Uses, func(t *schema.Table) bool { return t.Layout == nil && t.Name == ref.Name })
	}
	for i := range needsMain {
		userVariable := text.Kind(i) == sqltext.Variable && !strings.HasPrefix(text.Token(i), "@@")
		needsMain[i] = needsMain[i] || userVariable || text.Is(i+1, "(") && text.Is(i, sessionFunctions...)
		// Its effect stays in the session that runs it.
		mainOnly = mainOnly || text.Is(i, "SQL_CALC_FOUND_ROWS") || i == 0 && text.Is(i, "SET")
	}
	return needsMain, mainOnly
}
