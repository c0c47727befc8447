package plan

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

const (
	maxPlaceholders = 65535 // the protocol's limit for one statement
	// MaxRoutedBytes bounds a statement that is sent: the default max_allowed_packet of MySQL.
	MaxRoutedBytes = 64 << 20
)

// inlining says which bound values are written as literals, as they must be
// when the branches together have more placeholders than the protocol allows.
type inlining uint8

const (
	inlineNothing inlining = iota
	inlineIntegers
	inlineStrings // too, in hexadecimal
)

// A renderer writes the statements for one set of bound values.
type renderer struct {
	*Plan
	args  []driver.NamedValue
	route *Route
	err   error

	out    strings.Builder
	bound  []driver.NamedValue
	inline inlining
	// derived is true while the values of a derived table are being written.
	derived bool
	// Where in out the last shard was named.
	nameFrom, nameTo int

	states []sourceState // by source index
	fixed  []*source     // those whose state says so, outermost first
	// What has gone through a UNION so far.
	merged   map[*source]bool
	branched map[*block]bool
	lists    map[*valueList]*cutList
	joins    joinSizes

	explaining bool
	copying    bool   // it writes rows that were selected
	describing bool   // read one shard of each table, for the shape of the result
	written    string // the physical table being written, if its qualifiers are renamed
	rootLock   string // for the root block, if it has no locking clause
	only       map[int][][]driver.Value
	located    *source // that the Route's Locate narrows

	server, otherServer string // that the statement being written needs
	describeOn          string
	part                []int // of a Stream: the shards of the root's driver on one server
	gathering           bool  // branches become Inputs
	inputs              []Input
}

type sourceState struct {
	shards bitset // that its own filter passes
	fixed  int    // while one of its shards is being written: that shard + 1
	named  int    // in a sequential statement: the shard that was last written + 1
}

func (p *Plan) checkArgs(args []driver.NamedValue) error {
	if len(args) != p.text.Params {
		return fmt.Errorf("sql: expected %d arguments, got %d", p.text.Params, len(args))
	}
	if slices.ContainsFunc(args, func(arg driver.NamedValue) bool { return arg.Name != "" }) {
		return p.unsupported("the driver has no named parameters; use ?")
	}
	return nil
}

func (p *Plan) newRenderer(args []driver.NamedValue) (*renderer, error) {
	if err := p.checkArgs(args); err != nil {
		return nil, err
	}
	r := &renderer{Plan: p, args: args, route: &Route{}, states: make([]sourceState, len(p.sources))}
	for i, s := range p.sources {
		r.states[i].shards = s.filter.eval(p, s.table, args, s.table.Layout.Shards)
	}
	return r, nil
}

func (r *renderer) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// statement returns what body writes, which must need only one server.
func (r *renderer) statement(body func()) Statement {
	statement := r.attempt(body)
	if r.otherServer != "" {
		r.refuseServers()
	}
	return statement
}

// attempt calls body again if the first pass shows that enumerations need ranking or values inlining.
func (r *renderer) attempt(body func()) Statement {
	r.inline = inlineNothing
	for {
		if r.server, r.otherServer, r.inputs = "", "", nil; r.mainOnly {
			r.server = layout.MainServer
		}
		r.out.Reset()
		r.out.Grow(min(len(r.text.SQL), 1024) + 32)
		r.bound = make([]driver.NamedValue, 0, min(len(r.args), 64)+1)
		known := len(r.merged) + len(r.branched)
		body()
		switch {
		case r.err != nil:
			return Statement{}
		case len(r.merged)+len(r.branched) > known && r.checkEnumUses():
		case len(r.bound) > maxPlaceholders && r.inline < inlineStrings:
			r.inline++
		case len(r.bound) > maxPlaceholders:
			r.fail(r.unsupported("over all its shards the statement is past the limit of %d placeholders; narrow it by the key, or send less at once", maxPlaceholders))
			return Statement{}
		default:
			return Statement{SQL: r.out.String(), Args: r.bound, Server: r.server, CallersValues: r.only == nil && !r.copying && r.inline == inlineNothing}
		}
	}
}

// checkEnumUses reports whether an ordering must be written anew.
func (r *renderer) checkEnumUses() (again bool) {
	for _, use := range r.enumUses {
		if r.degraded(use.column) {
			r.checkEnumUse(use)
			again = again || use.ordering
		}
	}
	return again
}

func (r *renderer) write(texts ...string) {
	for _, text := range texts {
		r.out.WriteString(text)
	}
	if r.out.Len() > MaxRoutedBytes && r.err == nil {
		r.fail(r.unsupported("over all its shards the statement is past the limit of %d MiB; narrow it by the key, or send less at once", MaxRoutedBytes>>20))
	}
}

// expr writes SQL that has values of its own.
func (r *renderer) expr(e exact.Expr) {
	text, _ := sqltext.Scan(e.SQL, sqltext.Mode{}) // it is ours, and a quoted name may have a question mark
	copied := 0
	for i := range text.Len() {
		if text.Kind(i) == sqltext.Param {
			r.write(e.SQL[copied:text.Start(i)])
			r.bind(e.Args[text.Ordinal(i)])
			copied = text.End(i)
		}
	}
	r.write(e.SQL[copied:])
}

