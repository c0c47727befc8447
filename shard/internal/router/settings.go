package router

import (
	"context"
	"database/sql/driver"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// settings maps system variables to their values in one session, written as SQL.
type settings map[string]string

// The variables that decide what a statement gives or stores, or how long a session lasts.
// They are kept alike on all of a session's links, even where the servers' defaults differ.
var (
	commonVariables = []string{
		"time_zone", "sql_mode", "character_set_client", "character_set_results", "collation_connection",
		"foreign_key_checks", "unique_checks", "sql_safe_updates", "sql_auto_is_null", "explicit_defaults_for_timestamp",
		"div_precision_increment", "group_concat_max_len", "max_sort_length", "default_week_format", "lc_time_names", "wait_timeout",
	}
	mysqlVariables   = []string{"transaction_isolation", "block_encryption_mode", "cte_max_recursion_depth", "windowing_use_high_precision"}
	mariaDBVariables = slices.Concat([]string{"tx_isolation", "check_constraint_checks", "max_recursive_iterations", "default_regex_flags"}, idleLimits)
)

// unsharedVariables never pass from the main link to another.
var unsharedVariables = []string{
	// The router decides how transactions end there, and must get whole results.
	"autocommit", "completion_type", "sql_select_limit",
	// They belong to one connection, database or server.
	"insert_id", "last_insert_id", "identity", "rand_seed1", "rand_seed2", "pseudo_thread_id",
	"character_set_database", "collation_database", "server_id", "gtid_next", "gtid_seq_no", "gtid_domain_id",
	// A session cannot set them.
	"max_allowed_packet", "net_buffer_length", "max_user_connections",
}

// Errors for a name that is not one of a session's variables.
const unknownVariable, globalVariable = 1193, 1238

// The clock is the variable that fixes NOW(). While it runs, its value is runningClock.
const clock, runningClock = "timestamp", "DEFAULT"

func (s settings) stopsClock() bool { return s[clock] != "" && s[clock] != runningClock }

// readSettings leaves out the names that the server does not know.
func (l *link) readSettings(ctx context.Context, names []string) (settings, error) {
	read, err := l.readVariables(ctx, names)
	if fault.Is(err, unknownVariable, globalVariable) {
		read = settings{}
		for _, name := range names {
			one, err := l.readVariables(ctx, []string{name})
			if err != nil && !fault.Is(err, unknownVariable, globalVariable) {
				return nil, err
			}
			maps.Copy(read, one)
		}
	} else if err != nil {
		return nil, err
	}
	if read[clock] != "" { // only a second look tells whether it has been stopped
		again, err := l.readVariables(ctx, []string{clock})
		if err != nil {
			return nil, err
		}
		if again[clock] != read[clock] {
			read[clock] = runningClock
		}
	}
	return read, nil
}

func (l *link) readVariables(ctx context.Context, names []string) (settings, error) {
	read := settings{}
	if len(names) == 0 {
		return read, nil
	}
	fields := make([]string, len(names))
	for i, name := range names {
		if fields[i] = "@@session." + sqltext.Quote(name); name == sqltext.Role {
			fields[i] = "CURRENT_ROLE()"
		}
	}
	rows, err := l.all(ctx, plan.Statement{SQL: "SELECT " + strings.Join(fields, ", ") + " LIMIT 1"}, false)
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
	written := text(value)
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

// departures names the variables in which the link's session differs from its server's defaults.
func (l *link) departures(ctx context.Context) (names []string, err error) {
	const tooBigSelect = 1104
	var shown [2][][]driver.Value
	for i, scope := range []string{"GLOBAL", "SESSION"} {
		shown[i], err = l.all(ctx, plan.Statement{SQL: "SHOW " + scope + " VARIABLES"}, false)
		if fault.Is(err, tooBigSelect) {
			return []string{"max_join_size", "sql_big_selects"}, nil
		} else if err != nil {
			return nil, err
		}
	}
	defaults := map[string]string{"sql_log_bin": "ON"}
	for _, row := range shown[0] {
		defaults[text(row[0])] = text(row[1])
	}
	for _, row := range shown[1] {
		if value, ok := defaults[text(row[0])]; ok && value != text(row[1]) {
			names = append(names, text(row[0]))
		}
	}
	return names, nil
}

// adopt sets the variables in which the link differs from wanted.
func (l *link) adopt(ctx context.Context, wanted settings) error {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(wanted)), func(name string) bool { return slices.Contains(unsharedVariables, name) })
	has, err := l.readSettings(ctx, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return l.settings[name] != "" }))
	if err != nil {
		return err
	}
	maps.Copy(has, l.settings)
	l.settings = has
	// In this order a character set comes before its collation, and max_join_size before sql_big_selects, which it resets.
	for _, name := range names {
		if has[name] == "" || has[name] == wanted[name] {
			continue
		}
		assignment := "SET SESSION " + sqltext.Quote(name) + " = "
		if name == sqltext.Role {
			assignment = "SET ROLE "
		}
		if err := l.do(ctx, assignment+wanted[name]); fault.Server(err) != nil {
			return l.server.Failed(fmt.Errorf("it refuses the %s that the session has on the main server: %w", name, err))
		} else if err != nil {
			return err
		}
		has[name] = wanted[name]
		if name == "max_join_size" {
			has["sql_big_selects"] = "unknown"
		}
		l.kept.Purge() // a prepared statement keeps the settings of its time
	}
	return nil
}
