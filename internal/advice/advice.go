// Package advice spells the shardctl commands that error messages recommend. A command must run
// as it is printed, so a table's name is quoted for the shell and kept from being read as a flag.
package advice

import (
	"slices"
	"strings"
	"unicode"

	"github.com/gormshard/gormshard/internal/lists"
)

// Command returns the command for a table, in backticks.
func Command(verb, table string, flags ...string) string {
	return Tables(verb, []string{table}, flags...)
}

// Tables is like Command for several tables.
func Tables(verb string, tables []string, flags ...string) string {
	names := lists.Map(tables, shellWord)
	words := slices.Concat([]string{"shardctl", verb}, names, flags)
	if slices.ContainsFunc(tables, func(table string) bool { return strings.HasPrefix(table, "-") }) {
		words = slices.Concat([]string{"shardctl", verb}, flags, []string{"--"}, names)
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
