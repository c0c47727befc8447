package plan

import (
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// sessionFunctions answer for the main server's session or database.
var sessionFunctions = []string{"DATABASE", "SCHEMA", "FOUND_ROWS", "ROW_COUNT", "CONNECTION_ID",
	"GET_LOCK", "RELEASE_LOCK", "IS_USED_LOCK", "IS_FREE_LOCK", "NEXTVAL", "LASTVAL", "SETVAL"}

// findAnchors marks the tokens that tie a statement to the main server.
func (p *Plan) findAnchors() {
	if !slices.ContainsFunc(p.Uses, func(t *schema.Table) bool { return t.Remote }) {
		return
	}
	text := p.text
	p.anchors = make([]bool, text.Len())
	for _, ref := range text.Tables() {
		at := p.sites[ref.At]
		sharded := at != nil && (at.source != nil || at.target) || ref.Database != "" && p.sites[ref.At-2] != nil
		p.anchors[ref.At] = !sharded && slices.ContainsFunc(p.Uses, func(t *schema.Table) bool { return t.Layout == nil && t.Name == ref.Name })
	}
	for i := range p.anchors {
		userVariable := text.Kind(i) == sqltext.Variable && !strings.HasPrefix(text.Token(i), "@@")
		p.anchors[i] = p.anchors[i] || userVariable || text.Is(i+1, "(") && text.Is(i, sessionFunctions...)
		// Its effect stays in the session that runs it.
		p.mainOnly = p.mainOnly || text.Is(i, "SQL_CALC_FOUND_ROWS") || i == 0 && text.Is(i, "SET")
	}
}

// runOn notes a server that the statement being written needs.
func (r *renderer) runOn(server string) {
	if r.server == "" {
		r.server = server
	} else if r.server != server {
		r.otherServer = server
	}
}

// qualifier returns the database to name a shard with. On another server it is that connection's own.
func qualifier(prefix string, t *schema.Table, shard int) string {
	if t.Layout.Server(shard) != layout.MainServer {
		return ""
	}
	return prefix
}

func (r *renderer) refuseServers() {
	otherwise := "use Preload or two queries"
	if !r.text.Is(r.text.Verb(), "SELECT", "WITH") {
		otherwise = "read the values first, and bind them"
	}
	r.fail(r.unsupported("the statement needs rows or session state from servers %s and %s at once; join only tables that sit together, "+
		"by their keys, and otherwise %s", r.server, r.otherServer, otherwise))
}

// query is like statement, for a read that may be spread over servers.
func (r *renderer) query(body func()) Statement {
	whole := r.attempt(body)
	if r.otherServer == "" || r.err != nil {
		return whole
	}
	if r.mainOnly {
		r.refuseServers()
		return Statement{}
	}
	first, second := r.server, r.otherServer
	r.gathering = true
	gathered := r.attempt(body)
	if r.gathering = false; r.server != "" {
		r.server, r.otherServer = first, second
		r.refuseServers()
	}
	gathered.Inputs = r.inputs
	return gathered
}

// aside writes another statement while one is being written.
func (r *renderer) aside(body func(*renderer)) Statement {
	sub := *r
	sub.out, sub.gathering = strings.Builder{}, false
	statement := sub.statement(func() { body(&sub) })
	if sub.err != nil {
		r.fail(sub.err)
	}
	return statement
}

// byServer divides the shards of s among their servers.
func (r *renderer) byServer(s *source) (groups [][]int) {
	l := s.table.Layout
	for _, shard := range r.place(s) {
		if at := slices.IndexFunc(groups, func(group []int) bool { return l.Server(group[0]) == l.Server(shard) }); at >= 0 {
			groups[at] = append(groups[at], shard)
		} else {
			groups = append(groups, []int{shard})
		}
	}
	return groups
}

// describingShard returns a shard of s on the server that describes, or else the first given.
func (r *renderer) describingShard(s *source, shards []int) []int {
	if l := s.table.Layout; l.Server(shards[0]) != r.describeOn {
		if at := slices.Index(l.On, r.describeOn); at >= 0 && at < l.Shards {
			return []int{at}
		}
	}
	return shards[:1]
}
