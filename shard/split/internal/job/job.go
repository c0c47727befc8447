// Package job stores how far a split has come, and which tables splits have left behind.
//
// A job is an unfinished split: a row of gormshard_splits. Its checkpoint is the last key that was copied,
// with a position in each binlog. A retired table is one that is out of use and that cleanup may drop:
// a row of gormshard_retired.
//
// The invariant is that a checkpoint is never ahead of the work, so a run may always resume from it.
package job

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// Format is the version of a row, unless it is a job whose layouts need the catalog's newer format. That job
// has that version, so that a shardctl which cannot place its rows refuses to work while it exists.
const Format = 1

const nameColumn = "VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL"

const createSplits = `CREATE TABLE IF NOT EXISTS gormshard_splits (
	name    ` + nameColumn + ` PRIMARY KEY,
	format  INT NOT NULL,
	ordered BOOL NOT NULL DEFAULT FALSE,
	job     MEDIUMTEXT CHARACTER SET utf8mb4 NOT NULL
) ENGINE=InnoDB`

// A Phase is what a split was last doing.
type Phase string

// The phases.
const (
	Creating  Phase = "creating"
	Copying   Phase = "copying"
	Comparing Phase = "comparing"
	Postponed Phase = "postponed"
	Cutting   Phase = "cutting over"
	Aborting  Phase = "aborting"
)

// A Job is an unfinished split. The JSON form is stored.
type Job struct {
	Table   string         `json:"-"`
	From    *layout.Layout `json:"from"` // nil for a plain table
	To      *layout.Layout `json:"to"`
	Offline bool           `json:"offline"`
	Schema  string         `json:"schema"` // the fingerprint of the sources
	Phase   Phase          `json:"phase"`
	// Through is the primary key up to which rows are copied, unless Copied says that all are.
	Through table.Row `json:"through"`
	Copied  bool      `json:"copied"`
	Rows    int64     `json:"rows"`
	Total   int64     `json:"total"` // an estimate
	// Positions says, by server, where the changes begin that are not applied yet.
	Positions map[string]binlog.Position `json:"positions"`
	Saved     time.Time                  `json:"saved"`
}

// NewLookups returns the lookups that the split builds. A reshard keeps those that the source has.
func (j *Job) NewLookups() []layout.Unique {
	if j.From != nil && j.From.Shards > 1 {
		return nil
	}
	return j.To.Uniques
}

// Setup makes the tables of this package.
func Setup(ctx context.Context, db catalog.DB) error {
	_, err := db.ExecContext(ctx, createSplits)
	if err == nil {
		_, err = db.ExecContext(ctx, createRetired)
	}
	return err
}

// All returns every job, by table. A row that cannot be understood spoils no other: its error is put in unreadable.
func All(ctx context.Context, main *server.Server, unreadable map[string]error) (map[string]*Job, error) {
	records, err := main.Records(ctx, "SELECT name, format, job FROM gormshard_splits")
	if err != nil && !fault.Is(err, fault.NoSuchTable) {
		return nil, err
	}
	jobs := map[string]*Job{}
	for _, record := range records {
		j := &Job{Table: record["name"]}
		if err := errors.Join(j.decode(record["job"]), checkFormat(record, catalog.FormatOf(j.From, j.To))); err != nil {
			unreadable[j.Table] = fmt.Errorf("its row in gormshard_splits: %w", err)
			continue
		}
		jobs[j.Table] = j
	}
	return jobs, nil
}

func checkFormat(record server.Record, want int) error {
	if record.Int("format") != int64(want) {
		return fmt.Errorf("it has format version %s and this release reads %d; upgrade shardctl", record["format"], want)
	}
	return nil
}

func (j *Job) decode(stored string) error {
	if err := json.Unmarshal([]byte(stored), j); err != nil {
		return err
	}
	if j.To == nil {
		return errors.New("it has no target")
	}
	j.To.Table = j.Table
	if j.From == nil {
		return j.To.Validate()
	}
	j.From.Table = j.Table
	return errors.Join(j.From.Validate(), j.To.Validate())
}

// Load returns a table's job, or nil.
func Load(ctx context.Context, main *server.Server, name string) (*Job, error) {
	unreadable := map[string]error{}
	jobs, err := All(ctx, main, unreadable)
	return jobs[name], cmp.Or(err, unreadable[name])
}

// Save writes the job.
func (j *Job) Save(ctx context.Context, db catalog.DB) error {
	j.Saved = time.Now().UTC().Truncate(time.Second)
	stored, err := json.Marshal(j)
	if err == nil {
		_, err = db.ExecContext(ctx, "INSERT INTO gormshard_splits (name, format, job) VALUES (?, ?, ?) ON DUPLICATE KEY UPDATE job = VALUES(job)",
			j.Table, catalog.FormatOf(j.From, j.To), string(stored))
	}
	if err != nil {
		return fmt.Errorf("save the checkpoint: %w", err)
	}
	return nil
}

// Remove deletes the job.
func (j *Job) Remove(ctx context.Context, db catalog.DB) error {
	_, err := db.ExecContext(ctx, "DELETE FROM gormshard_splits WHERE name = ?", j.Table)
	return err
}

// Order says whether a postponed cut-over is to go ahead.
func Order(ctx context.Context, db catalog.DB, name string, ordered bool) error {
	_, err := db.ExecContext(ctx, "UPDATE gormshard_splits SET ordered = ? WHERE name = ?", ordered, name)
	return err
}

// Ordered reports what Order has said.
func Ordered(ctx context.Context, db *sql.DB, name string) (ordered bool, err error) {
	err = db.QueryRowContext(ctx, "SELECT ordered FROM gormshard_splits WHERE name = ?", name).Scan(&ordered)
	return ordered, err
}

const createRetired = `CREATE TABLE IF NOT EXISTS gormshard_retired (
	name     ` + nameColumn + `,
	server   ` + nameColumn + `,
	physical ` + nameColumn + `,
	format   INT NOT NULL,
	PRIMARY KEY (server, physical)
) ENGINE=InnoDB`

// An Old is a table that is no longer in use.
type Old struct{ Server, Name string }

// Retire notes one or more tables that cleanup may drop.
func Retire(ctx context.Context, db catalog.DB, name string, parts []table.Part) error {
	var args []any
	for _, p := range parts {
		args = append(args, name, p.Server.Name, p.Name, Format)
	}
	_, err := db.ExecContext(ctx, "REPLACE INTO gormshard_retired VALUES (?, ?, ?, ?)"+strings.Repeat(", (?, ?, ?, ?)", len(parts)-1), args...)
	return err
}

// Forget takes a table off the list.
func Forget(ctx context.Context, db catalog.DB, p table.Part) error {
	_, err := db.ExecContext(ctx, "DELETE FROM gormshard_retired WHERE server = ? AND physical = ?", p.Server.Name, p.Name)
	return err
}

// Retired lists the old tables, by logical table. It treats a row that it cannot understand as All does.
func Retired(ctx context.Context, main *server.Server, unreadable map[string]error) (map[string][]Old, error) {
	records, err := main.Records(ctx, "SELECT name, server, physical, format FROM gormshard_retired ORDER BY physical, server")
	if err != nil && !fault.Is(err, fault.NoSuchTable) {
		return nil, err
	}
	old := map[string][]Old{}
	for _, record := range records {
		if err := checkFormat(record, Format); err != nil {
			unreadable[record["name"]] = fmt.Errorf("the row of %s in gormshard_retired: %w", record["physical"], err)
		}
		old[record["name"]] = append(old[record["name"]], Old{record["server"], record["physical"]})
	}
	return old, nil
}
