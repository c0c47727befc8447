package job

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// familyFormat is that of the rows of a family or an unsplit. Any other row has the format that its layouts have
// in the catalog. The first release reads only format 1, and refuses to work on a table whose row has another.
const familyFormat = 2

// handoverFormat is that of the rows of a hand-over.
const handoverFormat = 3

const nameColumn = "VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL"

const createSplits = `CREATE TABLE IF NOT EXISTS gormshard_splits (
	name    ` + nameColumn + ` PRIMARY KEY,
	format  INT NOT NULL,
	ordered BOOL NOT NULL DEFAULT FALSE,
	job     MEDIUMTEXT CHARACTER SET utf8mb4 NOT NULL
) ENGINE=InnoDB`

// Setup makes the tables of this package.
func Setup(ctx context.Context, db catalog.DB) error {
	_, err := db.ExecContext(ctx, createSplits)
	if err == nil {
		_, err = db.ExecContext(ctx, createRetired)
	}
	return err
}

// A row is the stored form of one member, with what is common to its job.
type row struct {
	From      *layout.Layout             `json:"from"`
	To        *layout.Layout             `json:"to"`
	Offline   bool                       `json:"offline"`
	Schema    string                     `json:"schema"`
	Phase     Phase                      `json:"phase"`
	Through   table.Row                  `json:"through"`
	Copied    bool                       `json:"copied"`
	Rows      int64                      `json:"rows"`
	Total     int64                      `json:"total"`
	Positions map[string]binlog.Position `json:"positions"`
	Saved     time.Time                  `json:"saved"`
	// Only familyFormat has the next two.
	Family []string `json:"family,omitempty"`
	Plain  bool     `json:"plain,omitempty"`
	// Only handoverFormat has the rest. It lists no family: that is all the rows with its token.
	Destination    *Destination `json:"destination,omitempty"`
	Pinned         bool         `json:"pinned,omitempty"`
	UniquePerShard bool         `json:"unique_per_shard,omitempty"`
}

func checkFormat(record server.Record, newest int64) error {
	if format := record.Int("format"); format < 1 || format > newest {
		return fmt.Errorf("it has format version %s and this release reads up to %d; upgrade shardctl", record["format"], newest)
	}
	return nil
}

const perhapsNewer = "if a newer shardctl has written it, upgrade this one"

func decode(record server.Record) (r row, err error) {
	name := record["name"]
	if err := checkFormat(record, handoverFormat); err != nil {
		return r, err
	}
	decoder := json.NewDecoder(strings.NewReader(record["job"]))
	decoder.DisallowUnknownFields() // one could change what is to be copied, and saving would erase it
	if err := decoder.Decode(&r); err != nil {
		return r, fmt.Errorf("%w; %s", err, perhapsNewer)
	}
	if r.Family == nil {
		r.Family = []string{name}
	}
	if r.To == nil || r.Plain && r.From == nil || !slices.Contains(r.Family, name) {
		return r, errors.New("it lacks a layout, or its own name; " + perhapsNewer)
	}
	r.To.Table = name
	if r.From == nil {
		return r, r.To.Validate()
	}
	r.From.Table = name
	return r, errors.Join(r.From.Validate(), r.To.Validate())
}

// All returns every job, by each of its tables. A row that cannot be understood spoils only its own job: the error is put in unreadable.
func All(ctx context.Context, main *server.Server, unreadable map[string]error) (map[string]*Job, error) {
	records, err := main.Records(ctx, "SELECT name, format, job FROM gormshard_splits")
	if err != nil && !fault.Is(err, fault.NoSuchTable) {
		return nil, err
	}
	rows, jobs := map[string]row{}, map[string]*Job{}
	for _, record := range records {
		if r, err := decode(record); err != nil {
			unreadable[record["name"]] = fmt.Errorf("its row in gormshard_splits: %w", err)
		} else {
			rows[record["name"]] = r
		}
	}
	handovers := map[string]*Job{}
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		r := rows[name]
		if r.Destination != nil {
			j := cmp.Or(handovers[r.Destination.Token], r.job())
			j.Members = append(j.Members, r.member(name))
			handovers[r.Destination.Token], jobs[name] = j, j
		} else if jobs[name], err = assemble(r, rows); err != nil {
			delete(jobs, name)
			unreadable[name] = err
		}
	}
	return jobs, nil
}

