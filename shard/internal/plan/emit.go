package plan

import (
	"slices"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// emit writes a part of the caller's text, with each edit in it applied.
func (r *renderer) emit(s span) {
	if s.Empty() {
		return
	}
	text := r.text
	copied := text.Start(s.From)
	for i := s.From; i < s.To && r.errs.err == nil; {
		if r.plan.needsMain != nil && r.plan.needsMain[i] {
			r.out.runOn(layout.MainServer)
		}
		at, isParam := r.plan.edits[i], text.Kind(i) == sqltext.Param
		if at == nil && !isParam {
			i++
			continue
		}
		r.out.write(text.SQL[copied:text.Start(i)])
		next := i + 1
		if isParam {
			r.out.bind(r.args[text.Ordinal(i)].Value)
		} else {
			next = r.apply(at, i)
		}
		copied, i = text.End(next-1), next
	}
	r.out.write(text.SQL[copied:max(copied, text.End(s.To-1))])
}

// apply writes the edit at token i and returns the token after it.
func (r *renderer) apply(at *edit, i int) int {
	switch {
	case at.block != nil:
		return r.block(at.block)
	case at.source != nil:
		r.source(at.source)
		return at.source.span.To
	case at.list != nil && r.list(at.list):
		return at.list.span.To
	case at.unique != nil && r.uniqueList(at.unique):
		return at.unique.span.To
	case at.starOf != nil:
		r.keepStar(at.starOf)
	case at.ordering != nil && r.unions.passed(at.ordering.column):
		r.out.write(rank(at.ordering.column.def, at.ordering.column.qualified()))
		return at.ordering.span.To
	case at.instant != nil && r.mergedInstant(at.instant.column):
		return at.instant.span.To
	case at.database:
		return i + 2
	case at.target && r.written != "":
		if r.plan.Kind == Read {
			r.noteTable(r.plan.Target, 0)
		}
		r.out.write(r.written)
	default:
		r.out.write(r.text.Token(i))
	}
	return i + 1
}

// source writes an entry of FROM: one shard, a union of several, a plain table or an import.
func (r *renderer) source(s *source) {
	if r.shards.imported(s) {
		writeImport(r, s)
		return
	} else if !s.sharded() {
		r.out.runOn(layout.MainServer)
		r.out.write(r.text.Slice(s.span))
		return
	}
	shards := r.shards.of(s)
	if len(shards) > 1 {
		r.union(s, shards)
		return
	}
	r.shards.checkSingleShard(s, shards[0])
	r.noteTable(s.table, shards[0])
	r.nameFrom = r.out.sql.Len()
	r.out.write(qualifier(s.prefix, s.table, shards[0]), s.table.Physical(shards[0]))
	r.nameTo = r.out.sql.Len()
	if !s.unaliased || r.written == "" {
		r.out.write(" AS ", sqltext.Quote(s.alias))
	}
	if !s.hints.Empty() {
		r.out.write(" ", r.text.Slice(s.hints))
	}
}

// qualifier returns the database to name a shard with. On another server it is that connection's own.
func qualifier(prefix string, t *schema.Table, shard int) string {
	if t.Layout.Server(shard) != layout.MainServer {
		return ""
	}
	return prefix
}

// noteTable records that the statement names a shard.
func (r *renderer) noteTable(t *schema.Table, shard int) {
	r.out.runOn(t.Layout.Server(shard))
	if !r.shards.describing {
		r.route.touched.Add(shard)
	}
	if r.explaining {
		r.route.Tables = including(r.route.Tables, t.Layout.Name(shard))
	}
}

// noteScan records that the statement reads every row of a source.
func (r *renderer) noteScan(s *source) {
	if r.explaining && s.sharded() {
		r.route.Scans = including(r.route.Scans, s.table.Name)
	}
}

// list writes the part of an IN list that concerns the shard at hand, and reports whether it could.
func (r *renderer) list(list *valueList) bool {
	shards := r.shards.of(list.source)
	if len(shards) > 1 {
		return false
	}
	if _, known := r.lists[list]; !known {
		mark(&r.lists, list, r.matcher(list.source).cut(list))
	}
	cut := r.lists[list]
	if cut == nil {
		return false
	}
	kept := slices.Concat(cut[shards[0]], cut[anyShard])
	if len(kept) == 0 {
		kept = []int{0} // a list cannot be empty, and this item matches nothing here
	}
	r.out.write("(")
	for i := range r.out.list(",", len(kept)) {
		r.emit(list.items[kept[i]])
	}
	r.out.write(")")
	return true
}

// mergedInstant writes the column of a union that holds c's instant, and reports whether there is one.
func (r *renderer) mergedInstant(c *column) bool {
	i := slices.Index(c.source.exposedInstants(), c)
	if i < 0 || !r.shards.several(c.source) {
		return false
	}
	r.out.write(sqltext.Quote(c.source.alias), ".", instantName(c.source, i))
	return true
}

// verb writes the verb of a write with its hints. They follow its first word, so with a modifier they are inside the span.
func (r *renderer) verb(s span) {
	r.emit(s)
	if s.To == s.From+1 {
		r.out.write(hintAfter(r.text, s.From))
	}
}

// frame writes body between the comments that surround the statement.
func (r *renderer) frame(body func()) {
	text := r.text
	r.out.write(text.SQL[:text.Start(0)])
	body()
	r.out.write(text.SQL[text.End(text.Len()-1):])
}
