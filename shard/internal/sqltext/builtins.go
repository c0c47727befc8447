package sqltext

import (
	_ "embed"
	"strings"
	"sync"
)

// builtInText lists the functions of MySQL and MariaDB that change no row, and the keywords that
// a query may put before a parenthesis. One that it lacks only makes a query count as a write.
//
//go:embed builtins.txt
var builtInText string

var builtIns = sync.OnceValue(func() map[string]bool {
	set := map[string]bool{}
	for name := range strings.FieldsSeq(builtInText) {
		set[name] = true
	}
	return set
})

func isBuiltIn(name string) bool { return builtIns()[strings.ToUpper(name)] }
