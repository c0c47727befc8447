package redisid

import (
	"fmt"
	"strings"
)

// A block is a counter's ascending IDs, stored as runs: "first:step:count,...".
// Redis only counts positions in it, so it does no arithmetic on IDs.
type block []run

type run struct{ first, step, count int64 }

func newBlock(ids []int64) block {
	var b block
	for i, id := range ids {
		if i > 0 {
			last, step := &b[len(b)-1], id-ids[i-1]
			if last.count == 1 || step == last.step {
				last.step, last.count = step, last.count+1
				continue
			}
		}
		b = append(b, run{first: id, step: 1, count: 1})
	}
	return b
}

func parseBlock(text string) (block, error) {
	if text == "" {
		return nil, nil
	}
	var b block
	for part := range strings.SplitSeq(text, ",") {
		numbers, err := parseNumbers(strings.Split(part, ":"))
		if err != nil || len(numbers) != 3 || min(numbers[0], numbers[1], numbers[2]) < 1 {
			return nil, damaged(text)
		}
		b = append(b, run{numbers[0], numbers[1], numbers[2]})
	}
	return b, nil
}

func (b block) String() string {
	parts := make([]string, len(b))
	for i, r := range b {
		parts[i] = fmt.Sprintf("%d:%d:%d", r.first, r.step, r.count)
	}
	return strings.Join(parts, ",")
}

// slice returns the IDs at the positions from..to-1.
func (b block) slice(from, to int64) []int64 {
	var ids []int64
	for _, r := range b {
		for i := max(from, 0); i < min(to, r.count); i++ {
			ids = append(ids, r.first+i*r.step)
		}
		from, to = from-r.count, to-r.count
	}
	return ids
}

// countThrough returns how many of the IDs are at most id.
func (b block) countThrough(id int64) (count int64) {
	for _, r := range b {
		if id >= r.first {
			count += min((id-r.first)/r.step+1, r.count)
		}
	}
	return count
}
