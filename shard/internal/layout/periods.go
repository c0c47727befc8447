package layout

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Under a rule of time, a slot is a period: a day, a month or a year, counted from the year 0. So it does not change
// when shards are added or dropped. Each shard holds a run of periods, and nearly always just one. The first holds all
// before the second, and the last all from its own start, so every time has a place.
//
// The first shard never changes its name, since it only gains periods, and only from shards that are dropped. The last
// is renamed whenever it loses some. Either way a process with an older list meets a missing table before it can go wrong.

// The rules of time.
const (
	Daily   Rule = "daily"
	Monthly Rule = "monthly"
	Yearly  Rule = "yearly"
)

// ByTime reports whether the rule is one of those.
func (r Rule) ByTime() bool { return r == Daily || r == Monthly || r == Yearly }

// MaxTimeShards bounds the shards of a table under a rule of time.
const MaxTimeShards = 4096

// PeriodsAhead is how many periods after the present one have shards of their own.
const PeriodsAhead = 2

// Periods is the part of a layout that a rule of time adds. The JSON form is stored in the catalog.
type Periods struct {
	Unit Unit `json:"unit"`
	// Starts has the first period of each shard, in ascending order. That of the first shard is 0.
	Starts []int `json:"starts"`
	// Moves counts the times that rows have left the last shard for new ones.
	Moves int `json:"moves,omitempty"`
	// Next has the Starts that the table is being given, while its state is "moving".
	Next []int `json:"next,omitempty"`
	// Undone is where the last shard was to start after a change that was given up. The tables
	// that it made, up to that one, may hold copies of rows. It is 0 once they are dropped.
	Undone int `json:"undone,omitempty"`
}

// ByTime reports whether rows are placed by a time.
func (l *Layout) ByTime() bool { return l.Periods != nil }

// ChangesPeriods reports whether l, which may be nil, is being given other shards.
func (l *Layout) ChangesPeriods() bool { return l != nil && l.ByTime() && l.Periods.Next != nil }

func (l *Layout) validatePeriods() error {
	p := l.Periods
	ascends := func(starts []int) bool {
		return len(starts) > 0 && starts[0] == 0 && slices.IsSorted(starts) && len(slices.Compact(slices.Clone(starts))) == len(starts)
	}
	switch {
	case p == nil || !l.Rule.ByTime():
		return errors.New("it has only one of a rule of time and its periods")
	case !slices.Contains([]Unit{Wall, Instant, Seconds, Milliseconds, Nanoseconds}, p.Unit):
		return fmt.Errorf("unknown unit %q", p.Unit)
	case l.TextKey || l.KeyedByID() || l.Slots != MaxSlots:
		return errors.New("its key or its slots do not suit a rule of time")
	case len(p.Starts) != l.Shards || l.Shards > MaxTimeShards || !ascends(p.Starts) || p.Next != nil && !ascends(p.Next):
		return errors.New("its periods are out of order, or too many")
	}
	return nil
}

// WithStarts returns l with other shards, which begin at those periods.
func (l *Layout) WithStarts(starts []int) *Layout {
	next := *l
	next.Shards, next.Periods = len(starts), &Periods{Unit: l.Periods.Unit, Starts: starts, Moves: l.Periods.Moves, Undone: l.Periods.Undone}
	return &next
}

// WithUnit returns l for a key that is stored in another way.
func (l *Layout) WithUnit(unit Unit) *Layout {
	next := l.WithStarts(l.Periods.Starts)
	next.Periods.Unit = unit
	return next
}

// Covering returns l with a shard for each period from first to those that are due at a time.
func (l *Layout) Covering(first int, now time.Time) *Layout {
	due := l.Due(now)
	starts := []int{0}
	for period := max(min(first, due-1), due-MaxTimeShards/2, 1); period <= due; period++ {
		starts = append(starts, period)
	}
	return l.WithStarts(starts)
}

// StartingAt returns l as it is for a table that is created at a time. It goes by the zone in which the date is earliest.
func (l *Layout) StartingAt(now time.Time) *Layout {
	return l.Covering(l.PeriodOf(now.UTC().Add(-widestOffset)), now)
}

// Due returns the period at which the last shard should start, at a time.
func (l *Layout) Due(now time.Time) int { return l.PeriodOf(now.UTC()) + PeriodsAhead + 1 }

