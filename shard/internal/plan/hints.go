package plan

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

var (
	timeLimitHint = regexp.MustCompile(`(?i)\bMAX_EXECUTION_TIME\s*\(\s*(\d+)\s*\)`)
	setVarHint    = regexp.MustCompile(`(?i)\bSET_VAR\s*\(\W*(\w+)[^)]*\)`)
	// tuningVariable matches the variables that decide how a statement is run, and not what it gives.
	tuningVariable = regexp.MustCompile(`_size$|_timeout$|_engine$|^optimizer_|^(max_execution_time|big_tables|sql_big_selects|` +
		`sql_buffer_result|eq_range_index_dive_limit|max_seeks_for_key|max_length_for_sort_data|max_error_count)$`)
)

// setVars is what MySQL's SET_VAR hints do to a statement's result. Wherever one stands, it governs the whole
// statement. So each query that is made for the statement needs it too.
type setVars struct {
	// hint is a comment that sets the same in another query. It is empty if there is nothing to set.
	hint string
	// unpassed names a variable that cannot be passed on. Either it would mean something else in
	// another query, or its hint is in a subquery, which some of the steps would lack.
	unpassed string
}

func (v setVars) any() bool { return v != setVars{} }

// hintAfter returns the comment of optimizer hints after a keyword, with the spaces around it.
func hintAfter(text *sqltext.Text, keyword int) string {
	gap := text.Gap(keyword + 1)
	if !strings.HasPrefix(strings.TrimSpace(gap), "/*+") {
		return ""
	}
	return gap
}

// timeLimit returns what a comment of hints allows with MAX_EXECUTION_TIME, or 0.
func timeLimit(comment string, mode sqltext.Mode) time.Duration {
	hints, _, _ := strings.Cut(comment, "*/")
	if found := timeLimitHint.FindStringSubmatch(hints); found != nil && !mode.MariaDB {
		// The server ignores a limit that does not fit 32 bits.
		if milliseconds, err := strconv.ParseUint(found[1], 10, 32); err == nil {
			return time.Duration(milliseconds) * time.Millisecond
		}
	}
	return 0
}

func readSetVars(text *sqltext.Text) (vars setVars) {
	if text.Mode.MariaDB || !strings.Contains(text.SQL, "/*+") {
		return vars
	}
	own := text.FindWord(text.All(), "SELECT", "INSERT", "REPLACE", "UPDATE", "DELETE")
	var passed []string
	for i := range text.Len() - 1 {
		if !text.Is(i, "SELECT", "INSERT", "REPLACE", "UPDATE", "DELETE") {
			continue
		}
		hints, _, _ := strings.Cut(hintAfter(text, i), "*/")
		for _, found := range setVarHint.FindAllStringSubmatch(hints, -1) {
			switch name := strings.ToLower(found[1]); {
			case tuningVariable.MatchString(name):
			case i != own || name == "sql_select_limit" || name == "sql_safe_updates":
				vars.unpassed = name
			default:
				passed = append(passed, found[0])
			}
		}
	}
	if passed != nil {
		vars.hint = " /*+ " + strings.Join(passed, " ") + " */ "
	}
	return vars
}
