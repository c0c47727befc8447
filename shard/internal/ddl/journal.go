package ddl

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// journalTable has a row for each ALTER that has begun, and whose caller has not been told that it has ended.
// No shard can tell whether it has had an arbitrary statement, and some do harm if they are given twice.
const journalTable = "gormshard_ddl"

const createJournal = "CREATE TABLE IF NOT EXISTS " + journalTable + ` (
	name      VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
	digest    CHAR(32) CHARACTER SET ascii NOT NULL,
	format    INT NOT NULL,
	finished  BOOL NOT NULL,
	statement LONGBLOB NOT NULL,
	progress  TEXT CHARACTER SET utf8mb4 NOT NULL,
	PRIMARY KEY (name, digest)
) ENGINE=InnoDB`

const journalFormat = 1

// decisive lists the variables that must be the same for all shards, whichever session finishes a statement.
var decisive = []string{
	"sql_mode", "time_zone", "foreign_key_checks", "character_set_client", "character_set_results", "collation_connection",
}

// A record is one row of the journal.
type record struct {
	table, digest, statement string
	// finished is true if another migration has finished it. Its own caller may still come back for the answer.
	finished bool
	progress progress
}

// progress is stored as JSON.
type progress struct {
	Generation int `json:"generation"`
	// Shard is the one that is being changed; those before it are done. Definition is the Fingerprint that it had
	// before, so it is done if it has another. Once Shard is past the last one, that is the last one's afterwards.
	Shard      int    `json:"shard"`
	Definition string `json:"definition"`
	// Undo has the unique indexes that the statement adds, if it does nothing else.
	Undo     []string     `json:"undo"`
	Mode     sqltext.Mode `json:"mode"`
	Settings settings     `json:"settings"`
}

// digestOf tells statements apart by their tokens, so a file is the same with other line ends or comments.
func digestOf(text *sqltext.Text) string {
	sum := sha256.New()
	for i := range text.Len() {
		fmt.Fprintf(sum, "%q", text.Token(i))
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}

// A journal is that table, on the connection that holds the migration lock.
type journal struct{ query schema.Query }

func (j journal) load(table string) (records []*record, err error) {
	rows, err := j.query("SELECT digest, format, finished, statement, progress FROM "+journalTable+" WHERE name = ? ORDER BY finished", table)
	if err != nil && !fault.Is(err, fault.NoSuchTable) {
		return nil, fmt.Errorf("shard: table %s: read %s: %w", table, journalTable, err)
	}
	for _, row := range rows {
		finished := exact.Printed(row[2])
		rec := &record{table: table, digest: exact.Printed(row[0]), finished: finished == "1" || finished == "true", statement: exact.Printed(row[3])}
		if format := exact.Printed(row[1]); format != fmt.Sprint(journalFormat) {
			return nil, fmt.Errorf("shard: table %s: its row in %s has format version %s and this release reads %d; upgrade gormshard", table, journalTable, format, journalFormat)
		}
		if json.Unmarshal([]byte(exact.Printed(row[4])), &rec.progress) != nil || len(rec.progress.Settings) == 0 || readDDL(rec.statement, rec.progress.Mode) == nil {
			return nil, fmt.Errorf("shard: table %s: its row in %s is damaged; make the shards alike, and delete that row", table, journalTable)
		}
		records = append(records, rec)
	}
	return records, nil
}

func (j journal) store(rec *record) error {
	stored, err := json.Marshal(rec.progress)
	if err != nil {
		return err
	}
	replace := func() error {
		_, err := j.query("REPLACE INTO "+journalTable+" (name, digest, format, finished, statement, progress) VALUES (?, ?, ?, ?, UNHEX(?), ?)",
			rec.table, rec.digest, journalFormat, rec.finished, fmt.Sprintf("%x", rec.statement), string(stored))
		return err
	}
	if err = replace(); fault.Is(err, fault.NoSuchTable) {
		if _, err = j.query(createJournal); err == nil {
			err = replace()
		}
	}
	if err != nil {
		return fmt.Errorf("shard: table %s: write %s: %w", rec.table, journalTable, err)
	}
	return nil
}

// remove deletes one record of a table, or all if digest is empty.
func (j journal) remove(table, digest string) error {
	_, err := j.query("DELETE FROM "+journalTable+" WHERE name = ? AND ? IN (digest, '')", table, digest)
	if err != nil && !fault.Is(err, fault.NoSuchTable) {
		return fmt.Errorf("shard: table %s: write %s: %w", table, journalTable, err)
	}
	return nil
}

// Unfinished returns the tables on which an ALTER is running or was interrupted.
func Unfinished(ctx context.Context, main catalog.DB) ([]string, error) {
	tables, err := sqlrows.Strings(ctx, main, "SELECT DISTINCT name FROM "+journalTable+" WHERE NOT finished")
	if err != nil && !fault.Is(err, fault.NoSuchTable) {
		return nil, fmt.Errorf("shard: read %s: %w", journalTable, err)
	}
	return tables, nil
}

// onShard runs body with a shard's fingerprint, while the connection to its server has some settings.
//
// A server goes on with the statement of a client that has gone. So each is sent under a
// lock on its own server, which the next attempt waits for before it looks at the shard.
func onShard(t Target, s settings, body func(definition string) error) error {
	conn, err := t.runner.db.own(t.server)
	if err != nil {
		return err
	}
	return catalog.UnderLock(t.runner.ctx, conn, func() error {
		return s.during(t.query, func() error {
			definition, err := t.fingerprint()
			if err != nil {
				return err
			}
			return body(definition)
		})
	})
}

// checkRepeatable refuses a statement that leaves the definition as it was, yet would do harm if a shard got it twice.
func (o outcome) checkRepeatable(l *layout.Layout) error {
	for from, to := range o.statement.Moves() {
		if to != "" && o.before.table.Column(from) != nil {
			return fault.New(fault.ErrUnsupported, "table %s: no shard would show whether it has had this exchange of %s and %s; rename them in two statements", l.Table, from, to)
		}
	}
	return nil
}
