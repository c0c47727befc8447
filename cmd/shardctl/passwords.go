package main

import (
	"io"
	"os"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/password"
)

// masked writes text without the passwords that shardctl was given.
type masked struct{ to io.Writer }

func (m masked) Write(text []byte) (int, error) {
	_, err := io.WriteString(m.to, withoutPasswords(string(text)))
	return len(text), err
}

// withoutPasswords covers a DSN that was typed where something else belongs, or that a server quotes back in part.
func withoutPasswords(message string) string {
	return password.Hide(message, slices.Concat(os.Args[1:], []string{os.Getenv("SHARDCTL_DSN")}, strings.Fields(os.Getenv("SHARDCTL_SERVERS"))))
}
