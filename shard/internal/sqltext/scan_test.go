package sqltext_test

import (
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// tokens prints each token after the initial of its kind.
func tokens(text *sqltext.Text) string {
	var printed []string
	for i := range text.Len() {
		printed = append(printed, string("-WQSNPVY"[text.Kind(i)])+text.Token(i))
	}
	return strings.Join(printed, " ")
}

var scanCases = []struct {
	sql, want string
	mode      sqltext.Mode
}{
	{sql: "SELECT a,? FROM `t``x`;;", want: "WSELECT Wa Y, P? WFROM Q`t``x`"},
	{sql: `'it''s ?' "a\"?" '\\'`, want: `S'it''s ?' S"a\"?" S'\\'`},
	{sql: `'\' ?`, want: `S'\' P?`, mode: sqltext.Mode{NoBackslashEscapes: true}},
	{sql: `"a\" ?`, want: `Q"a\" P?`, mode: sqltext.Mode{ANSIQuotes: true}},
	{sql: "a /* ? ' */ b # ? '\nc -- ? '\nd --", want: "Wa Wb Wc Wd"},
	{sql: "1--1", want: "N1 Y- Y- N1"},
	{sql: "a/*/ ? */b", want: "Wa Wb"},
	{sql: "1.5 .5 1. 1e3 1E-3 1e 1x 0x1F", want: "N1.5 N.5 N1. N1e3 N1E-3 W1e W1x W0x1F"},
	{sql: "t.1e3 t.5", want: "Wt Y. W1e3 Wt Y. W5"},
	{sql: "@a @@session.b @'c?' @`d`", want: "V@a V@@session.b V@'c?' V@`d`"},
	{sql: "a<=>b->>c:=d", want: "Wa Y<=> Wb Y->> Wc Y:= Wd"},
	{sql: "größe$1", want: "Wgröße$1"},
}

func TestScan(t *testing.T) {
	for _, c := range scanCases {
		text, err := sqltext.Scan(c.sql, c.mode)
		if got := tokens(text); err != nil || got != c.want {
			t.Errorf("%s: %s, %v; want %s", c.sql, got, err, c.want)
		}
	}
}

func TestScanRefuses(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("(", n) + strings.Repeat(")", n) }
	if _, err := sqltext.Scan(nested(sqltext.MaxNesting), sqltext.Mode{}); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	for sql, want := range map[string]string{
		"'a": "quote", `'a\'`: "quote", "`a": "quote", "/* a": "comment", "(": "not closed", ")(": "not opened",
		"/*!80000 a */": "/*!", "/*M!100600 a */": "/*!",
		nested(sqltext.MaxNesting + 1):              "nest",
		strings.Repeat("1,", sqltext.MaxListLength): "list",
		strings.Repeat("-", sqltext.MaxChain) + "1": "expression",
		strings.Repeat("a", sqltext.MaxBytes+1):     "MiB",
	} {
		if _, err := sqltext.Scan(sql, sqltext.Mode{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: %v, want %s", sql, err, want)
		}
	}
}

func TestValue(t *testing.T) {
	for sql, want := range map[string]string{
		`'a''b'`: "a'b", `"a""b''"`: `a"b''`, `'\n\0\q\%\\'''`: "\n\x00q\\%\\'", "`a``\\n`": "a`\\n", "''": "", "word": "word",
	} {
		if text, _ := sqltext.Scan(sql, sqltext.Mode{}); text.Value(0) != want {
			t.Errorf("%s: %q, want %q", sql, text.Value(0), want)
		}
	}
}

func TestTables(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT x, y FROM a, d.b AS z JOIN `c` ON x IN (y, z), e WHERE x":     "a d.b c e",
		"SELECT (SELECT x FROM a), y FROM (b, (c)) ORDER BY x, y":             "a b c",
		"SELECT x FROM a USE INDEX FOR ORDER BY (i, j), b FOR UPDATE OF a":    "a b",
		"SELECT x FROM a USE INDEX FOR JOIN (i), b":                           "a b",
		"SELECT x FROM (SELECT y, z FROM a) t, b GROUP BY x, y":               "a b",
		"SELECT t.from, x FROM { OJ a LEFT JOIN b ON x }":                     "a b",
		"SELECT 'FROM a' /* FROM b */":                                        "",
		"SELECT x FROM a FOR SYSTEM_TIME FROM 1 TO 2, b":                      "a b",
		"SELECT x FROM a JOIN b ON window = 1 AND duplicate, c":               "a b c",
		"SELECT x FROM a returning, b":                                        "a b",
		"SELECT x FROM a JOIN b ON CAST(x AS CHAR CHARACTER SET utf8mb4), c":  "a b c",
		"SELECT x FROM quick, oj.a":                                           "quick oj.a",
		"INSERT IGNORE a (x, y) VALUES (1, 2) ON DUPLICATE KEY UPDATE x=1, y": "a",
		"REPLACE INTO a SELECT REPLACE(x, y, z) FROM b":                       "a b",
		"UPDATE LOW_PRIORITY a, b SET x = 1, y = 2":                           "a b",
		"DELETE QUICK FROM a USING a, b":                                      "a a b",
		"TRUNCATE a":                                                          "a",
		"DROP TABLE IF EXISTS a, b":                                           "a b",
		"ALTER TABLE a RENAME COLUMN x TO y, RENAME TO b":                     "a b",
		"CREATE TABLE a (x INT REFERENCES b (y))":                             "a b",
		"CREATE INDEX i ON a (x)":                                             "a",
		"SELECT 1; DESCRIBE a":                                                "a",
	} {
		text, _ := sqltext.Scan(sql, sqltext.Mode{})
		var names []string
		for _, ref := range text.Tables() {
			names = append(names, strings.TrimPrefix(ref.Database+"."+ref.Name, "."))
		}
		// Taking more names than there are tables costs only a parse.
		rest := strings.Fields(want)
		for _, name := range names {
			if len(rest) > 0 && name == rest[0] {
				rest = rest[1:]
			} else if strings.Contains("xyz", name) && text.IsDML() {
				t.Errorf("%s: takes the column %s for a table", sql, name)
			}
		}
		if len(rest) > 0 || want == "" && len(names) > 0 {
			t.Errorf("%s: %v, want %s", sql, names, want)
		}
	}
}

