package names

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// routines is what a process knows of the stored procedures and functions of the home database.
// A question in one of them goes to the server as it was written, and finds no indexes or constraints of a sharded table.
type routines struct {
	bodies map[string]*sqltext.Text // by name, in lower case
	readAt time.Duration
}

var viewNames = sqltext.NewWatchlist(lists.Map(views, func(v view) string { return v.name })...)

func (q *question) knownRoutines() (*routines, error) {
	if known := q.resolver.routines.Load(); known != nil && clock.Now()-known.readAt < catalog.RefreshInterval {
		return known, nil
	}
	known := &routines{bodies: map[string]*sqltext.Text{}, readAt: clock.Now()}
	const query = "SELECT LOWER(routine_name), routine_definition FROM information_schema.routines " +
		"WHERE routine_schema = DATABASE() AND routine_definition IS NOT NULL"
	var name, body string
	err := sqlrows.Each(q.ctx, q.resolver.Cluster.Main(), query, nil, []any{&name, &body}, func() {
		known.bodies[name], _ = sqltext.Scan(body, q.Env.Mode) // it has the tokens even so
	})
	if err != nil {
		return nil, fmt.Errorf("shard: read the stored routines: %w", err)
	}
	q.resolver.routines.Store(known)
	return known, nil
}

// called returns the names, in lower case, of the procedures and functions that a text may call.
func called(text *sqltext.Text) (names []string) {
	for i := range text.Len() {
		isProcedure := text.Is(i-1, "CALL") || text.Is(i-1, ".") && text.Is(i-3, "CALL")
		if text.IsName(i) && (isProcedure || text.Is(i+1, "(") && text.MayBeStored(i)) {
			names = append(names, strings.ToLower(text.Value(i)))
		}
	}
	return names
}

// asks reports whether a routine's body has a question, even in a string that it may prepare.
func asks(body *sqltext.Text) bool {
	for i := range body.Len() {
		if body.Is(i, "SHOW") && body.Is(i+1, shown...) {
			return true
		}
	}
	return hasInformationSchema(body.SQL) && viewNames.Mentioned(body.SQL)
}

// checkRoutines refuses a statement that has a routine ask about a sharded table, whose name is in
// the statement, in one of its variables, or in a routine. A migration would skip its change.
func (q *question) checkRoutines() error {
	reached := called(q.text)
	if len(reached) == 0 {
		return nil
	}
	known, err := q.knownRoutines()
	if err != nil {
		return err
	}
	asking, texts := "", q.strings()
	for i := 0; i < len(reached); i++ {
		body := known.bodies[reached[i]]
		if body == nil || slices.Index(reached, reached[i]) < i {
			continue
		}
		reached, texts = append(reached, called(body)...), append(texts, body.SQL)
		if asks(body) {
			asking = reached[i]
		}
	}
	if asking == "" {
		return nil
	}
	for i := range q.text.Len() {
		if q.text.Kind(i) == sqltext.Variable && !strings.HasPrefix(q.text.Token(i), "@@") {
			value, err := q.Evaluate(q.text.Token(i))
			if err != nil {
				return err
			}
			texts = append(texts, value)
		}
	}
	tables, err := q.tables("")
	for _, table := range tables {
		if slices.ContainsFunc(texts, sqltext.NewWatchlist(table.Name).Mentioned) {
			return fault.New(fault.ErrUnsupported, "table %s: the stored routine %s looks at the schema, where it would not find a sharded table as it is; "+
				"ask outside the routine, as in SET @s = IF((SELECT COUNT(*) FROM information_schema..) = 0, 'ALTER TABLE ..', 'DO 0'), then PREPARE and EXECUTE @s",
				table.Name, asking)
		}
	}
	return err
}
