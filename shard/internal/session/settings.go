package session

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// settings maps system variables to their values in one session, written as SQL.
type settings map[string]string

// The variables that decide what a statement gives or stores, or how long a session lasts.
// They are kept alike on all of a session's connections, even where the servers' defaults differ.
var commonVariables = []string{
	"time_zone", "sql_mode", "character_set_client", "character_set_results", "collation_connection",
	"foreign_key_checks", "unique_checks", "sql_safe_updates", "sql_auto_is_null", "explicit_defaults_for_timestamp",
	"div_precision_increment", "group_concat_max_len", "max_sort_length", "default_week_format", "lc_time_names", "wait_timeout",
}

// A flavor has what differs between the sessions of MySQL, MariaDB and Vitess.
type flavor struct {
	isolation, readOnly string   // the names of two variables
	variables           []string // beside commonVariables
	evaluate            string   // the verb of a statement that is sent for the effect of a function
	// These say whether it has ROLLBACK AND CHAIN, SET timestamp, and a use for a second connection that reads uncommitted rows.
	chains, setsClock, readsDirty bool
}

var (
	mysqlFlavor = &flavor{
		isolation: "transaction_isolation", readOnly: "transaction_read_only", evaluate: "DO", chains: true, setsClock: true, readsDirty: true,
		variables: []string{"transaction_isolation", "block_encryption_mode", "cte_max_recursion_depth", "windowing_use_high_precision"},
	}
	mariaDBFlavor = &flavor{
		isolation: "tx_isolation", readOnly: "tx_read_only", evaluate: "DO", chains: true, setsClock: true, readsDirty: true,
		variables: append([]string{"tx_isolation", "check_constraint_checks", "max_recursive_iterations", "default_regex_flags"}, idleLimits...),
	}
	vitessFlavor = &flavor{isolation: "transaction_isolation", readOnly: "transaction_read_only", evaluate: "SELECT"}
)

func (f *Factory) flavor() *flavor {
	switch env := cmp.Or(f.primary, f).env.Load(); {
	case env.Vitess:
		return vitessFlavor
	case env.Mode.MariaDB:
		return mariaDBFlavor
	}
	return mysqlFlavor
}

// idleLimits are MariaDB's timeouts beside wait_timeout. Zero switches one off.
var idleLimits = []string{"idle_transaction_timeout", "idle_readonly_transaction_timeout", "idle_write_transaction_timeout"}

// idleLimit returns the shortest time after which a server may end an idle session.
func (s settings) idleLimit() time.Duration {
	shortest, _ := strconv.Atoi(s["wait_timeout"])
	for _, name := range idleLimits {
		if seconds, _ := strconv.Atoi(s[name]); seconds > 0 {
			shortest = min(shortest, seconds)
		}
	}
	return time.Duration(shortest) * time.Second
}

// unsharedVariables never pass from the caller's connection to another.
var unsharedVariables = []string{
	// The plugin decides how transactions end there, and must get whole results.
	"autocommit", "completion_type", "sql_select_limit",
	// They belong to one connection, database or server.
	"insert_id", "last_insert_id", "identity", "rand_seed1", "rand_seed2", "pseudo_thread_id",
	"character_set_database", "collation_database", "server_id", "gtid_next", "gtid_seq_no", "gtid_domain_id",
	// A session cannot set them.
	"max_allowed_packet", "net_buffer_length", "max_user_connections",
}

// clockVariable is the one that fixes NOW(). While the clock runs, its value is runningClock.
const clockVariable, runningClock = "timestamp", "DEFAULT"

func (s settings) stopsClock() bool {
	return s[clockVariable] != "" && s[clockVariable] != runningClock
}

// covers reports whether a connection that is given s would keep nothing of the settings that it has.
func (s settings) covers(has settings, outside bool) bool {
	for name := range has {
		if s[name] == "" && (!outside || name != "lock_wait_timeout" && !slices.Contains(sqltext.TransactionSettings, name)) {
			return false
		}
	}
	return true
}

// Errors for a name that is not one of a session's variables.
const unknownVariable, globalVariable = 1193, 1238

// readSettings leaves out the names that the server does not know.
func (c *serverConn) readSettings(ctx context.Context, names []string) (settings, error) {
	read, err := c.readVariables(ctx, names)
	if err != nil || read[clockVariable] == "" {
		return read, err
	}
	again, err := c.readVariables(ctx, []string{clockVariable}) // only a second look tells whether it has been stopped
	if err != nil {
		return nil, err
	}
	if again[clockVariable] != read[clockVariable] {
		read[clockVariable] = runningClock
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
	if fault.Is(err, unknownVariable, globalVariable) { // find out which by asking for each alone
		for i := 0; len(names) > 1 && i < len(names); i++ {
			one, err := c.readVariables(ctx, names[i:i+1])
			if err != nil {
				return nil, err
			}
			maps.Copy(read, one)
		}
		return read, nil
	} else if err != nil {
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
		c.version = nil // so that it is given the session's settings again
	}
	return changed, err
}