func (r row) job() *Job {
	return &Job{Destination: r.Destination, Offline: r.Offline, Phase: r.Phase, Positions: r.Positions, Saved: r.Saved}
}

func (r row) member(name string) *Member {
	return &Member{
		Table: name, From: r.From, To: r.To, Plain: r.Plain, Schema: r.Schema, Through: r.Through, Copied: r.Copied, Rows: r.Rows, Total: r.Total,
		Pinned: r.Pinned, UniquePerShard: r.UniquePerShard,
	}
}

func assemble(common row, rows map[string]row) (*Job, error) {
	j := common.job()
	for _, name := range common.Family {
		r := rows[name]
		if !slices.Equal(r.Family, common.Family) {
			return nil, fmt.Errorf("it is being moved with %s, whose row in gormshard_splits is missing or cannot be read", name)
		}
		j.Members = append(j.Members, r.member(name))
	}
	return j, nil
}

// Load returns the job that has one of the tables, or nil. It refuses tables of two jobs.
func Load(ctx context.Context, main *server.Server, names ...string) (found *Job, err error) {
	unreadable := map[string]error{}
	jobs, err := All(ctx, main, unreadable)
	for _, name := range names {
		if err = cmp.Or(err, unreadable[name]); err != nil {
			return nil, err
		}
		if found != nil && jobs[name] != nil && found.Member(name) == nil {
			return nil, fmt.Errorf("%s and %s are in different unfinished splits; finish or abort each by itself", found.Members[0].Table, name)
		}
		found = cmp.Or(found, jobs[name])
	}
	return found, nil
}

// Save writes the job, in one statement.
func (j *Job) Save(ctx context.Context, db catalog.DB) error {
	j.Saved = time.Now().UTC().Truncate(time.Second)
	var args []any
	for _, m := range j.Members {
		r, format := row{
			From: m.From, To: m.To, Plain: m.Plain, Schema: m.Schema, Through: m.Through, Copied: m.Copied, Rows: m.Rows, Total: m.Total,
			Offline: j.Offline, Phase: j.Phase, Positions: j.Positions, Saved: j.Saved,
			Destination: j.Destination, Pinned: m.Pinned, UniquePerShard: m.UniquePerShard,
		}, catalog.FormatOf(m.From, m.To)
		if j.Destination != nil {
			format = handoverFormat
		} else if len(j.Members) > 1 || m.Plain {
			r.Family, format = j.Tables(), familyFormat
		}
		stored, err := json.Marshal(r)
		if err != nil {
			return err
		}
		args = append(args, m.Table, format, string(stored))
	}
	values := strings.Repeat(", (?, ?, ?)", len(j.Members))[1:]
	if _, err := db.ExecContext(ctx, "INSERT INTO gormshard_splits (name, format, job) VALUES"+values+" ON DUPLICATE KEY UPDATE job = VALUES(job)", args...); err != nil {
		return fmt.Errorf("save the checkpoint: %w", err)
	}
	return nil
}

// execOnRows runs a statement on the job's rows.
func (j *Job) execOnRows(ctx context.Context, db catalog.DB, statement string, args ...any) error {
	for _, m := range j.Members {
		args = append(args, m.Table)
	}
	_, err := db.ExecContext(ctx, statement+" WHERE name IN ("+strings.Repeat(",?", len(j.Members))[1:]+")", args...)
	return err
}

// Remove deletes the job.
func (j *Job) Remove(ctx context.Context, db catalog.DB) error {
	return j.execOnRows(ctx, db, "DELETE FROM gormshard_splits")
}

// Order says whether a postponed cut-over is to go ahead.
func (j *Job) Order(ctx context.Context, db catalog.DB, ordered bool) error {
	return j.execOnRows(ctx, db, "UPDATE gormshard_splits SET ordered = ?", ordered)
}

// Ordered reports what Order has said.
func (j *Job) Ordered(ctx context.Context, db *sql.DB) (ordered bool, err error) {
	err = db.QueryRowContext(ctx, "SELECT ordered FROM gormshard_splits WHERE name = ?", j.Members[0].Table).Scan(&ordered)
	return ordered, err
}
