package sqlpool

// These statements set an isolation level without gap locks for a session that writes. Under
// binlog_format=STATEMENT a server refuses every write at such a level (error 1665), so there they set
// REPEATABLE READ. MySQL and MariaDB name the variable differently, and each runs only its own comment.
const (
	ReadCommitted   = unlessStatementBinlog + "'READ-COMMITTED')"
	ReadUncommitted = unlessStatementBinlog + "'READ-UNCOMMITTED')"

	unlessStatementBinlog = "SET SESSION /*!80000 transaction_isolation */ /*M! tx_isolation */ = " +
		"IF(@@log_bin AND @@binlog_format = 'STATEMENT', 'REPEATABLE-READ', "
)
