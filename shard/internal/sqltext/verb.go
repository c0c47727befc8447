package sqltext

// VerbAsWritten is like Verb, and leaves the letter case alone, so it allocates nothing.
func VerbAsWritten(sql string) string {
	for lex := newLexer(sql, Mode{}); ; {
		switch next := lex.next(); {
		case next.kind == Word:
			return sql[next.start:next.end]
		case next.kind != Symbol:
			return ""
		}
	}
}
