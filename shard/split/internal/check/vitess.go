package check

import (
	"context"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/keyspace"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// These are the checks of one table of a hand-over.

func vitessPrimaryKey(ctx context.Context, s *Subject, f *Finding) error {
	if s.Member.Member.Pinned { // which keeps its AUTO_INCREMENT, wherever that is
		own, t := *s, *s.Schema
		t.Columns = slices.Clone(t.Columns)
		for i := range t.Columns {
			t.Columns[i].AutoIncrement = false
		}
		own.Schema = &t
		return primaryKey(ctx, &own, f)
	}
	if s.Schema.NumbersRows() {
		f.fail("it is my_row_id, which each shard counts by itself; give the table a primary key of its own")
	}
	return primaryKey(ctx, s, f)
}

// vitessKey needs a shard for each key, and for each ID, which has a lookup if it is not the key.
func vitessKey(ctx context.Context, s *Subject, f *Finding) error {
	if s.Member.Member.Pinned {
		return nil
	}
	var unsigned []*schema.Column
	if !s.To.Hashed() {
		unsigned = append(unsigned, s.Schema.Column(s.To.Key))
	}
	if s.To.ID != "" && !s.To.KeyedByID() {
		unsigned = append(unsigned, s.Schema.Column(s.To.ID))
	}
	for _, c := range unsigned {
		for i := 0; i < len(s.Sources) && c != nil && !c.Unsigned; i++ {
			p := s.Sources[i]
			if negative, err := p.Server.Record(ctx, "SELECT 1 FROM "+p.Quoted()+" WHERE "+c.Quoted()+" < 0 LIMIT 1"); err != nil {
				return err
			} else if negative != nil {
				f.fail("%s is negative in some rows of %s, and Vitess has no shard for that; change those rows", c.Name, p)
			}
		}
	}
	if s.From == nil {
		if err := idWidth(ctx, s, f); err != nil {
			return err
		}
	}
	return shardKey(ctx, s, f)
}

func vitessUniques(_ context.Context, s *Subject, f *Finding) error {
	side := s.Member.OnVitess()
	if _, err := keyspace.Wanted(side.Table, side.Config); err != nil {
		f.fail("%s", reason(err, s.Member.Name))
	}
	several := *s.To
	several.Shards = 2
	for _, x := range lookup.IndexesOf(side.Table) {
		if s.Member.Member.UniquePerShard && x.NeedsLookup(&several) {
			f.warn("%s holds only within each shard, and rows of different shards may meet in one of Vitess's; a clash stops the copy and names the row", x.Name)
		}
	}
	return nil
}

// reason returns a refusal of the plugin's without its opening words.
func reason(err error, table string) string {
	return strings.TrimPrefix(strings.TrimPrefix(err.Error(), "shard: "), "table "+table+": ")
}

// types needs what the shards' MySQL has.
func (h *Handover) types(ctx context.Context, s *Subject, f *Finding) (err error) {
	if h.collations == nil {
		if h.collations, err = h.Keyspace.Shards[0].Strings(ctx, "SELECT collation_name FROM information_schema.collations"); err != nil {
			return err
		}
	}
	for _, c := range s.Schema.Columns {
		switch {
		case c.Is("uuid", "inet4", "inet6"):
			f.fail("%s is a %s, which MySQL lacks; make it a VARCHAR", c.Name, c.Kind)
		case !c.Enumerated() && strings.Contains(c.Type, "COMPRESSED"):
			f.fail("%s is COMPRESSED, which MySQL lacks; declare it without that", c.Name)
		case c.Collation != "" && !slices.Contains(h.collations, c.Collation):
			f.fail("%s has the collation %s, which the keyspace's MySQL lacks; convert the table to one that both have, such as utf8mb4_unicode_520_ci", c.Name, c.Collation)
		}
	}
	if !s.Sources[0].Server.Facts.MariaDB {
		return nil
	}
	definition, err := s.Sources[0].Definition(ctx)
	if strings.Contains(string(definition), "CHECK (json_valid(") {
		f.warn("MariaDB's JSON is text, and stays LONGTEXT; an AutoMigrate that finds the tag type:json may convert it, which respells the documents")
	}
	return err
}

// vitessForeignKeys needs both rows of each in one shard.
func vitessForeignKeys(ctx context.Context, s *Subject, f *Finding) error {
	for _, l := range s.Family.LinksOf(s.Member) {
		if l.Parent.Member == nil {
			f.fail("%s refers to %s, which is not handed over; %s", l.Key.Name, l.Parent.Name, s.dropAdvice(l.Child, "", l.Key.Name))
		} else if err := l.VitessProblem(); err != nil {
			f.fail("%s; %s; to do without it, %s", reason(err, s.Member.Name), loss(l), s.dropAdvice(l.Child, "", l.Key.Name))
		}
	}
	return keysAround(ctx, s, f)
}
