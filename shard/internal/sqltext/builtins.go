package sqltext

import (
	_ "embed"
	"strings"
	"sync"
)

// builtInText lists the functions that change no row, and the keywords that a query may put before a parenthesis.
// One that it lacks only makes a query count as a write. A name that one product has built in is free for a stored
// function in the other, so each has a section. So have the names that are built in only if the parenthesis adjoins them.
//
//go:embed builtins.txt
var builtInText string

type builtIn struct{ mysql, mariaDB, adjoining bool }

var builtIns = sync.OnceValue(func() map[string]builtIn {
	all := map[string]builtIn{}
	var section string
	for word := range strings.FieldsSeq(builtInText) {
		if word[0] == '[' {
			section = word
			continue
		}
		known := all[word]
		known.mysql = known.mysql || section == "[both]" || section == "[mysql]"
		known.mariaDB = known.mariaDB || section == "[both]" || section == "[mariadb]"
		known.adjoining = known.adjoining || section == "[adjoining]"
		all[word] = known
	}
	return all
})

// MayBeStored reports whether the name at token i, if it is that of a function, may be a stored one.
func (t *Text) MayBeStored(i int) bool {
	if !t.IsName(i) || t.symbol(i+1) != '(' {
		return false
	}
	if t.Kind(i) == Quoted || t.symbol(i-1) == '.' { // then even a keyword is a name
		return true
	}
	known := builtIns()[strings.ToUpper(t.Token(i))]
	if known.adjoining && t.End(i) < t.Start(i+1) {
		return true
	}
	if t.Mode.MariaDB {
		return !known.mariaDB
	}
	return !known.mysql
}

// ClockFunctions give the time at which the statement began.
var ClockFunctions = []string{"now", "current_timestamp", "localtime", "localtimestamp", "utc_timestamp", "unix_timestamp",
	"curtime", "current_time", "utc_time", "curdate", "current_date", "utc_date"}

var clockWords = NewWatchlist(ClockFunctions...)

// MayReadClock reports whether a text has the name of one of the ClockFunctions anywhere.
func MayReadClock(sql string) bool { return clockWords.Mentioned(sql) }
