package repo

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/tablekey"
	"github.com/gormshard/gormshard/internal/vschema"
)

// On Vitess a page may take several queries, for two reasons.
//
// vtgate rewrites a > 1 OR a = 1 AND b > 2 into a form that MySQL no longer reads as ranges of the index.
// So each of those ranges is read by itself.
//
// vtgate also merges the shards' rows by the values that they send, which for some types is not MySQL's order,
// and the next page would then skip or repeat rows. An expression gives the right order, but no index gives that.
// So a query in vtgate's order finds about where the page ends, and only the rows before there are sorted by the expression.

// A server remembers whether it is vtgate.
type server struct{ vitess atomic.Pointer[bool] }

func (s *server) isVitess(db *gorm.DB) (bool, error) {
	if s.vitess.Load() == nil {
		var version string
		if err := db.Raw(vschema.VersionQuery).Scan(&version).Error; err != nil {
			return false, err
		}
		s.vitess.Store(new(vschema.IsVitess(version)))
	}
	return *s.vitess.Load(), nil
}

// mostLookedUp is a tablet's default limit on the rows of a result. vtgate does not stream those of a lookup.
const mostLookedUp = 10_000

// idLists is valueLists, in parts if Vitess would have to look up too many IDs at once.
func (r *Repo[T, ID]) idLists(ctx context.Context, ids []ID) (lists []clause.Expr, _ error) {
	if len(ids) <= mostLookedUp {
		return valueLists(ids), nil
	}
	key, sharded := tablekey.KeyColumn(r.session(ctx), r.model.Table)
	if !sharded || strings.EqualFold(key, r.idField.DBName) {
		return valueLists(ids), nil
	}
	if vitess, err := r.server.isVitess(r.session(ctx)); err != nil || !vitess {
		return valueLists(ids), err
	}
	for part := range slices.Chunk(ids, mostLookedUp) {
		lists = append(lists, valueLists(part)...)
	}
	return lists, nil
}

// A span is a range of the index: the entries that meet all its conditions.
type span struct {
	// tied has a condition for each leading key that is held to one value, and bounds are on the key after those.
	tied, bounds []clause.Expr
	// held is how many of those keys the ORDER BY leaves out.
	held int
}

func (s span) and(bound clause.Expr) span {
	s.bounds = append(slices.Clone(s.bounds), bound)
	return s
}

// tie holds one more key by a condition, which takes the place of the bounds.
func (s span) tie(same clause.Expr, constant bool) span {
	if constant && s.held == len(s.tied) {
		s.held++
	}
	return span{tied: append(slices.Clone(s.tied), same), held: s.held}
}

func (s span) condition() clause.Expression {
	if all := slices.Concat(s.tied, s.bounds); len(all) > 0 {
		return join(all, " AND ")
	}
	return nil
}

// around returns the spans of the entries that tie with at in one more key, and of those that come later in that key, in order.
func (s span) around(o order, at position) (tying span, later []span) {
	key, value := o[len(s.tied)], at[len(s.tied)]
	same, after := key.compare(value)
	if key.term.desc && key.typ.nullable && value != nil { // the last is that of the NULLs, which all tie
		after, later = after[:len(after)-1], []span{s.tie(after[len(after)-1], true)}
	}
	for _, bound := range after {
		later = slices.Insert(later, 0, span{s.tied, []clause.Expr{bound}, s.held})
	}
	// MySQL takes a tie on a TIMESTAMP for a range. It reads that in order only if the ORDER BY names the column, but
	// would then read it forwards when it is asked for backwards. So a descending tie is left for it to sort.
	return s.tie(same, value == nil || key.term.desc || key.typ.carried.Kind != exact.Timestamp), later
}

func (r reader[ID]) nextOnVitess(from position, n int) ([]entry[ID], error) {
	if from == nil {
		return r.inSpans([]span{{}}, n)
	}
	var tying span
	var all []span
	for range from {
		var later []span
		tying, later = tying.around(r.walk.scan.order, from)
		all = append(later, all...)
	}
	return r.inSpans(all, n)
}

