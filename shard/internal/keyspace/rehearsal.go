package keyspace

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/vtgate"
)

// A rehearsal finds out whether the stored values still fit a unique index once an ALTER has changed its columns, which
// could not be undone. It copies them to the trial table and alters that, so MySQL converts and compares them itself.
type rehearsal struct {
	definition
	index    schema.Index
	from, to []*schema.Column // for each part of the index, before the change and after it
}

// rehearse returns the error that one table would give if a change of columns broke a unique index. It changes no shard.
func (d definition) rehearse(ctx context.Context, before, after *schema.Table) error {
	k, config := d.keyspace, d.keyspace.configured(d.table)
	if before == nil || config == nil || k.Gate.Keyspace.Unsharded || slices.Equal(before.Columns, after.Columns) {
		return nil
	}
	shards, err := k.Gate.Shards(ctx)
	if err != nil {
		return err
	}
	for _, shard := range shards {
		// A change that has reached a shard has had its rehearsal, and is now being finished.
		own, err := k.describe(vtgate.AtShard(ctx, shard), d.table)
		if err != nil || own == nil || !slices.Equal(own.Columns, before.Columns) {
			return err
		}
	}
	for _, x := range lookup.IndexesOf(after) {
		r, needed := d.rehearsalOf(schema.Index(x), before, after)
		if !needed {
			continue
		}
		together := len(shards)
		if config.UniquePerShard {
			together = 1
		}
		for some := range slices.Chunk(shards, together) {
			if err := r.run(ctx, some); err != nil {
				return err
			}
		}
	}
	return nil
}

// rehearsalOf reports false if an index is sure to hold, or has a part whose values are not stored yet.
func (d definition) rehearsalOf(x schema.Index, before, after *schema.Table) (r rehearsal, needed bool) {
	r = rehearsal{definition: d, index: x}
	moves := d.ddl.Moves()
	for _, part := range x.Parts {
		at := slices.IndexFunc(before.Columns, func(c schema.Column) bool {
			name, moved := moves[strings.ToLower(c.Name)]
			return moved && strings.EqualFold(name, part.Column) || !moved && strings.EqualFold(c.Name, part.Column)
		})
		if at < 0 || part.Column == "" {
			return r, false
		}
		r.from, r.to = append(r.from, &before.Columns[at]), append(r.to, after.Column(part.Column))
	}
	return r, !slices.EqualFunc(r.from, r.to, keepsApart) || !slices.ContainsFunc(before.Indexes, func(old schema.Index) bool {
		return slices.EqualFunc(old.Parts, r.from, func(p schema.Part, c *schema.Column) bool { return p.Column == c.Name }) &&
			slices.EqualFunc(old.Parts, x.Parts, func(a, b schema.Part) bool { return a.Prefix == b.Prefix })
	})
}

// keepsApart reports whether a column's values surely stay as they are, and compare as they did.
func keepsApart(from, to *schema.Column) bool {
	wider := from.Bits > 0 && to.Bits > from.Bits && (from.Unsigned || !to.Unsigned) || from.Kind == to.Kind && to.Length > from.Length
	return (from.Type == to.Type || wider) && from.Collation == to.Collation && (from.NotNull || !to.NotNull)
}

func typeOf(c *schema.Column) string {
	return lookup.ExactType(schema.Part{Type: c.Type, Collation: c.Collation})
}

// run tries the values of some shards together.
func (r rehearsal) run(ctx context.Context, shards []string) error {
	var columns, changes, parts []string
	for i, to := range r.to {
		columns = append(columns, to.Quoted()+" "+typeOf(r.from[i])+" NULL")
		changes = append(changes, "MODIFY "+to.Quoted()+" "+typeOf(to)+map[bool]string{true: " NOT NULL", false: " NULL"}[to.NotNull])
		if parts = append(parts, to.Quoted()); r.index.Parts[i].Prefix > 0 {
			parts[i] += fmt.Sprintf("(%d)", r.index.Parts[i].Prefix)
		}
	}
	first := vtgate.AtFirstShard(ctx)
	defer r.caller.ExecContext(context.WithoutCancel(first), dropTrial) //nolint:errcheck // the next trial drops it too
	create := fmt.Sprintf("CREATE TABLE %s (gormshard_row BIGINT AUTO_INCREMENT PRIMARY KEY, %s)", trialTable, strings.Join(columns, ", "))
	for _, statement := range []string{dropTrial, create} {
		if _, err := r.caller.ExecContext(first, statement); err != nil {
			return err
		}
	}
	for _, shard := range shards {
		if err := r.copyFrom(ctx, shard); err != nil {
			return err
		}
	}
	const key = "gormshard_key" // as the index may be called PRIMARY
	_, err := r.caller.ExecContext(first, fmt.Sprintf("ALTER TABLE %s %s, ADD UNIQUE %s (%s)", trialTable, strings.Join(changes, ", "), key, strings.Join(parts, ", ")))
	if fault.Server(err) == nil {
		return err
	}
	server := *fault.Server(err)
	server.Message = strings.NewReplacer(trialTable, r.table, key, r.index.Name).Replace(server.Message)
	return &server
}

// copyFrom adds a shard's values to the trial table. They travel as hexadecimal bytes, which no character set changes.
func (r rehearsal) copyFrom(ctx context.Context, shard string) error {
	const batchBytes = 1 << 18
	db := r.keyspace.Gate.DB()
	read := lists.Map(r.from, func(c *schema.Column) string {
		// A FLOAT is printed with only six digits.
		value := c.Quoted() + map[bool]string{true: " * 1e0"}[c.Is("float")]
		return "HEX(CAST(" + value + " AS BINARY))"
	})
	rows, err := db.QueryContext(vtgate.AtShard(ctx, shard), "SELECT "+strings.Join(read, ", ")+" FROM "+sqltext.Quote(r.table))
	if err != nil {
		return err
	}
	defer rows.Close()
	var batch strings.Builder
	flush := func() error {
		if batch.Len() == 0 {
			return nil
		}
		defer batch.Reset()
		// IGNORE lets in what an earlier sql_mode has allowed, such as a zero date.
		_, err := db.ExecContext(vtgate.AtFirstShard(ctx), "INSERT IGNORE INTO "+trialTable+" VALUES "+batch.String()[1:])
		return err
	}
	values := lists.Map(r.from, func(*schema.Column) any { return new(sql.NullString) })
	for err == nil && rows.Next() {
		if err := rows.Scan(values...); err != nil {
			return err
		}
		batch.WriteString(",(NULL")
		for _, value := range values {
			if digits, _ := value.(*sql.NullString); digits.Valid {
				batch.WriteString(",UNHEX('" + digits.String + "')")
			} else {
				batch.WriteString(",NULL")
			}
		}
		if batch.WriteString(")"); batch.Len() > batchBytes {
			err = flush()
		}
	}
	if err = cmp.Or(err, rows.Err()); err != nil {
		return err
	}
	return flush()
}
