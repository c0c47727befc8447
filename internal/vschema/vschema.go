// Package vschema reads and changes the VSchema of a Vitess keyspace, by SQL through vtgate.
//
// A keyspace is Vitess's database, and its VSchema says where each table's rows are. A vindex maps the values of
// some columns to a keyspace ID, which a shard's range holds. A table's first vindex, the primary one, places its
// rows. A lookup vindex keeps its mapping in a table of its own, which Vitess maintains for the table that owns it.
// A table is pinned if its primary vindex gives every row the keyspace ID 0, so that all are in the first shard.
package vschema

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlrows"
)

// DB is a pool or a connection to vtgate.
type DB interface {
	sqlrows.Querier
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// VersionQuery gives the one value that IsVitess takes. vtgate answers it by itself.
const VersionQuery = "SELECT CONCAT(@@version, ' ', @@version_comment) LIMIT 1"

// IsVitess also knows a vtgate that has been given MySQL's version to show, by the revision in its comment.
func IsVitess(version string) bool {
	return strings.Contains(version, "Vitess") || strings.Contains(version, "(Git revision ")
}

// Detect reports whether db leads to vtgate.
func Detect(ctx context.Context, db sqlrows.Querier) (bool, error) {
	version, err := sqlrows.Strings(ctx, db, VersionQuery)
	return IsVitess(strings.Join(version, "")), err
}

// A Vindex is one of a table's.
type Vindex struct {
	Name, Type string
	Columns    []string
	// Owner is the table for which Vitess maintains a lookup.
	Owner  string
	Params map[string]string
}

// Pin returns the primary vindex that keeps a table in the first shard. The column's values do not matter.
func Pin(column string) Vindex {
	return Vindex{Name: "gormshard_first_shard", Type: "null", Columns: []string{column}}
}

// Pinned reports whether a table with these vindexes is all in the first shard, and has no lookup to maintain.
func Pinned(vindexes []Vindex) bool { return len(vindexes) == 1 && vindexes[0].Type == "null" }

// Same reports whether a table places and finds its rows alike with either list. Only the primary vindex has a place in it.
func Same(these, those []Vindex) bool {
	return len(these) == len(those) && (len(these) == 0 || these[0].Equal(those[0])) &&
		!slices.ContainsFunc(these, func(v Vindex) bool { return !slices.ContainsFunc(those, v.Equal) })
}

// Equal reports whether two vindexes have the same definition and the same columns.
func (v Vindex) Equal(other Vindex) bool {
	return v.Name == other.Name && v.Type == other.Type && v.Owner == other.Owner && maps.Equal(v.Params, other.Params) &&
		slices.EqualFunc(v.Columns, other.Columns, strings.EqualFold)
}

// Read returns the vindexes of a table, or none if the VSchema lacks it.
func Read(ctx context.Context, db sqlrows.Querier, table string) (vindexes []Vindex, err error) {
	var v Vindex
	var columns, params string
	err = sqlrows.Each(ctx, db, "SHOW VSCHEMA VINDEXES ON "+quote(table), nil, []any{&columns, &v.Name, &v.Type, &params, &v.Owner}, func() {
		v.Columns, v.Params = strings.Split(columns, ", "), nil
		for param := range strings.SplitSeq(params, "; ") {
			if name, value, ok := strings.Cut(param, "="); ok {
				if v.Params == nil {
					v.Params = map[string]string{}
				}
				v.Params[name] = value
			}
		}
		vindexes = append(vindexes, v)
	})
	if says(err, "VT05005") {
		return nil, nil
	}
	return vindexes, err
}

// A Keyspace is the one that a connection is in.
type Keyspace struct {
	Name string
	// Target is what the connection has named, such as "shop" or "shop@replica".
	Target string
	// Shards are the names of its key ranges, such as "-80", in order.
	Shards []string
	// Unsharded is true if it has one shard and needs no vindexes.
	Unsharded bool
}

// Describe returns the keyspace that db is in.
func Describe(ctx context.Context, db sqlrows.Querier) (k Keyspace, err error) {
	err = sqlrows.Each(ctx, db, "SHOW VITESS_TARGET", nil, []any{&k.Target}, func() {})
	if says(err, "error in your SQL syntax") { // vtgate has passed it on to MySQL
		return k, errors.New("the DSN must name a whole keyspace as its database, and names a shard")
	} else if err != nil {
		return k, err
	}
	if k.Name, _, _ = strings.Cut(k.Target, "@"); k.Name == "" || strings.ContainsAny(k.Name, ":/[") {
		return k, fmt.Errorf("the DSN must name a whole keyspace as its database, and has %q", k.Target)
	}
	shards, err := sqlrows.Strings(ctx, db, "SHOW VITESS_SHARDS")
	for _, shard := range shards {
		if name, ok := strings.CutPrefix(shard, k.Name+"/"); ok {
			k.Shards = append(k.Shards, name)
		}
	}
	slices.Sort(k.Shards)
	if err != nil || len(k.Shards) > 1 {
		return k, err
	} else if len(k.Shards) == 0 {
		return k, fmt.Errorf("no shard of the keyspace %s is serving", k.Name)
	}
	_, rows, err := sqlrows.All(ctx, db, "SHOW VSCHEMA KEYSPACES")
	for _, row := range rows {
		k.Unsharded = k.Unsharded || fmt.Sprintf("%s %s", row[0], row[1]) == k.Name+" false"
	}
	return k, err
}

// ErrLocked reports that vtgate does not let this account change the VSchema.
var ErrLocked = errors.New("vtgate does not allow this account VSchema DDL")

// Add gives a table one more vindex, unless it has one of that name.
func Add(ctx context.Context, db DB, table string, v Vindex) error {
	statement := fmt.Sprintf("ALTER VSCHEMA ON %s ADD VINDEX %s (%s) USING %s", quote(table), quote(v.Name), strings.Join(lists.Map(v.Columns, quote), ", "), quote(v.Type))
	params := lists.Map(slices.Sorted(maps.Keys(v.Params)), func(name string) string { return quote(name) + " = " + quote(v.Params[name]) })
	if v.Owner != "" {
		params = append(params, "owner = "+quote(v.Owner))
	}
	if len(params) > 0 {
		statement += " WITH " + strings.Join(params, ", ")
	}
	return alter(ctx, db, statement, "already defined on table")
}

// Drop takes a vindex from a table, and its definition too if it is a lookup. With its last vindex a table leaves the VSchema.
func Drop(ctx context.Context, db DB, table string, v Vindex) error {
	err := alter(ctx, db, "ALTER VSCHEMA ON "+quote(table)+" DROP VINDEX "+quote(v.Name), "not defined in")
	if err != nil || v.Owner == "" {
		return err
	}
	return alter(ctx, db, "ALTER VSCHEMA DROP VINDEX "+quote(v.Name), "does not exist")
}

// CheckWritable returns ErrLocked if the VSchema cannot be changed. It changes nothing.
func CheckWritable(ctx context.Context, db DB) error {
	return alter(ctx, db, "ALTER VSCHEMA DROP VINDEX gormshard_no_such_vindex", "does not exist")
}

// alter runs VSchema DDL. An error that says done means that there is nothing to do.
func alter(ctx context.Context, db DB, statement, done string) (err error) {
	const attempts = 20 // Vitess refuses a change if another has come since it read the VSchema
	for range attempts {
		switch _, err = db.ExecContext(ctx, statement); {
		case err == nil, says(err, done):
			return nil
		case says(err, "not authorized"), says(err, "connection is read-only"):
			return ErrLocked
		case !says(err, "version was stale"):
			return err
		}
	}
	return err
}

// Lacks reports whether an error is vtgate's for a table that the VSchema does not have, or for a keyspace without any VSchema.
func Lacks(err error) bool {
	return says(err, "table ") && says(err, " not found") || says(err, "does not have exactly one shard")
}

func says(err error, text string) bool {
	server, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && strings.Contains(server.Message, text)
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// A VSchema has the vindexes of each table, the primary one first.
type VSchema map[string][]Vindex

// JSON returns the form that `vtctldclient ApplyVSchema` takes.
func (s VSchema) JSON() []byte {
	type definition struct {
		Type   string            `json:"type"`
		Params map[string]string `json:"params,omitempty"`
		Owner  string            `json:"owner,omitempty"`
	}
	type use struct {
		Name    string   `json:"name"`
		Columns []string `json:"columns"`
	}
	type table struct {
		Vindexes []use `json:"column_vindexes"`
	}
	whole := struct {
		Sharded  bool                  `json:"sharded"`
		Vindexes map[string]definition `json:"vindexes"`
		Tables   map[string]table      `json:"tables"`
	}{true, map[string]definition{}, map[string]table{}}
	for name, vindexes := range s {
		whole.Tables[name] = table{lists.Map(vindexes, func(v Vindex) use {
			whole.Vindexes[v.Name] = definition{v.Type, v.Params, v.Owner}
			return use{v.Name, v.Columns}
		})}
	}
	text, _ := json.MarshalIndent(whole, "", "  ") // it has only strings
	return append(text, '\n')
}

// String lists the vindexes for a message.
func (s VSchema) String() string {
	var parts []string
	for _, table := range slices.Sorted(maps.Keys(s)) {
		for _, v := range s[table] {
			parts = append(parts, fmt.Sprintf("%s on %s (%s)", v.Type, table, strings.Join(v.Columns, ", ")))
		}
	}
	return strings.Join(parts, ", ")
}
