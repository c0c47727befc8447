package layout

import (
	"strconv"
	"strings"
)

// Logical returns the name of a shard's table or constraint without the
// shard's suffix. Any other word stays as it is.
func (l *Layout) Logical(word string) string {
	shard, err := strconv.Atoi(word[strings.LastIndexByte(word, '_')+1:])
	if err != nil || shard < 0 || shard >= l.Shards {
		return word
	}
	name, _ := strings.CutSuffix(word, l.Suffix(shard))
	if name == l.Table || strings.HasPrefix(name, "chk_") || strings.HasPrefix(name, "fk_") {
		return name
	}
	return word
}
