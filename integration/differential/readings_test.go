package differential_test

import (
	"fmt"
	"strings"
)

// Times are bound as text, so that they reach the server whatever the DSN says.
var readings = &table{name: "readings", model: &Reading{}, key: "id", rows: 30, columns: []column{
	idOf("id", "readings", false),
	{"label", exact, true, "", func(g *gen) any { return fmt.Sprint(pick(g, "é", "e", "ÿ", "@", "?x"), g.n(12)) }},
	{"face", exact, true, "", among("😀", "?", "é", "o'x")},
	{"level", integer, true, "", among[int64](0, 1, 5, -1)},
	{"flags", integer, true, "", among[int64](0, 49, 65, 1023)},
	{"taken", moment, true, "", func(g *gen) any {
		return fmt.Sprintf("%s:%02d.5", pick(g, "2024-03-10 02:30", "2024-11-03 01:30", "1000-01-01 00:00"), g.n(20))
	}},
	{"sent", moment, true, "", among("2024-11-03 00:45:00", "2024-11-03 01:30:00", "2024-11-03 02:00:00", "2024-03-10 03:00:00")},
	{"doc", exact, true, "", among(`{"a": [1, 2.5, "é"]}`, `[1.25e-3, null]`, `"x"`)},
	{"tally", integer, false, "", upTo(0, 9)},
}}

// reading makes a statement in which the plugin reads values of those types and binds them again.
func (g *gen) reading() step {
	by := pick(g, "label", "face", "level", "flags", "taken", "sent", "-tally") + pick(g, "", " DESC") + ", id"
	first := fmt.Sprintf(" ORDER BY %s LIMIT %d", by, 1+g.n(5))
	id, all := g.value(g.id("readings")), columnList(readings.columns[1:])
	c := pick(g, readings.payload()...)
	verb, updates := g.conflict(readings)
	write := func(format string, args ...any) option[step] {
		return option[step]{1, func() step { return g.exec(fmt.Sprintf(format, args...)) }}
	}
	read := func(sql string) option[step] { return option[step]{1, func() step { return g.rows(sql, ordered) }} }
	return weighted(g,
		write("%sreadings%s%s", verb, g.valuesClause(readings, 1+g.n(3), true), updates),
		write("%sreadings (%s) SELECT %[2]s FROM readings s%s%s", verb, all, first, updates),
		write("INSERT INTO readings (face, level, flags, sent, doc, tally) SELECT face, level, flags, sent, doc, COALESCE(flags, 3) FROM readings%s", first),
		write("DELETE FROM readings WHERE label <> '@'%s", first),
		write("UPDATE readings SET tally = tally + 1%s", first),
		write("UPDATE readings SET %s = %s WHERE id = %s", c.name, g.value(g.cell(c)), id),
		write("UPDATE readings SET label = CONCAT(LEFT(label, 3), id), taken = taken + INTERVAL id MINUTE WHERE id = %s", id),
		write("UPDATE readings SET tally = LAST_INSERT_ID(tally + 1) WHERE id = %s", id),
		write("UPDATE readings SET tally = RAND(%s) * 9 WHERE id = %s", pick(g, "3", "id"), id),
		write("WITH c AS (SELECT 2 AS step) UPDATE readings SET tally = tally + (SELECT step FROM c) WHERE id %s %s", pick(g, "=", "<"), id),
		read("SELECT * FROM readings"+first),
		read("SELECT id, RAND(id) FROM readings"+first),
		read("SELECT id, label FROM readings WHERE label <> '@'"+first+" FOR UPDATE SKIP LOCKED"),
		read("SELECT id, COALESCE(flags, 0), JSON_EXTRACT(doc, '$.a') FROM readings"+strings.Replace(first, "ORDER BY", "ORDER BY tally + 1,", 1)),
		read("SELECT MAX(taken), MIN(sent), MAX(label), SUM(level) FROM readings"),
		read("SELECT id FROM readings WHERE label = "+g.value(readings.column("label").draw(g))+" AND taken IS NOT NULL"),
		read("SELECT id FROM readings WHERE taken = "+g.value(readings.column("taken").draw(g))))
}
