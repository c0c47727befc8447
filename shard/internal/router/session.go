package router

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// session is what the caller's statements have done to the main link's state.
type session struct {
	env      plan.Env
	envKnown bool
	// customised is true once a statement may have changed a setting.
	customised bool
	// mayBeInTx is true if SQL, rather than BeginTx, may have opened a transaction.
	mayBeInTx bool

	changes changes

	wroteShards bool // the last statement did
	// calledStored is true if the last statement gave a stored function to the shards.
	calledStored bool
	lastID
}

func readEnv(ctx context.Context, main *link) (env plan.Env, autocommit bool, err error) {
	rows, err := main.all(ctx, plan.Statement{
		SQL: "SELECT DATABASE(), @@character_set_client, @@sql_mode, @@lower_case_table_names, VERSION(), @@autocommit, @@sql_select_limit < 1 << 32, @@sql_safe_updates, @@completion_type, @@wait_timeout LIMIT 1",
	}, false)
	if err != nil {
		return env, false, err
	}
	row := rows[0]
	if text(row[8]) != "NO_CHAIN" {
		if err := main.do(ctx, noChain); err != nil {
			return env, false, err
		}
	}
	// With one server nothing else may start the heartbeat, and only a short timeout needs it.
	if limit := (settings{"wait_timeout": text(row[9])}).idleLimit(); limit < time.Minute && !main.named {
		main.heartbeat.setTimeout(limit)
	}
	modes := strings.Split(text(row[2]), ",")
	return plan.Env{
		Current: text(row[0]), Charset: text(row[1]),
		FoldCase:    text(row[3]) != "0",
		FullGroupBy: slices.Contains(modes, "ONLY_FULL_GROUP_BY"), CutsResults: text(row[6]) == "1", SafeUpdates: text(row[7]) == "1",
		Strict: slices.Contains(modes, "STRICT_TRANS_TABLES") || slices.Contains(modes, "STRICT_ALL_TABLES"),
		Mode: sqltext.Mode{
			MariaDB:            strings.Contains(text(row[4]), "MariaDB"),
			ANSIQuotes:         slices.Contains(modes, "ANSI_QUOTES"),
			NoBackslashEscapes: slices.Contains(modes, "NO_BACKSLASH_ESCAPES"),
			PipesAsConcat:      slices.Contains(modes, "PIPES_AS_CONCAT"),
			HighNotPrecedence:  slices.Contains(modes, "HIGH_NOT_PRECEDENCE"),
		},
	}, text(row[5]) == "1", nil
}

// learnEnv reads the settings that decide what SQL text means.
func (c *conn) learnEnv(ctx context.Context) error {
	main := c.links[0]
	if c.envKnown {
		return nil
	}
	if main == nil || main.broken {
		c.env = c.router.Env()
		return nil
	}
	env, autocommit, err := readEnv(ctx, main)
	if err != nil {
		return c.noteError(main, err)
	}
	if env.Home = c.router.Env().Home; env != c.env {
		c.eachLink(func(l *link) { l.kept.Purge() }) // a prepared statement keeps the settings of its time
	}
	c.env, c.envKnown, c.mayBeInTx = env, true, c.mayBeInTx || !autocommit
	if !c.customised {
		c.router.fresh.Store(&env)
	}
	return nil
}

var errSelectLimit = fault.New(fault.ErrUnsupported, "sql_select_limit would cut the plugin's own reads short; leave it at DEFAULT, and use LIMIT")

// In these encodings the second byte of a character can be a backslash or a quote.
var ambiguousCharsets = []string{"gbk", "gb18030", "big5", "sjis", "cp932"}

func (c *conn) checkEncoding(sql string) error {
	if slices.Contains(ambiguousCharsets, c.env.Charset) && strings.ContainsFunc(sql, func(r rune) bool { return r >= 0x80 }) {
		return fault.New(fault.ErrUnsupported, "SQL text in %s cannot be read safely; bind the values, or connect with utf8mb4", c.env.Charset)
	}
	return nil
}

// classify says what a statement may do.
func (j *job) classify() (sqltext.Class, error) {
	// Only these characters are read otherwise in another sql_mode, and only a second server makes it matter.
	if j.router.several && j.customised && !j.envKnown && strings.ContainsAny(j.sql, `\"`) {
		if err := j.learnEnv(j.ctx); err != nil {
			return sqltext.Class{}, err
		}
	}
	mode := j.env.Mode
	if !j.customised && !j.envKnown {
		mode = j.router.Env().Mode
	}
	mode.MariaDB = j.router.Env().Mode.MariaDB // which is known even before this session's settings are
	return sqltext.Classify(j.sql, mode), nil
}

// admitClass refuses a statement for the main server alone that should have an effect on all.
func (j *job) admitClass(class sqltext.Class) error {
	switch {
	case class.NextTransaction && j.router.several:
		return fault.New(fault.ErrUnsupported, "SET TRANSACTION would reach only one of the servers; pass sql.TxOptions to db.Transaction or db.Begin")
	case class.Access == sqltext.Control && j.tx.spansServers():
		return fault.New(fault.ErrUnsupported, "%s could commit the main server's part of a transaction that spans servers; run it before or after the transaction",
			cmp.Or(sqltext.Verb(j.sql), "the statement"))
	}
	return nil
}

// noteClass records what a statement may have done to the main link's session. DDL commits even if it fails.
func (c *conn) noteClass(class sqltext.Class, failed bool) {
	c.changes.note(class, failed)
	c.customised = c.customised || class.Session || class.StoredFunction
	if !class.Session {
		return
	}
	c.envKnown, c.mayBeInTx = false, true
	if c.tx != nil {
		c.tx.mayHaveEnded = true
	}
}

// inSQLTransaction reports whether SQL or autocommit=0 has left a transaction open.
func (c *conn) inSQLTransaction(ctx context.Context) (bool, error) {
	if !c.mayBeInTx {
		return false, nil
	}
	main, err := c.link(ctx, c.router.Cluster.Main())
	if err != nil {
		return false, err
	}
	// Outside a transaction a savepoint does not outlast its own statement.
	err = main.do(ctx, "SAVEPOINT "+statementSavepoint)
	if err == nil {
		err = main.do(ctx, "RELEASE SAVEPOINT "+statementSavepoint)
	}
	if fault.Is(err, fault.NoSuchSavepoint) {
		c.mayBeInTx = false
		return false, nil
	}
	return err == nil, c.noteError(main, err)
}
