package plan

// clauses are the parts of a block, each without its keywords.
type clauses struct {
	fields, from, where, group, having, window, order, limit, lock span
	end                                                            int
}

func (x *syntax) startsClause(i int) bool {
	text := x.text
	return text.Is(i, "FROM", "WHERE", "HAVING", "LIMIT", "INTO", "UNION", "EXCEPT", "INTERSECT", "LOCK", "PROCEDURE", "FETCH") ||
		text.Is(i, "GROUP", "ORDER") && !text.Is(i-1, "FOR") ||
		text.Is(i, "WINDOW") && text.Is(i+2, "AS") ||
		text.Is(i, "FOR") && text.Is(i+1, "UPDATE", "SHARE") ||
		text.Is(i, "ON") && text.Is(i+1, "DUPLICATE") && text.Is(i+2, "KEY")
}

// cutClauses reads from token at to the end of the block. The flags say which
// closing clauses are the block's own rather than those of a UNION around it.
func (x *syntax) cutClauses(at int, hasOrder, hasLimit bool) clauses {
	var c clauses
	text := x.text
	next := func(keywords int) span {
		s := span{From: at + keywords, To: text.Find(span{From: at + keywords, To: x.end}, x.startsClause)}
		at = s.To
		return s
	}
	c.fields = next(0)
	for _, part := range []struct {
		word     string
		keywords int
		span     *span
		own      bool
	}{
		{"FROM", 1, &c.from, true}, {"WHERE", 1, &c.where, true}, {"GROUP", 2, &c.group, true}, {"HAVING", 1, &c.having, true},
		{"WINDOW", 1, &c.window, true}, {"ORDER", 2, &c.order, hasOrder}, {"LIMIT", 1, &c.limit, hasLimit},
	} {
		*part.span = span{From: at, To: at}
		if part.own && text.Is(at, part.word) {
			*part.span = next(part.keywords)
		}
	}
	c.lock = span{From: at, To: at}
	if text.Is(at, "FOR", "LOCK") {
		c.lock.To = next(1).To
	}
	c.end = at
	return c
}
