package check

import (
	"context"

	"github.com/gormshard/gormshard/shard/internal/schema"
)

// primaryKey needs a key by which a row from the binlog can be found again, and by which the table
// can be walked in ranges. So the binlog must give the same value as a query, and the index must have all of it.
func primaryKey(_ context.Context, s *Subject, f *Finding) error {
	if len(s.Schema.Primary) == 0 {
		f.fail("there is none, so a row cannot be told from its like; add one with ALTER TABLE")
	}
	for _, name := range s.Schema.Primary {
		if c := s.Schema.Column(name); c.Generated || c.Bits == 0 && !c.Is("char", "varchar", "binary", "varbinary", "decimal", "date", "datetime", "timestamp") {
			f.fail("%s is a %s; make the key of integers, strings, decimals or dates that are not generated", c.Name, c.Type)
		}
	}
	if s.Schema.NumbersRows() && s.To.ID == "" && s.From != nil && !s.To.Subdivides(s.From) {
		f.fail("it is my_row_id, which each shard counts by itself, so shards cannot be merged; "+
			"choose a multiple of %d shards, or give the table a primary key of its own", s.From.Shards)
	}
	for _, x := range s.Schema.Indexes {
		for _, part := range x.Parts {
			if x.Name == schema.PrimaryKey && part.Prefix > 0 {
				f.fail("it has only a prefix of %s; index the whole column", part.Column)
			}
		}
	}
	for i := range s.Schema.Columns {
		if c := &s.Schema.Columns[i]; c.AutoIncrement && c != s.Schema.ID() && !c.IsRowNumber() {
			f.fail("%s is AUTO_INCREMENT but not in the primary key, so nothing would number it; make it the primary key", c.Name)
		}
	}
	return nil
}