// inSpans returns the first n entries of some spans, which are in order.
func (r reader[ID]) inSpans(spans []span, n int) (entries []entry[ID], _ error) {
	o := r.walk.scan.order
	for len(spans) > 0 && len(entries) < n {
		s, wanted := spans[0], n-len(entries)
		spans = spans[1:]
		free := o[len(s.tied):]
		found, err := r.inRange(s.condition(), min(s.held, len(o)-1), wanted)
		switch {
		case err != nil || len(found) == 0 || !slices.ContainsFunc(free, sortKey.misleadsVitess):
		case len(found) < wanted: // they are all that the span has
			found, err = r.read(s.condition(), free.exactOrderBy(), wanted)
		default:
			end := found[len(found)-1].at
			tying, later := s.around(o, end)
			// The span's own bounds are from the same key, so the later ones imply them. Only the NULLs are apart.
			later = slices.DeleteFunc(later, func(l span) bool { return len(l.bounds) == 0 && len(s.bounds) > 0 })
			spans = slices.Concat([]span{tying}, later, spans)
			found, err = r.before(s, end, wanted)
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, found...)
	}
	return entries, nil
}

// before returns the first n entries of a span that come before end in its first free key.
func (r reader[ID]) before(s span, end position, n int) ([]entry[ID], error) {
	free := r.walk.scan.order[len(s.tied):]
	backwards := free[0]
	backwards.term.desc = !backwards.term.desc
	_, earlier := backwards.compare(end[len(s.tied)])
	if len(earlier) == 0 {
		return nil, nil
	}
	return r.read(s.and(clause.Expr{SQL: "(?)", Vars: []any{join(earlier, " OR ")}}).condition(), free.exactOrderBy(), n)
}

func (k sortKey) misleadsVitess() bool { return len(k.typ.sortedAs) > 0 }

// exactOrderBy is orderBy in terms that vtgate compares as MySQL does.
func (o order) exactOrderBy() (terms []clause.Expr) {
	for i, plain := range o.orderBy() {
		if !o[i].misleadsVitess() {
			terms = append(terms, plain)
		}
		for _, expression := range o[i].typ.sortedAs {
			terms = append(terms, clause.Expr{SQL: strings.Replace(plain.SQL, "?", expression, 1), Vars: plain.Vars})
		}
	}
	return terms
}

var typeLength = regexp.MustCompile(`^\w*char\((\d+)\)`)

// sortedAs returns the expressions by which vtgate must order a column, with ? for its name, or none if its values will do.
func sortedAs(typeText, collation string) (expressions []string) {
	switch typeName.FindString(typeText) {
	case "enum": // vtgate goes by the members as it last saw them
		return []string{"? + 0"}
	case "float": // which is sent rounded to six digits
		return []string{"? * 1e0"}
	case "timestamp": // which is sent in local time, where an hour can come twice
		return []string{"UNIX_TIMESTAMP(?)"}
	}
	length := typeLength.FindStringSubmatch(typeText)
	if length == nil || collation == "" || strings.Contains(collation, "_0900_") {
		return nil
	}
	// The other collations compare as if the text went on with spaces, and vtgate's do not. MySQL sorts by 1,024 bytes of a term.
	const termBytes, bytesPerChar = 1024, 4
	chars, _ := strconv.Atoi(length[1])
	bytes := 2 * bytesPerChar * chars // with room for letters that weigh as several
	for at := 0; at <= bytes; at += termBytes {
		expressions = append(expressions, fmt.Sprintf("SUBSTRING(WEIGHT_STRING(CONCAT(?, SPACE(%d))), %d, %d)", bytes+1, at+1, min(termBytes, bytes+1-at)))
	}
	return expressions
}