func TestWatchlist(t *testing.T) {
	watched := sqltext.NewWatchlist("users", "order items")
	for sql, want := range map[string]bool{
		"users": true, "FROM `USERS`": true, "db.users;": true, "`order items`": true,
		"/*!50000users*/": true, "SELECT 1e1FROM users": true,
		"users_01": false, "superusers": false, "": false,
	} {
		if watched.Mentioned(sql) != want {
			t.Errorf("%s: want %t", sql, want)
		}
	}
}

func FuzzScan(f *testing.F) {
	for _, c := range scanCases {
		f.Add(c.sql, c.mode.ANSIQuotes, c.mode.NoBackslashEscapes)
	}
	f.Fuzz(func(t *testing.T, sql string, ansi, noBackslash bool) {
		text, err := sqltext.Scan(sql, sqltext.Mode{ANSIQuotes: ansi, NoBackslashEscapes: noBackslash})
		for _, ref := range text.Tables() {
			if ref.At < text.Len() && text.Value(ref.At) != ref.Name {
				t.Fatalf("table %q is not at its token", ref.Name)
			}
		}
		end := 0
		for i := range text.Len() {
			if text.Start(i) < end || text.End(i) <= text.Start(i) || len(text.Value(i)) > len(text.Token(i)) {
				t.Fatalf("token %d overlaps, is empty or grows", i)
			}
			if end = text.End(i); err == nil && text.Is(i, "(") && !text.Is(text.After(i)-1, ")") {
				t.Fatalf("token %d has no partner", i)
			}
		}
	})
}

func FuzzQuotedTextIsOneToken(f *testing.F) {
	f.Add("FROM users ? ' \" ` \\ /* -- ;")
	f.Fuzz(func(t *testing.T, content string) {
		literal := "'" + strings.NewReplacer(`\`, `\\`, "'", "''").Replace(content) + "'"
		comment := "/* " + strings.ReplaceAll(content, "*/", "* /") + " */"
		text, err := sqltext.Scan(literal+comment+sqltext.Quote(content)+"# "+strings.ReplaceAll(content, "\n", ""), sqltext.Mode{})
		if err != nil || text.Len() != 2 || text.Params != 0 || text.Value(0) != content || text.Value(1) != content {
			t.Fatalf("%s, %v", tokens(text), err)
		}
	})
}
