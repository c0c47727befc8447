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

// parse gives the parser a copy of the statement that lacks what it cannot
// read. The copy only yields meaning; it is never sent.
func (a *analyzer) parse(named []sqltext.TableRef) (statement ast.StmtNode, err error) {
	text := a.text
	a.end = text.Len()
	if at := text.FindWord(a.text.All(), "RETURNING"); at < text.Len() && text.Is(0, "INSERT", "REPLACE", "DELETE") && a.env.Mode.MariaDB {
		a.end, a.Returning = at, true
		if named[len(named)-1].At > at {
			return nil, errors.New("RETURNING has a subquery on a sharded table")
		}
	}
	rowAlias := a.rowAlias()
	var copied strings.Builder
	a.offsets = make([]int, a.end)
	for i := range a.end {
		if i > 0 && text.End(i-1) < text.Start(i) {
			copied.WriteByte(' ')
		}
		a.offsets[i] = copied.Len()
		switch {
		case rowAlias.Has(i):
			copied.WriteByte(' ')
		case len(named) > 0 && named[0].At == i:
			copied.WriteString(sqltext.Quote(named[0].Name + marker + strconv.Itoa(i)))
			named = named[1:]
		default:
			copied.WriteString(a.parsable(i))
		}
	}

	defer func() {
		if recovered := recover(); recovered != nil {
			statement, err = nil, errors.New("the parser gave up")
		}
	}()
	p := parsers.Get().(*parser.Parser)
	p.SetSQLMode(parserMode(a.env.Mode))
	statement, err = p.ParseOneStmt(copied.String(), "", "")
	if copied.Len() < 1<<16 { // a pooled parser keeps its last text and tree alive
		a.parser = p
	}
	if err != nil {
		return nil, a.syntaxError(err)
	}
	return statement, nil
}

// releaseParser must come after the last use of the tree: the parser's next
// run writes to nodes that this one has left on its stack.
func (a *analyzer) releaseParser() {
	if a.parser != nil {
		parsers.Put(a.parser)
		a.parser = nil
	}
}

// syntaxError names the token at fault. The parser's message would quote the
// rest of the copy, with its markers and the caller's literals.
func (a *analyzer) syntaxError(err error) error {
	var line, column int
	if _, scanErr := fmt.Sscanf(err.Error(), "line %d column %d", &line, &column); scanErr != nil || line != 1 {
		return errors.New("the parser rejects it")
	}
	after, _ := slices.BinarySearch(a.offsets, column-1)
	if at := max(after-1, 0); a.text.Kind(at) != sqltext.String && a.text.Kind(at) != sqltext.Number {
		return fmt.Errorf("near %.40q", a.text.Token(at))
	}
	return errors.New("near a literal")
}

func (a *analyzer) parsable(i int) string {
	// The parser knows only some character sets and collations, and no plan depends on which is named.
	switch text := a.text; {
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
	switch written := a.text.Token(i); a.text.Kind(i) {
	case sqltext.String:
		if len(written) > longestParsedString || !utf8.ValidString(written) || strings.Contains(written, "\n") {
			return "'00'"
		}
		return "'" + strings.ReplaceAll(a.text.Value(i), "'", "''") + "'"
	case sqltext.Quoted:
		return sqltext.Quote(a.text.Value(i))
	case sqltext.Number:
		if len(written) > longestParsedNumber {
			return "0.5"
		}
		return written
	default:
		return written
	}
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
func (a *analyzer) rowAlias() span {
	text := a.text
	body := span{From: 0, To: a.end}
	if !text.Is(0, "INSERT") || !text.Is(text.FindWord(body, "VALUES", "VALUE", "SET", "SELECT", "ON"), "VALUES", "VALUE", "SET") {
		return span{}
	}
	at := text.FindWord(body, "AS")
	if at == a.end {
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
func (a *analyzer) tokenAt(offset int) int {
	at, found := slices.BinarySearch(a.offsets, offset)
	a.expect(found)
	return min(at, a.end-1)
}

func (a *analyzer) start(node ast.Node) int {
	at := a.tokenAt(node.OriginTextPosition())
	// NOT EXISTS is one node, whose position is that of either word.
	for _, exists := node.(*ast.ExistsSubqueryExpr); exists && a.text.Is(at-1, "NOT"); {
		at--
	}
	return at
}

// expect refuses the statement if its tokens and its syntax tree disagree.
func (a *analyzer) expect(agree bool) bool {
	if !agree {
		a.refuse("the SQL has a form that cannot be cut safely; write it more plainly")
	}
	return agree
}
