// Package password finds the password in a connection string that was typed where
// something else belongs, and so may be quoted back or stored.
package password

import (
	"regexp"
	"strconv"
	"strings"
)

// Each form captures a label and the secret after it. Formats end a parameter in different
// ways, and any of those characters can be in a password, so all that follows counts as secret.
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

// hide replaces as much of the secret as follows each label, since a list flag or a server may have cut it.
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
