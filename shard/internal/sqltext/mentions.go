package sqltext

import "strings"

// Watchlist tells, without scanning, that a text cannot name any of some tables.
type Watchlist struct {
	byLength map[int][]string // the longest word of each name
	lengths  uint64           // which lengths, mod 64, byLength has
	always   bool
}

// NewWatchlist returns a Watchlist for names, in any letter case.
func NewWatchlist(names ...string) *Watchlist {
	w := &Watchlist{byLength: map[int][]string{}}
	for _, name := range names {
		var longest string
		for _, word := range strings.FieldsFunc(name, func(r rune) bool { return r < 0x80 && !IsWordByte(byte(r)) }) {
			if len(word) > len(longest) {
				longest = word
			}
		}
		w.always = w.always || longest == ""
		w.byLength[len(longest)] = append(w.byLength[len(longest)], longest)
		w.lengths |= 1 << (len(longest) % 64)
	}
	return w
}

// Mentioned reports whether sql has one of the names anywhere, even in a string.
func (w *Watchlist) Mentioned(sql string) bool {
	start := 0
	for at := 0; at <= len(sql); at++ {
		if at < len(sql) && IsWordByte(sql[at]) {
			continue
		}
		if word := sql[start:at]; w.lengths&(1<<(len(word)%64)) != 0 {
			for _, watched := range w.byLength[len(word)] {
				if strings.EqualFold(word, watched) {
					return true
				}
			}
		}
		start = at + 1
		// The version of a /*!50000 comment needs no space after it.
		for at < len(sql) && sql[at] == '!' && start < len(sql) && isDigit(sql[start]) {
			start++
		}
	}
	return w.always
}
