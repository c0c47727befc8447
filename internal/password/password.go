// Package password finds the password in a connection string that was typed where something else belongs,
// such as a table's name. Callers use it so that such a password is neither stored nor quoted in a message.
package password

import (
	"regexp"
	"strconv"
	"strings"
)

// Each form captures a label, such as "password=", and the secret after it. Formats end a parameter with
// different characters, any of which can be in a password, so all that follows the label counts as secret.
var forms = []*regexp.Regexp{
	regexp.MustCompile(`(?is)((?:pass(?:word|wd)?|pwd)\d* *= *)(.+)`), // a URL's query, JDBC, key=value;
	regexp.MustCompile(`(?s)^(?:.*?://)?[^:]*?(\w*:)(.+)@`),           // user:password@
}

// In reports whether text seems to hold a password.
func In(text string) bool { return forms[0].MatchString(text) || forms[1].MatchString(text) }

// Hide returns a message without the passwords that are in the inputs.
func Hide(message string, inputs []string) string {
	for _, form := range forms {
		for _, input := range inputs {
			if found := form.FindStringSubmatch(input); found != nil {
				message = hide(message, found[1], found[2])
			}
		}
	}
	return message
}

// hide replaces the secret after each label. It matches a prefix too, since a flag that
// takes a list, or a server's message, may have cut the secret short.
func hide(message, label, secret string) string {
	quoted := strconv.Quote(secret)
	spellings := []string{secret, quoted[1 : len(quoted)-1], strings.ReplaceAll(secret, "'", `'\''`)}
	var hidden strings.Builder
	for {
		before, after, found := strings.Cut(message, label)
		if !found {
			return hidden.String() + message
		}
		shown := 0
		for _, spelling := range spellings {
			shown = max(shown, commonPrefix(after, spelling))
		}
		hidden.WriteString(before + label)
		if shown > 0 {
			hidden.WriteString("***")
		}
		message = after[shown:]
	}
}

func commonPrefix(a, b string) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}
