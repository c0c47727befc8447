package plan

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/charset"
	tidb "github.com/pingcap/tidb/pkg/parser/mysql"
	_ "github.com/pingcap/tidb/pkg/parser/test_driver" // the parser's only stand-alone representation of values

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// The parser reports no position for a table's name, so each one that may be
// sharded is parsed with this marker and its token's index appended.
const marker = "\uE000"

const (
	longestParsedString = 256
	longestParsedNumber = 30 // the parser panics on very long decimals
)

var parsers = sync.Pool{New: func() any { return parser.New() }}

// syntax relates the parser's tree of a statement to its tokens.
type syntax struct {
	text    *sqltext.Text
	errs    *firstError
	parser  *parser.Parser
	offsets []int // of each token in the parsed copy
	end     int   // of the parsed tokens: before RETURNING, if there is one
}

// parse gives the parser a copy of the statement that lacks what it cannot
// read. The copy only yields meaning; it is never sent.
func (x *syntax) parse(named []sqltext.TableRef) (statement ast.StmtNode, err error) {
	text := x.text
	x.end = text.Len()
	if at := text.FindWord(x.text.All(), "RETURNING"); at < text.Len() && text.Is(0, "INSERT", "REPLACE", "DELETE") && x.text.Mode.MariaDB {
		x.end = at
		if named[len(named)-1].At > at {
			return nil, errors.New("RETURNING has a subquery on a sharded table")
		}
	}
	rowAlias := x.rowAlias()
	var copied strings.Builder
	x.offsets = make([]int, x.end)
	for i := range x.end {
		if i > 0 && text.End(i-1) < text.Start(i) {
			copied.WriteByte(' ')
		}
		x.offsets[i] = copied.Len()
		switch {
		case rowAlias.Has(i):
			copied.WriteByte(' ')
		case len(named) > 0 && named[0].At == i:
			copied.WriteString(sqltext.Quote(named[0].Name + marker + strconv.Itoa(i)))
			named = named[1:]
		default:
			copied.WriteString(parsable(text, i))
		}
	}

	defer func() {
		if recovered := recover(); recovered != nil {
			statement, err = nil, errors.New("the parser gave up")
		}
	}()
	p := parsers.Get().(*parser.Parser)
	p.SetSQLMode(parserMode(x.text.Mode))
	statement, err = p.ParseOneStmt(copied.String(), "", "")
	if copied.Len() < 1<<16 { // a pooled parser keeps its last text and tree alive
		x.parser = p
	}
	if err != nil {
		return nil, x.syntaxError(err)
	}
	return statement, nil
}

// releaseParser must come after the last use of the tree: the parser's next
// run writes to nodes that this one has left on its stack.
func (x *syntax) releaseParser() {
	if x.parser != nil {
		parsers.Put(x.parser)
		x.parser = nil
	}
}

// syntaxError names the token at fault. The parser's message would quote the
// rest of the copy, with its markers and the caller's literals.
func (x *syntax) syntaxError(err error) error {
	var line, column int
	if _, scanErr := fmt.Sscanf(err.Error(), "line %d column %d", &line, &column); scanErr != nil || line != 1 {
		return errors.New("the parser rejects it")
	}
	after, _ := slices.BinarySearch(x.offsets, column-1)
	if at := max(after-1, 0); x.text.Kind(at) != sqltext.String && x.text.Kind(at) != sqltext.Number {
		return fmt.Errorf("near %.40q", x.text.Token(at))
	}
	return errors.New("near a literal")
}

// parsable returns token i, or a stand-in that the parser can read.
func parsable(text *sqltext.Text, i int) string {
	// The parser knows only some character sets and collations, and no plan depends on which is named.
	switch {
	case !text.IsName(i) && text.Kind(i) != sqltext.String:
	case text.Is(i-1, "COLLATE"):
		return "utf8mb4_bin"
	case text.Is(i-1, "USING") && text.Is(i+1, ")"):
		return "utf8mb4"
	case text.Is(i-1, "CHARSET") || text.Is(i-1, "SET") && text.Is(i-2, "CHARACTER", "CHAR"):
		if isCharset(text.Value(i)) && text.Is(i+1, ")", "BINARY", "COLLATE") { // CHARSET may be a column
			return "utf8mb4"
		}
	case text.Token(i)[0] == '_' && text.Is(i, text.Token(i)) && isCharset(text.Token(i)[1:]):
		return "_utf8mb4"
	}
	switch written := text.Token(i); text.Kind(i) {
	case sqltext.String:
		if len(written) > longestParsedString || !utf8.ValidString(written) || strings.Contains(written, "\n") {
			return "'00'"
		}
		return "'" + strings.ReplaceAll(text.Value(i), "'", "''") + "'"
	case sqltext.Quoted:
		return sqltext.Quote(text.Value(i))
	case sqltext.Number:
		if len(written) > longestParsedNumber {
			return "0.5"
		}
	}
	return text.Token(i)
}

// isCharset is also true of the character sets that the parser knows only by name.
func isCharset(name string) bool {
	known, _ := charset.GetCharsetInfo(name)
	return known != nil
}

func parserMode(mode sqltext.Mode) tidb.SQLMode {
	flags := tidb.ModeNoBackslashEscapes
	if mode.PipesAsConcat {
		flags |= tidb.ModePipesAsConcat
	}
	if mode.HighNotPrecedence {
		flags |= tidb.ModeHighNotPrecedence
	}
	return flags
}

// rowAlias returns the "AS new (a, b)" of an INSERT, which the parser lacks.
func (x *syntax) rowAlias() span {
	text := x.text
	body := span{From: 0, To: x.end}
	if !text.Is(0, "INSERT") || !text.Is(text.FindWord(body, "VALUES", "VALUE", "SET", "SELECT", "ON"), "VALUES", "VALUE", "SET") {
		return span{}
	}
	at := text.FindWord(body, "AS")
	if at == x.end {
		return span{}
	}
	if text.Is(at+2, "(") {
		return span{From: at, To: text.After(at + 2)}
	}
	return span{From: at, To: at + 2}
}

// unmark returns a name without its marker, and the marked token or -1.
func unmark(name ast.CIStr) (string, int) {
	plain, index, _ := strings.Cut(name.O, marker)
	at, err := strconv.Atoi(index)
	if err != nil {
		return name.O, -1
	}
	return plain, at
}

func nameOf(name ast.CIStr) string {
	plain, _ := unmark(name)
	return plain
}

// tokenAt returns the token that starts at an offset of the parsed copy.
func (x *syntax) tokenAt(offset int) int {
	at, found := slices.BinarySearch(x.offsets, offset)
	x.expect(found)
	return min(at, x.end-1)
}

// start returns the first token of a node.
func (x *syntax) start(node ast.Node) int {
	at := x.tokenAt(node.OriginTextPosition())
	// NOT EXISTS is one node, whose position is that of either word.
	for _, exists := node.(*ast.ExistsSubqueryExpr); exists && x.text.Is(at-1, "NOT"); {
		at--
	}
	return at
}

// expect refuses the statement if its tokens and its syntax tree disagree.
func (x *syntax) expect(agree bool) bool {
	if !agree {
		x.errs.refuse("the SQL has a form that cannot be cut safely; write it more plainly")
	}
	return agree
}

func unparenthesized(expr ast.ExprNode) ast.ExprNode {
	for {
		inner, ok := expr.(*ast.ParenthesesExpr)
		if !ok {
			return expr
		}
		expr = inner.Expr
	}
}
