package session

import (
	"strconv"
	"time"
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

// A flavor has the names of the variables in which MySQL and MariaDB differ.
type flavor struct {
	isolation, readOnly string
	variables           []string // beside commonVariables
}

var (
	mysqlFlavor = flavor{"transaction_isolation", "transaction_read_only",
		[]string{"transaction_isolation", "block_encryption_mode", "cte_max_recursion_depth", "windowing_use_high_precision"}}
	mariaDBFlavor = flavor{"tx_isolation", "tx_read_only",
		append([]string{"tx_isolation", "check_constraint_checks", "max_recursive_iterations", "default_regex_flags"}, idleLimits...)}
)

func (f *Factory) flavor() flavor {
	if f.Env().Mode.MariaDB {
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
