package plan_test

import (
	"database/sql/driver"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// FuzzPlan checks that any text is refused or comes to well-formed statements.
func FuzzPlan(f *testing.F) {
	for _, path := range goldenFiles(f) {
		for _, c := range readCases(f, path) {
			f.Add(c.input)
		}
	}
	f.Fuzz(func(t *testing.T, input string) {
		sql, env, args := parseCase(input)
		var out printout
		if out.plan(sql, env, args) != nil {
			return
		}
		for _, sent := range out.statements {
			text, err := sqltext.Scan(sent.SQL, env.Mode)
			if err != nil && !strings.Contains(err.Error(), "limit") || err == nil && text.Params != len(sent.Args) {
				t.Fatalf("%s with %d values: %v", sent.SQL, len(sent.Args), err)
			}
		}
	})
}

// FuzzSplice checks that the content of a string or a comment neither changes
// a plan nor is changed by it.
func FuzzSplice(f *testing.F) {
	const literal, comment = "'STRING'", "/* COMMENT */"
	templates := []string{
		"%c SELECT %s AS s %c FROM %c users %c WHERE id = ? %c AND name = %s %c",
		"SELECT %c CONCAT(name, %c %s) AS n FROM users u WHERE name <> %s %c AND age > ? ORDER BY name = %s LIMIT 3 %c",
		"SELECT MAX(CONCAT(%s, %c name)) AS m FROM users JOIN orders %c ON note = %s %c AND total = age WHERE age > ?",
		"UPDATE %c users SET %c name = %s WHERE age = ? %c AND name <> %s ORDER BY age LIMIT 2",
		"DELETE FROM users WHERE users.name = %s %c OR users.id IN (?, 2)",
		"%c INSERT INTO users (name, age) VALUES (%s, ?), (CONCAT(%s %c, %s), 1) ON DUPLICATE KEY UPDATE %c name = %s",
	}
	f.Add("users")
	f.Add("not a hint: /*+")
	f.Add("FROM users WHERE id = 1 ? ' \" ` \\ /* -- ; \uE000 \xff\n")
	f.Add(strings.Repeat("(", 300))
	f.Fuzz(func(t *testing.T, content string) {
		fill := strings.NewReplacer(
			literal, "'"+strings.NewReplacer(`\`, `\\`, "'", "''").Replace(content)+"'",
			comment, "/* "+strings.ReplaceAll(content, "*/", "* /")+" */")
		for _, template := range templates {
			sql := strings.NewReplacer("%s", literal, "%c", comment).Replace(template)
			var plain, filled printout
			args := []driver.NamedValue{{Ordinal: 1, Value: int64(1)}}
			if err := plain.plan(sql, home, args); err != nil || !strings.Contains(plain.String(), literal) {
				t.Fatalf("%s: %s, %v", sql, plain.String(), err)
			}
			if err := filled.plan(fill.Replace(sql), home, args); err != nil || filled.String() != fill.Replace(plain.String()) {
				t.Fatalf("%s: %s, %v", fill.Replace(sql), filled.String(), err)
			}
		}
	})
}
