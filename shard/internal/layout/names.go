package layout

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
)

// Constraint returns a shard's name for a CHECK or FOREIGN KEY constraint,
// which must differ from every other in the database.
func (l *Layout) Constraint(name string, shard int) string { return fitted(name, l.Suffix(shard)) }

// fitted joins a name and a suffix. A name that is too long is cut, and keeps a checksum of the whole.
func fitted(name, suffix string) string {
	const checksumLength = 8
	if letters, room := []rune(name), MaxNameLength-len(suffix); len(letters) > room {
		name = fmt.Sprintf("%s%08x", string(letters[:room-checksumLength]), crc32.ChecksumIEEE([]byte(name)))
	}
	return name + suffix
}

// Logical returns the name of a shard's table or constraint without the
// shard's suffix. Any other word stays as it is.
func (l *Layout) Logical(word string) string {
	shard, err := strconv.Atoi(word[len(strings.TrimRight(word, "0123456789")):])
	if err != nil || shard < 0 || shard >= l.Shards {
		return word
	}
	name, _ := strings.CutSuffix(word, l.Suffix(shard))
	if name == l.Table || strings.HasPrefix(name, "chk_") || strings.HasPrefix(name, "fk_") {
		return name
	}
	return word
}

// Retired returns the name that a table has once a split has replaced it.
func Retired(table string) string { return fitted(table, "_retired") }
