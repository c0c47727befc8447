package check

import (
	"context"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// generated refuses what the server computes from the writer's time zone and then stores,
// in a row or in an index. It cannot be written, and the copy would compute it in UTC.
func generated(ctx context.Context, s *Subject, f *Finding) error {
	p := s.Sources[0]
	indexes, err := schema.ReadIndexes(p.Server.Query(ctx), p.Quoted())
	if err != nil {
		return err
	}
	indexed := map[string]bool{}
	for _, x := range indexes {
		for _, part := range x.Parts {
			indexed[part.Column] = true
		}
	}
	zoned := map[string]bool{} // an expression can use only the generated columns before it
	for _, c := range s.Schema.Columns {
		if !c.Generated {
			continue
		}
		zoned[c.Name] = usesZone(c.Expression, c.Is("timestamp"), s.Schema, zoned)
		if zoned[c.Name] && (!c.Virtual || indexed[c.Name]) {
			f.fail("%s is computed in the time zone of the session that writes the row, and a copy could get another value; "+
				"make it an ordinary column, or VIRTUAL and in no index", c.Name)
		}
	}
	for _, x := range indexes {
		for _, part := range x.Parts {
			if usesZone(part.Expression, false, s.Schema, zoned) {
				f.fail("the index %s is computed in the time zone of the session that writes the row; index an ordinary column instead", x.Name)
			}
		}
	}
	return nil
}

// usesZone reports whether an expression turns an instant into a local time, or back if its result is an instant.
func usesZone(expression string, givesInstant bool, t *schema.Table, zoned map[string]bool) bool {
	// MySQL shows an expression with its quotes escaped.
	text, _ := sqltext.Scan(strings.NewReplacer(`\\`, `\`, `\'`, `'`).Replace(expression), sqltext.Mode{}) // it has the tokens even so
	if givesInstant && text.Len() > 1 {
		return true
	}
	for i := range text.Len() {
		called := func(name string) bool { return text.Is(i-2, name) && text.Is(i-1, "(") && text.Is(i+1, ")") }
		var c *schema.Column
		if text.Kind(i) == sqltext.Quoted {
			c = t.Column(text.Value(i))
		}
		switch {
		case c == nil:
			if text.Is(i, "FROM_UNIXTIME") {
				return true
			}
		case text.Is(i+1, "IS") || called("ISNULL"):
		case zoned[c.Name], c.Is("timestamp") != (givesInstant || called("UNIX_TIMESTAMP")):
			return true
		}
	}
	return false
}
