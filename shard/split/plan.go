package split

import (
	"fmt"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/split/internal/check"
)

// A Plan says what Split or Adopt does.
type Plan struct {
	Table string  `json:"table"`
	From  *Layout `json:"from"` // nil for a plain table
	To    *Layout `json:"to"`
	// Shards has about how many rows each target gets.
	Shards []Shard `json:"shards,omitempty"`
	Checks []Check `json:"checks,omitempty"`
	// Resumed is true if an earlier run has begun the work, and Unneeded if the table is as asked already.
	Resumed  bool `json:"resumed"`
	Unneeded bool `json:"unneeded"`
}

// A Layout says how a table is sharded.
type Layout struct {
	Shards     int      `json:"shards"`
	On         []string `json:"on"`
	Key        string   `json:"key"`
	Hash       bool     `json:"hash"`
	ID         string   `json:"id"` // the column that gets IDs, if any
	PlainIDs   bool     `json:"plain_ids"`
	Slots      int      `json:"slots"` // the most shards that it can have
	Generation int      `json:"generation"`
	Uniques    []string `json:"uniques,omitempty"` // the indexes that have a lookup
}

// A Shard is one physical table.
type Shard struct {
	Server string `json:"server"`
	Table  string `json:"table"`
	Rows   int64  `json:"rows"`
	Exact  bool   `json:"exact"` // Rows is a count, not an estimate
	Bytes  int64  `json:"bytes,omitempty"`
	// Problem says how its schema differs from the others', or why it cannot be read.
	Problem string `json:"problem,omitempty"`
}

// A Check has passed if it has no Failures. Each message says what to do.
type Check struct {
	Name     string   `json:"name"`
	Failures []string `json:"failures,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

func shown(l *layout.Layout) *Layout {
	if l == nil {
		return nil
	}
	s := &Layout{
		Shards: l.Shards, On: l.On, Key: l.Key, Hash: l.Rule == layout.CRC32, ID: l.ID,
		PlainIDs: l.PlainIDs, Slots: l.Slots, Generation: l.Generation,
	}
	for _, u := range l.Uniques {
		s.Uniques = append(s.Uniques, u.Index)
	}
	return s
}

func (p *Plan) add(findings ...check.Finding) {
	for _, finding := range findings {
		p.Checks = append(p.Checks, Check(finding))
	}
}

func (p *Plan) failure() error {
	var failures []string
	for _, c := range p.Checks {
		if len(c.Failures) > 0 {
			failures = append(failures, c.Name+": "+c.Failures[0])
		}
	}
	if failures == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrCheckFailed, strings.Join(failures, "; "))
}
