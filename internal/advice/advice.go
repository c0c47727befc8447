// Package advice spells the shardctl commands that error messages recommend. A command must run
// as it is printed, so a table's name is quoted for the shell and kept from being read as a flag.
package advice

import (
	"strings"
	"unicode"
)

// Command returns the command for a table, in backticks.
func Command(verb, table string, flags ...string) string {
	words := append([]string{"shardctl", verb, shellWord(table)}, flags...)
	if strings.HasPrefix(table, "-") {
		words = append(append([]string{"shardctl", verb}, flags...), "--", shellWord(table))
	}
	return "`" + strings.Join(words, " ") + "`"
}

func shellWord(word string) string {
	special := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-' }
	if !strings.ContainsFunc(word, special) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
