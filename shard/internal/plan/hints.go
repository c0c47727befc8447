package plan

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

var timeLimitHint = regexp.MustCompile(`(?i)\bMAX_EXECUTION_TIME\s*\(\s*(\d+)\s*\)`)

// hintOf returns the comment of optimizer hints after a block's SELECT, with the spaces around it.
func (p *Plan) hintOf(b *block) string {
	if b.options.Empty() {
		return ""
	}
	gap := p.gapBefore(b.options.From + 1)
	if !strings.HasPrefix(strings.TrimSpace(gap), "/*+") {
		return ""
	}
	return gap
}

// readHints notes the hints of the outermost SELECT, of which some govern the whole statement.
func (a *analyzer) readHints(b *block) {
	a.hint, a.hinted = a.hintOf(b), true
	hints, _, _ := strings.Cut(a.hint, "*/")
	found := timeLimitHint.FindStringSubmatch(hints)
	if found == nil || a.env.MariaDB {
		return
	}
	// The server ignores a limit that does not fit 32 bits.
	if milliseconds, err := strconv.ParseUint(found[1], 10, 32); err == nil {
		a.TimeLimit = time.Duration(milliseconds) * time.Millisecond
	}
}
