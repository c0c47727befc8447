package session

import (
	"context"
	"database/sql/driver"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Errors for a name that is not one of a session's variables.
const unknownVariable, globalVariable = 1193, 1238

// readSettings leaves out the names that the server does not know.
func (c *serverConn) readSettings(ctx context.Context, names []string) (settings, error) {
	read, err := c.readVariables(ctx, names)
	if fault.Is(err, unknownVariable, globalVariable) {
		read = settings{}
		for _, name := range names {
			one, err := c.readVariables(ctx, []string{name})
			if err != nil && !fault.Is(err, unknownVariable, globalVariable) {
				return nil, err
			}
			maps.Copy(read, one)
		}
	} else if err != nil {
		return nil, err
	}
	if read[clockVariable] != "" { // only a second look tells whether it has been stopped
		again, err := c.readVariables(ctx, []string{clockVariable})
		if err != nil {
			return nil, err
		}
		if again[clockVariable] != read[clockVariable] {
			read[clockVariable] = runningClock
		}
	}
	return read, nil
}

func (c *serverConn) readVariables(ctx context.Context, names []string) (settings, error) {
	read := settings{}
	if len(names) == 0 {
		return read, nil
	}
	fields := make([]string, len(names))
	for i, name := range names {
		fields[i] = "@@session." + sqltext.Quote(name)
		if name == sqltext.Role {
			fields[i] = "CURRENT_ROLE()"
		}
	}
	rows, err := c.all(ctx, "SELECT "+strings.Join(fields, ", ")+" LIMIT 1")
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		read[name] = settingSQL(name, rows[0][i])
	}
	return read, nil
}

var (
	numericSetting = regexp.MustCompile(`^-?\d+(\.\d+)?(e[+-]\d+)?$`)
	plainSetting   = regexp.MustCompile(`^[\w +:,./=-]+$`)
)

// settingSQL writes a value in a form that no sql_mode or character set reads otherwise.
func settingSQL(name string, value driver.Value) string {
	written := exact.Printed(value)
	switch isRole := name == sqltext.Role; {
	case isRole && value == nil:
		return "NONE"
	case isRole && written != "NONE" && !strings.HasPrefix(written, "`"): // MariaDB gives a bare name
		return sqltext.Quote(written)
	case isRole || numericSetting.MatchString(written):
		return written
	case value == nil:
		return "NULL"
	case plainSetting.MatchString(written):
		return "_ascii'" + written + "'"
	}
	return fmt.Sprintf("X'%x'", written)
}

// nonDefaultVariables names the variables in which the connection differs from its server's defaults.
func (c *serverConn) nonDefaultVariables(ctx context.Context) (names []string, err error) {
	const tooBigSelect = 1104
	var shown [2][][]driver.Value
	for i, scope := range []string{"GLOBAL", "SESSION"} {
		shown[i], err = c.all(ctx, "SHOW "+scope+" VARIABLES")
		if fault.Is(err, tooBigSelect) {
			return []string{"max_join_size", "sql_big_selects"}, nil
		} else if err != nil {
			return nil, err
		}
	}
	defaults := map[string]string{"sql_log_bin": "ON"}
	for _, row := range shown[0] {
		defaults[exact.Printed(row[0])] = exact.Printed(row[1])
	}
	for _, row := range shown[1] {
		if value, ok := defaults[exact.Printed(row[0])]; ok && value != exact.Printed(row[1]) {
			names = append(names, exact.Printed(row[0]))
		}
	}
	return names, nil
}

// apply sets the variables in which the connection differs from wanted.
func (c *serverConn) apply(ctx context.Context, wanted settings) error {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(wanted)), func(name string) bool { return slices.Contains(unsharedVariables, name) })
	has, err := c.readSettings(ctx, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return c.settings[name] != "" }))
	if err != nil {
		return err
	}
	maps.Copy(has, c.settings)
	c.settings = has
	// In this order a character set comes before its collation, and max_join_size before sql_big_selects, which it resets.
	for _, name := range names {
		if has[name] == "" || has[name] == wanted[name] {
			continue
		}
		assignment := "SET SESSION " + sqltext.Quote(name) + " = "
		if name == sqltext.Role {
			assignment = "SET ROLE "
		}
		if err := c.do(ctx, assignment+wanted[name]); fault.Server(err) != nil {
			return c.server.Failed(fmt.Errorf("it refuses the %s that the session has on the main server: %w", name, err))
		} else if err != nil {
			return err
		}
		has[name] = wanted[name]
		if name == "max_join_size" {
			has["sql_big_selects"] = "unknown"
		}
		c.kept.Purge() // a prepared statement keeps the settings of its time
	}
	return nil
}

// changedSettings returns the settings that the connection has other than it was given.
func (c *serverConn) changedSettings(ctx context.Context) (settings, error) {
	given := c.settings
	has, err := c.readSettings(ctx, slices.Sorted(maps.Keys(given)))
	c.settings, c.ranStored = has, false
	changed := maps.Clone(has)
	maps.DeleteFunc(changed, func(name, value string) bool { return given[name] == value })
	if err != nil || len(changed) > 0 {
		c.snapshot = nil // so that it is given the session's settings again
	}
	return changed, err
}
