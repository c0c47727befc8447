package ddl

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/members"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Definition is a lookup and the statement that creates it.
type Definition struct {
	layout.Unique
	Create string
	// Alter gives a lookup that is OtherMembers the right ones.
	Alter string
	parts index
	// Unread is why the members of an ENUM or a SET are not known. A lookup that exists can stay, but none can be made.
	Unread error
}

// TypeOf returns the type and collation of one of the index's columns as SQL, or nothing.
func (d Definition) TypeOf(column string) string {
	for _, p := range d.parts {
		if strings.EqualFold(p.column.String, column) {
			return p.exactType()
		}
	}
	return ""
}

// A Condition says how a lookup's table compares with its Definition.
type Condition int

// The conditions.
const (
	Unusable     Condition = iota // missing, or with other columns, keys or engine
	OtherMembers                  // of an ENUM or a SET, which the server prints alike
	Built
)

// Condition looks at the lookup's table in db.
func (d Definition) Condition(ctx context.Context, db catalog.DB) (Condition, error) {
	keys, err := uniqueIndexes(ctx, db, d.Table)
	if err != nil || len(keys) != 1 || !keys[0].like(d.parts) {
		return Unusable, err
	}
	if other, err := catalog.NotInnoDB(ctx, db, d.Table); err != nil || len(other) > 0 {
		return Unusable, err
	}
	if d.Unread != nil {
		return Built, nil
	}
	if err := keys[0].readMembers(ctx, db, d.Table); errors.Is(err, members.ErrDenied) {
		return Built, nil
	} else if err != nil {
		return Unusable, err
	}
	if !slices.EqualFunc(keys[0], d.parts, func(a, b part) bool { return slices.Equal(a.members, b.members) }) {
		return OtherMembers, nil
	}
	return Built, nil
}

// BuildLookup creates the table of a lookup on the main server, or repairs it. A sound table is
// left alone. Otherwise beforeChange, which may be nil, runs first, and the table needs a Fill afterwards.
func BuildLookup(ctx context.Context, main catalog.DB, d Definition, beforeChange func() error) error {
	condition, err := d.Condition(ctx, main)
	if err != nil || condition == Built {
		return err
	}
	if d.Unread != nil {
		return d.Unread
	}
	if beforeChange != nil {
		if err := beforeChange(); err != nil {
			return err
		}
	}
	// Keep the entries if the server can convert them, as they go on refusing duplicates during the fill.
	if condition == OtherMembers {
		_, err := main.ExecContext(ctx, d.Alter)
		if fault.Server(err) == nil {
			return err
		}
	}
	if _, err := main.ExecContext(ctx, "DROP TABLE IF EXISTS "+sqltext.Quote(d.Table)); err != nil {
		return err
	}
	_, err = main.ExecContext(ctx, d.Create)
	return err
}

// Needed returns the lookups for those unique indexes of a physical table that
// would hold only within each shard of l.
func Needed(ctx context.Context, db catalog.DB, table string, l *layout.Layout) (needed []Definition, err error) {
	indexes, err := uniqueIndexes(ctx, db, table)
	if err != nil {
		return nil, err
	}
	for _, parts := range indexes {
		if !parts.needsLookup(l) {
			continue
		}
		if problem := problemOf(parts, hasPrimary(indexes)); problem != "" {
			return nil, Refusal(l, parts[0].index, problem)
		}
		unread := parts.readMembers(ctx, db, table)
		if unread != nil && !errors.Is(unread, members.ErrDenied) {
			return nil, unread
		}
		d := define(l, parts)
		d.Unread = unread
		needed = append(needed, d)
	}
	return needed, nil
}

// Refusal returns the error for an index that no lookup can serve.
func Refusal(l *layout.Layout, index, problem string) error {
	return fault.New(fault.ErrUnsupported, "table %s: the unique index %s cannot hold over all shards, as %s; "+
		"add %s to it, or accept uniqueness per shard (Table.UniquePerShard)", l.Table, index, problem, l.Key)
}

// Inexact matches the types whose values, once read, do not surely equal themselves.
var Inexact = regexp.MustCompile(`(?i)^\s*(float|double|real|bit)\b`)

func problemOf(parts []part, hasPrimary bool) string {
	switch {
	case parts[0].index == "PRIMARY":
		return "it is the primary key and has no integer ID"
	case !hasPrimary:
		return "the table has no primary key"
	}
	for _, p := range parts {
		if !p.column.Valid {
			return "it has an expression (index a generated column instead)"
		}
		if Inexact.MatchString(p.columnType) {
			return p.column.String + " is a " + p.columnType
		}
	}
	return ""
}

func define(l *layout.Layout, parts []part) Definition {
	d := Definition{Unique: layout.Unique{Index: parts[0].index}, parts: parts}
	var printed, columns, key, search []string
	for _, p := range parts {
		name := sqltext.Quote(p.column.String)
		d.Columns = append(d.Columns, p.column.String)
		printed, columns = append(printed, name+" "+p.fullType()+" NOT NULL"), append(columns, name+" "+p.exactType()+" NOT NULL")
		if p.prefix.Valid {
			name += fmt.Sprintf("(%d)", p.prefix.Int64)
		}
		if key = append(key, name); search == nil {
			search = key
		}
	}
	keys := "PRIMARY KEY (" + strings.Join(key, ",") + ")"
	if parts[0].method == "HASH" { // MariaDB's index on long values, which it cannot search by
		keys = "UNIQUE KEY (" + strings.Join(key, ",") + ") USING HASH, KEY (" + search[0] + ")"
	}
	body := func(columns []string) string {
		return " (" + strings.Join(columns, ", ") + ", " + lookup.SlotColumn + " SMALLINT NOT NULL, " + keys + ") ENGINE=InnoDB"
	}
	d.Table = l.LookupName(d.Index + body(printed)) // stored lookups are named by the printed types
	d.Create = "CREATE TABLE IF NOT EXISTS " + sqltext.Quote(d.Table) + body(columns)
	d.Alter = "ALTER TABLE " + sqltext.Quote(d.Table) + " MODIFY " + strings.Join(columns, ", MODIFY ")
	return d
}
