package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

// masked writes text without the passwords that are on the command line.
type masked struct{ to io.Writer }

func (m masked) Write(text []byte) (int, error) {
	_, err := io.WriteString(m.to, withoutPasswords(string(text), os.Args[1:]))
	return len(text), err
}

var password = regexp.MustCompile(`^(?:.*?://)?[^:]*(:.+@)`)

// withoutPasswords covers a DSN that was typed where something else belongs, and so is quoted back.
func withoutPasswords(message string, args []string) string {
	for _, arg := range args {
		if found := password.FindStringSubmatch(arg); found != nil {
			quoted := strings.Trim(fmt.Sprintf("%q", found[1]), `"`)
			message = strings.NewReplacer(found[1], ":***@", quoted, ":***@").Replace(message)
			if first, _, listed := strings.Cut(quoted, ","); listed && first != ":" { // a list flag has cut it
				message = strings.ReplaceAll(message, first, ":***")
			}
		}
	}
	return message
}
