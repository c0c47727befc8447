package check

import (
	"context"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// copiedTypes are those that the copy and the binlog are known to carry, apart from integers and long values.
var copiedTypes = []string{
	"decimal", "float", "double", "bit", "date", "time", "datetime", "timestamp", "year",
	"char", "varchar", "binary", "varbinary", "enum", "set", "uuid", "inet4", "inet6",
}

// columns needs a definition that can be read exactly, and columns whose values can be followed.
func columns(ctx context.Context, s *Subject, f *Finding) error {
	if _, err := s.Sources[0].ExactDefinition(ctx); err != nil {
		return err
	}
	for _, c := range s.Schema.Columns {
		if c.Bits == 0 && !c.IsLong() && !c.Is(copiedTypes...) {
			f.fail("%s is a %s, which this release cannot copy; give it another type", c.Name, c.Kind)
		}
	}
	if s.Offline {
		return nil
	}
	for _, p := range s.Sources { // shards with one definition can differ in how they store it
		t, err := p.Describe(ctx)
		if err != nil {
			return err
		}
		for _, c := range t.Columns {
			loggedForm(p, &c, f)
		}
	}
	return nil
}

// loggedForm refuses MariaDB's columns whose length the binlog does not give, so that no row with one can be decoded.
func loggedForm(p table.Part, c *schema.Column, f *Finding) {
	switch {
	case c.Is("enum", "set"): // any text can be among their members
	case strings.Contains(c.Type, "COMPRESSED"):
		f.fail("%s of %s is COMPRESSED, and its changes cannot be read from the binlog; declare it without that, or use --offline", c.Name, p)
	case strings.Contains(c.Type, "mariadb-5.3") && strings.Contains(c.Type, "("):
		f.fail("%s of %s has the format from before MariaDB 10.1, and its changes cannot be read from the binlog; "+
			"use --offline, or with mysql56_temporal_format=ON run ALTER TABLE %s FORCE", c.Name, p, p.Quoted())
	}
}
