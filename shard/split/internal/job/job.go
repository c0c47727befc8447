// Package job stores how far a split has come, and which tables splits have left behind.
//
// A job is an unfinished split or unsplit of some tables, its members, each with a row of gormshard_splits. Its checkpoint
// is the last key that was copied of each, with a position in each binlog. A retired table is one that is out of use
// and that cleanup may drop: a row of gormshard_retired.
//
// The invariant is that a checkpoint is never ahead of the work, so a run may always resume from it.
package job

import (
	"time"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// A Phase is what a split was last doing.
type Phase string

// The phases.
const (
	Creating  Phase = "creating"
	Copying   Phase = "copying"
	Comparing Phase = "comparing"
	Postponed Phase = "postponed"
	Cutting   Phase = "cutting over"
	Aborting  Phase = "aborting"
	// HandedOver is the end of a hand-over, whose job stays as its record.
	HandedOver Phase = "handed over"
)

// A Destination is the keyspace of a hand-over. The JSON form is stored.
type Destination struct {
	Keyspace string   `json:"keyspace"`
	Shards   []string `json:"shards"`
	// Token is in the keyspace too while it is being filled, so that no other of the same name is taken for it.
	Token string `json:"token"`
}

// A Job is an unfinished split or unsplit, or a hand-over, which has every table of the database.
type Job struct {
	Members     []*Member
	Destination *Destination // nil unless it is a hand-over
	Offline     bool
	Phase       Phase
	// Positions says, by server, where the changes begin that are not applied yet.
	Positions map[string]binlog.Position
	Saved     time.Time
}

// Tables returns the names of the members.
func (j *Job) Tables() []string {
	return lists.Map(j.Members, func(m *Member) string { return m.Table })
}

// Member returns nil for a table that is not in the job. The job may be nil.
func (j *Job) Member(name string) *Member {
	for i := 0; j != nil && i < len(j.Members); i++ {
		if j.Members[i].Table == name {
			return j.Members[i]
		}
	}
	return nil
}

// Unsplits reports whether the members become plain tables.
func (j *Job) Unsplits() bool { return j.Members[0].Plain }

// A Member is one logical table of a job.
type Member struct {
	Table string
	From  *layout.Layout // nil for a plain table
	// To places the rows among the targets. If Plain is true, it has one shard, which stands for a plain table.
	To     *layout.Layout
	Plain  bool
	Schema string // the fingerprint of the sources
	// Through is the primary key up to which rows are copied, unless Copied says that all are.
	Through table.Row
	Copied  bool
	Rows    int64
	Total   int64 // an estimate

	// In a hand-over, To has the key and the slots, and Vitess places the rows.

	// Pinned is true of a table that the program does not shard. Its To has one shard, and is keyed by the first column of the primary key.
	Pinned         bool
	UniquePerShard bool
	Keyspace       *server.Keyspace // not stored
}

// Configured returns how the program shards a member of a hand-over, or nil if it does not.
func (m *Member) Configured() *catalog.Configured {
	if m.Pinned {
		return nil
	}
	return &catalog.Configured{Wanted: m.To, UniquePerShard: m.UniquePerShard}
}

// Final returns the layout that the table ends with, or nil if that is a plain table. Its Floor may rise yet.
func (m *Member) Final() *layout.Layout {
	switch {
	case m.Plain || m.Pinned:
		return nil
	case m.Keyspace != nil:
		return m.To.OnVitess(nil)
	}
	return m.To
}

// NeedsFloor reports whether the table gets another key or rule, under which its IDs so far do not tell their rows' slots.
func (m *Member) NeedsFloor() bool {
	from, to := m.From, m.To
	return to.ID != "" && (from == nil || from.Key != to.Key || from.Rule != to.Rule || from.PlainIDs != to.PlainIDs)
}

// NewLookups returns the lookups that the split builds. A reshard keeps those that the source has.
func (m *Member) NewLookups() []layout.Unique {
	if m.From != nil && m.From.Shards > 1 {
		return nil
	}
	return m.To.Uniques
}

// Sources returns the physical tables that have the rows now.
func (m *Member) Sources(fleet *server.Fleet) ([]table.Part, error) {
	return table.Parts(fleet, m.Table, m.From)
}

// Targets returns the physical tables that get the rows.
func (m *Member) Targets(fleet *server.Fleet) ([]table.Part, error) {
	if m.Keyspace != nil {
		parts := lists.Map(m.Keyspace.Shards, func(s *server.Server) table.Part { return table.Part{Server: s, Name: m.Table} })
		if m.Pinned {
			parts = parts[:1]
		}
		return parts, nil
	}
	if m.Plain {
		return []table.Part{{Server: fleet.Main, Name: ddl.Returning(m.Table)}}, nil
	}
	return table.Parts(fleet, m.Table, m.To)
}