func (r *renderer) bind(value driver.Value) {
	if _, carried := value.(exact.Value); carried {
		r.expr(exact.Write(value))
		return
	}
	if literal := r.wholeLiteral(value); literal != "" {
		r.write(literal)
		return
	}
	if r.inline != inlineNothing {
		switch v := value.(type) {
		case int64, uint64:
			r.write(" ", fmt.Sprint(v), " ")
			return
		case []byte:
			if r.inline == inlineStrings && v != nil {
				charset := "binary"
				if utf8.Valid(v) { // the driver sends bytes as text
					charset = r.env.Charset
				}
				r.write(fmt.Sprintf(" _%s X'%x' ", charset, v))
				return
			}
		case string:
			if r.inline == inlineStrings && utf8.ValidString(v) {
				r.write(fmt.Sprintf(" _%s X'%x' ", r.env.Charset, v))
				return
			}
		}
	}
	r.out.WriteByte('?')
	r.bound = append(r.bound, driver.NamedValue{Ordinal: len(r.bound) + 1, Value: value})
}

// wholeLiteral returns a literal for a string that a derived table would cut short if it were bound, or else
// nothing. The server takes a parameter there for text of at most 16,383 characters.
func (r *renderer) wholeLiteral(value driver.Value) string {
	if !r.derived {
		return ""
	}
	data, _ := value.(string)
	if raw, ok := value.([]byte); ok {
		data = string(raw)
	}
	const longestBound = 16383
	switch {
	case strings.HasPrefix(r.env.Charset, "utf8") && !utf8.ValidString(data):
		return fmt.Sprintf(" _binary X'%x' ", data)
	case len(data) > longestBound:
		return fmt.Sprintf(" _%s X'%x' ", r.env.Charset, data)
	}
	return ""
}

// emit writes a part of the caller's text, with each site in it resolved.
func (r *renderer) emit(s span) {
	if s.Empty() {
		return
	}
	text := r.text
	copied := text.Start(s.From)
	for i := s.From; i < s.To && r.err == nil; {
		if r.anchors != nil && r.anchors[i] {
			r.runOn(layout.MainServer)
		}
		at, isParam := r.sites[i], text.Kind(i) == sqltext.Param
		if at == nil && !isParam {
			i++
			continue
		}
		r.write(text.SQL[copied:text.Start(i)])
		next := i + 1
		if isParam {
			r.bind(r.args[text.Ordinal(i)].Value)
		} else {
			next = r.resolve(at, i)
		}
		copied, i = text.End(next-1), next
	}
	r.write(text.SQL[copied:max(copied, text.End(s.To-1))])
}

// resolve writes the site at token i and returns the token after it.
func (r *renderer) resolve(at *site, i int) int {
	switch {
	case at.block != nil && r.gathering:
		return r.gatherBlock(at.block)
	case at.block != nil:
		return r.block(at.block)
	case at.source != nil:
		r.source(at.source)
		return at.source.span.To
	case at.list != nil && r.list(at.list):
		return at.list.span.To
	case at.ordering != nil && r.degraded(at.ordering.column):
		r.write(rank(at.ordering.column.def, at.ordering.column.qualified()))
		return at.ordering.span.To
	case at.instant != nil && r.mergedInstant(at.instant.column):
		return at.instant.span.To
	case at.database:
		return i + 2
	case at.target && r.written != "":
		if r.Kind == Read {
			r.noteTable(r.Target, 0)
		}
		r.write(r.written)
	default:
		r.write(r.text.Token(i))
	}
	return i + 1
}

func (r *renderer) piece(p piece) {
	for _, part := range p {
		r.write(part.text)
		r.emit(part.span)
		if part.instantOf != nil && !r.mergedInstant(part.instantOf) {
			r.write(seconds(part.instantOf))
		}
	}
}

func (r *renderer) pieces(keyword string, list []piece) {
	for i, p := range list {
		if i == 0 {
			r.write(keyword)
		} else {
			r.write(",")
		}
		r.piece(p)
	}
}

// framed writes body between the comments that surround the statement.
func (r *renderer) framed(body func()) Statement { return r.statement(func() { r.frame(body) }) }

func (r *renderer) frame(body func()) {
	text := r.text
	r.write(text.SQL[:text.Start(0)])
	body()
	r.write(text.SQL[text.End(text.Len()-1):])
}

// conditions joins the conditions of one WHERE.
type conditions struct {
	*renderer
	started bool
}

func (c *conditions) and(write func()) {
	if c.started {
		c.write(" AND (")
	} else {
		c.write(" WHERE (")
	}
	c.started = true
	write()
	c.write(")")
}

func (c *conditions) andSpan(s span) {
	if !s.Empty() {
		c.and(func() { c.emit(s) })
	}
}
