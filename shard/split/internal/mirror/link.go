package mirror

import (
	"context"
	"slices"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/family"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// A link is a foreign key whose action changes its child.
type link struct {
	spec  *family.Link
	child *tables // nil outside the job
	// rekeys is true if the action can change the child's primary key. The row's new key is then known only to the source.
	rekeys bool
	// rewritten is true if the action of another link can change the values that this one refers to.
	rewritten bool
	// sweepsAfter has the links further down whose references a change of this one's parent does not tell, by whether that is an update.
	sweepsAfter map[bool][]*link
}

// A reference is values of a link's columns, whose rows in the child may have been changed by its action.
type reference struct {
	link   *link
	values table.Row
}

func newLinks(f *family.Family, member func(*family.Table) *tables) (links []*link) {
	for _, spec := range f.Links {
		if spec.Acts() {
			links = append(links, &link{spec: spec, child: member(spec.Child), rekeys: spec.Rewrites(spec.Child.Schema.Primary), rewritten: f.Rewritten(spec)})
		}
	}
	for _, l := range links {
		l.sweepsAfter = map[bool][]*link{false: l.untold(links, false, nil), true: l.untold(links, true, nil)}
	}
	return links
}

// untold adds to found the links below l that a cascade can reach through rows of which no copy shows the values.
// A table outside the job has no copies. And a row that is rewritten twice may never be copied with the values in between.
func (l *link) untold(all []*link, updated bool, found []*link) []*link {
	for _, below := range all {
		hidden := l.child == nil || updated && l.spec.Rewrites(below.spec.Key.References)
		if below.spec.Parent == l.spec.Child && hidden && !slices.Contains(found, below) {
			found = below.untold(all, updated, append(found, below))
		}
	}
	return found
}

// trigger says what the link needs to know of its parent's changes. If a cascade can reach the parent,
// it needs each value that a row gains too, as the binlog may never show the row losing it.
func (l *link) trigger(f *family.Family) binlog.Trigger {
	parent := l.spec.Parent
	reachable := l.child != nil && slices.ContainsFunc(f.LinksOf(parent), (*family.Link).Acts)
	return binlog.Trigger{
		Columns:  table.NewShape(parent.Schema, parent.Sources[0].Server).Named(l.spec.Key.References),
		OnInsert: reachable, OnUpdate: reachable || l.spec.ActsOnUpdate(), OnDelete: l.spec.ActsOnDelete(),
	}
}

// referencesIn returns the values that the copies of a parent have lost or changed to.
func (l *link) referencesIn(parent *tables, written []difference) (references []reference) {
	at := lists.Map(l.spec.Key.References, parent.full.Index)
	note := func(row table.Row) {
		if values := row.Pick(at); l.child != nil && !slices.Contains(values, nil) {
			references = append(references, reference{l, values})
		}
	}
	for _, d := range written {
		switch {
		case d.have == nil && l.rekeys && l.rewritten:
			note(d.want)
		case d.have == nil:
		case d.want == nil:
			note(d.have)
		case d.have.Pick(at).Differs(d.want.Pick(at)) >= 0:
			note(d.have)
			note(d.want)
		}
	}
	return references
}

// probeRows is how many rows a probe reads at a time.
const probeRows = 2000

// A probe looks for rows in one target of a member, or in one source.
type probe struct {
	member   *tables
	index    int
	inSource bool
	filter   table.Filter
	dirty    bool
	after    table.Row // the last key that it has found
}

// twice returns a probe of live rows as it sees what is committed, and as it sees the rest too. A commit that is
// logged may not be visible yet, and a change that is not committed may hide a row until it is rolled back.
func (p probe) twice() []probe {
	dirty := p
	dirty.dirty = true
	return []probe{p, dirty}
}

func (p probe) page(ctx context.Context) ([]*change, error) {
	t, parts := p.member, p.member.targets
	if p.inSource {
		parts = t.sources
	}
	rows, err := (&table.Reader{Shape: t.located, Dirty: p.dirty}).Page(ctx, parts[p.index], p.filter, p.after, probeRows)
	return lists.Map(rows, func(row table.Row) *change {
		if p.inSource {
			return &change{member: t, source: p.index, key: t.located.Key(row)}
		}
		return &change{member: t, source: t.sourceOfKey(row[t.locatedKey]), key: t.located.Key(row), targets: []int{p.index}}
	}), err
}

// orphansIn returns the probes for the copies in one target whose parent is missing, among those that a filter matches.
func (l *link) orphansIn(target int, among table.Filter) []probe {
	p := probe{member: l.child, index: target, filter: among.Between("(", ") AND "+l.spec.Orphans(target).SQL)}
	if l.spec.Parent.Member == nil {
		return p.twice()
	}
	return []probe{p}
}

// sweep returns the probes for all the copies whose parent is missing.
func (l *link) sweep() (probes []probe) {
	for target := range l.child.targets {
		probes = append(probes, l.orphansIn(target, table.Filter{SQL: "TRUE"})...)
	}
	return probes
}

// probesFor returns the probes for the rows that have some references.
func probesFor(references []reference) (probes []probe) {
	byLink, seen := map[*link][]table.Row{}, map[*link]map[string]bool{}
	for _, r := range references {
		if seen[r.link] == nil {
			seen[r.link] = map[string]bool{}
		}
		if markSeen(seen[r.link], r.values) {
			byLink[r.link] = append(byLink[r.link], r.values)
		}
	}
	for l, tuples := range byLink {
		for batch := range slices.Chunk(tuples, table.BatchSize) {
			probes = append(probes, l.probesFor(batch)...)
		}
	}
	return probes
}

func (l *link) probesFor(tuples []table.Row) (probes []probe) {
	t := l.child
	columns := t.described.Named(l.spec.Key.Columns)
	// A tuple tells its target if it has the shard key as a layout takes it, which is not so in every character set.
	key := slices.Index(columns, t.values.Columns[t.key])
	byTarget := map[int][]table.Row{}
	for _, tuple := range tuples {
		target := anyTarget
		if key >= 0 {
			target = t.targetOf(tuple[key])
		}
		byTarget[target] = append(byTarget[target], tuple)
	}
	for target := range t.targets {
		if sought := slices.Concat(byTarget[target], byTarget[anyTarget]); len(sought) > 0 {
			probes = append(probes, probe{member: t, index: target, filter: table.AnyOf(columns, sought)})
		}
	}
	for source := 0; source < len(t.sources) && l.rekeys; source++ {
		probes = append(probes, probe{member: t, index: source, inSource: true, filter: table.AnyOf(columns, tuples)}.twice()...)
	}
	return probes
}
