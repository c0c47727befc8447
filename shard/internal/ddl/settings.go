package ddl

import (
	"cmp"
	"database/sql/driver"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// settings maps variables of a session to their values, written as SQL.
type settings map[string]string

// readSettings returns the values that the variables have on a connection.
func readSettings(query schema.Query, names ...string) (settings, error) {
	rows, err := query("SELECT " + strings.Join(lists.Map(names, func(name string) string { return "@@session." + sqltext.Quote(name) }), ", "))
	read := settings{}
	for _, row := range rows {
		for i, name := range names {
			read[name] = settingLiteral(row[i])
		}
	}
	return read, err
}

var digitsOnly = regexp.MustCompile(`^\d+$`)

// settingLiteral needs no escapes, as these variables hold only numbers and the server's own names.
func settingLiteral(value driver.Value) string {
	switch printed := exact.Printed(value); {
	case value == nil:
		return "NULL"
	case digitsOnly.MatchString(printed):
		return printed
	default:
		return "'" + printed + "'"
	}
}

// during runs body while a connection has these settings.
func (s settings) during(query schema.Query, body func() error) error {
	before, err := readSettings(query, slices.Sorted(maps.Keys(s))...)
	if err != nil {
		return err
	}
	if maps.Equal(s, before) {
		return body()
	}
	if err := s.apply(query); err != nil {
		return err
	}
	err = body()
	return cmp.Or(err, before.apply(query))
}

func (s settings) apply(query schema.Query) error {
	assignments := lists.Map(slices.Sorted(maps.Keys(s)), func(name string) string { return sqltext.Quote(name) + " = " + s[name] })
	_, err := query("SET " + strings.Join(assignments, ", "))
	return err
}

// checksForeignKeys reports the setting that the caller's session has lent to the connections.
func checksForeignKeys(r *Runner) (bool, error) {
	read, err := readSettings(r.onMain().query, "foreign_key_checks")
	return read["foreign_key_checks"] != "0", err
}

// readDefinition returns the whole definition of a physical table, in one spelling whatever the session's settings.
func readDefinition(query schema.Query, table string) (d TableDefinition, err error) {
	err = settings{"sql_mode": "''", "sql_quote_show_create": "1"}.during(query, func() error {
		text, err := schema.ReadDefinition(query, sqltext.Quote(table))
		d = TableDefinition(text)
		return err
	})
	return d, err
}