// Start returns the first period of a shard.
func (l *Layout) Start(shard int) int { return l.Periods.Starts[shard] }

// LastStart returns that of the last shard.
func (l *Layout) LastStart() int { return l.Start(l.Shards - 1) }

func (p *Periods) shard(period int) int {
	at, found := slices.BinarySearch(p.Starts, period)
	if found {
		return at
	}
	return max(at-1, 0)
}

// addCarrying adds the shards that can have a row whose ID carries a slot: those with a period that leaves this remainder.
func (p *Periods) addCarrying(shards *Set, slot int) {
	last := len(p.Starts) - 1
	shards.Add(0)
	shards.Add(last)
	first := p.Starts[min(1, last)]
	for period := first + (slot-first%MaxSlots+MaxSlots)%MaxSlots; period < p.Starts[last]; period += MaxSlots {
		shards.Add(p.shard(period))
	}
}

// LatestCarrying returns the latest shard that can have a row with an ID and is no open end.
func (l *Layout) LatestCarrying(id Int) (shard int, ok bool) {
	slot, named := l.IDSlot(id)
	newest := l.LastStart() - 1
	shard = l.Shard(newest - (newest-slot+MaxSlots)%MaxSlots)
	return shard, named && shard > 0
}

// Spanning returns the shards that hold the periods from first to last.
func (l *Layout) Spanning(first, last int) Set {
	if first > last {
		return Set{}
	}
	return run(l.Shard(first), l.Shard(last))
}

// A period's name is its first day, in as many digits as the rule needs.
var periodFormats = map[Rule]string{Daily: "20060102", Monthly: "200601", Yearly: "2006"}

func (l *Layout) periodName(period int) string {
	if period == 0 {
		return strings.Repeat("0", len(periodFormats[l.Rule]))
	}
	return l.FirstDay(period).Format(periodFormats[l.Rule])
}

// PeriodNamed is the inverse of the digits in a shard's name, such as 202612.
func (l *Layout) PeriodNamed(digits string) (int, bool) {
	day, err := time.Parse(periodFormats[l.Rule], digits)
	return l.PeriodOf(day), err == nil
}

// extent ends the name of a shard that holds more than one period. It is no part of the
// Suffix, so that the last shard can keep the names of its constraints when it is renamed.
func (l *Layout) extent(shard int) string {
	switch {
	case !l.ByTime() || l.Naming != "" || shard == 0:
		return ""
	case shard == l.Shards-1:
		return "_on"
	case l.Start(shard+1) > l.Start(shard)+1:
		return "_to_" + l.periodName(l.Start(shard+1)-1)
	}
	return ""
}

// LongestName returns a name as long as any that a shard of l can come to have.
func (l *Layout) LongestName() string {
	if l.ByTime() {
		return l.Name(0) + "_to_" + l.periodName(0)
	}
	return l.Name(0)
}

var periodSuffix = regexp.MustCompile(`(?:_g(\d+))?_(\d{4,8})(?:_on|_to_\d{4,8})?$`)

// withoutPeriod takes the part that any shard of l would add off a name.
func (l *Layout) withoutPeriod(word string) string {
	found := periodSuffix.FindStringSubmatch(word)
	if found == nil || len(found[2]) != len(periodFormats[l.Rule]) {
		return word
	}
	if generation, _ := strconv.Atoi(found[1]); max(generation, 1) != l.Generation {
		return word
	}
	return strings.TrimSuffix(word, found[0])
}

// Format1 returns a layout that the first release can decode, to stand in the catalog for one that it cannot.
// It keeps the names of the shards, if that release has such names.
func (l *Layout) Format1() *Layout {
	old := *l
	if l.ByTime() {
		old.Periods, old.Shards, old.Rule = nil, 1, CRC32
	} else if l.IgnoresCase() {
		old.Rule = CRC32
	}
	return &old
}

// ByID returns the layout that takes the place of one by time on Vitess, whose shards are fixed. The IDs are
// hashed, since those that were made under a rule of time have the same low bits for a whole period.
func (l *Layout) ByID() *Layout {
	byID := *l
	byID.Key, byID.Rule, byID.Periods, byID.Shards, byID.PlainIDs = l.ID, CRC32, nil, 1, false
	return &byID
}
