package sqlpool

// These set up a session that writes and wants no gap locks. Under
// binlog_format=STATEMENT a server refuses every write at such a level (error 1665),
// so there the session repeats its reads instead. Each product runs one of the comments.
const (
	ReadCommitted   = unlessStatementBinlog + "'READ-COMMITTED')"
	ReadUncommitted = unlessStatementBinlog + "'READ-UNCOMMITTED')"

	unlessStatementBinlog = "SET SESSION /*!80000 transaction_isolation */ /*M! tx_isolation */ = " +
		"IF(@@log_bin AND @@binlog_format = 'STATEMENT', 'REPEATABLE-READ', "
)
