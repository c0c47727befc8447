package check

import "context"

// primaryKey needs a key that the binlog and a query spell alike, and that an index orders as it compares.
func primaryKey(ctx context.Context, s *Subject, f *Finding) error {
	if len(s.Shape.Primary) == 0 {
		f.fail("there is none, so a row cannot be told from its like; add one with ALTER TABLE")
	}
	for _, c := range s.Shape.KeyColumns() {
		if c.Generated || c.Bits() == 0 && !c.Is("char", "varchar", "binary", "varbinary", "decimal", "date", "datetime", "timestamp") {
			f.fail("%s is a %s; make the key of integers, strings, decimals or dates that are not generated", c.Name, c.FullType)
		}
	}
	if s.Shape.NumbersRows() && s.To.ID == "" && s.From != nil && s.To.Shards%s.From.Shards != 0 {
		f.fail("it is my_row_id, which each shard counts by itself, so shards cannot be merged; "+
			"choose a multiple of %d shards, or give the table a primary key of its own", s.From.Shards)
	}
	prefixed, err := s.Sources[0].Server.Strings(ctx, "SELECT column_name FROM information_schema.statistics "+
		"WHERE table_schema = DATABASE() AND table_name = ? AND index_name = 'PRIMARY' AND sub_part IS NOT NULL", s.Sources[0].Name)
	for _, name := range prefixed {
		f.fail("it has only a prefix of %s; index the whole column", name)
	}
	for _, c := range s.Shape.Columns {
		if c.AutoIncrement && c != s.Shape.ID() && !c.RowNumber {
			f.fail("%s is AUTO_INCREMENT but not in the primary key, so nothing would number it; make it the primary key", c.Name)
		}
	}
	return err
}
