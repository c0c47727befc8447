package check

import (
	"context"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
	"github.com/gormshard/gormshard/shard/split/internal/throttle"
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

// generated refuses what the server computes from the writer's time zone and then stores,
// in a row or in an index. It cannot be written, and the copy would compute it in UTC.
func generated(ctx context.Context, s *Subject, f *Finding) error {
	p := s.Sources[0]
	indexes, err := schema.ReadIndexes(p.Server.Query(ctx), p.Quoted())
	if err != nil {
		return err
	}
	indexed := map[string]bool{}
	for _, x := range indexes {
		for _, part := range x.Parts {
			indexed[part.Column] = true
		}
	}
	zoned := map[string]bool{} // an expression can use only the generated columns before it
	for _, c := range s.Schema.Columns {
		if !c.Generated {
			continue
		}
		zoned[c.Name] = usesZone(c.Expression, c.Is("timestamp"), s.Schema, zoned)
		if zoned[c.Name] && (!c.Virtual || indexed[c.Name]) {
			f.fail("%s is computed in the time zone of the session that writes the row, and a copy could get another value; "+
				"make it an ordinary column, or VIRTUAL and in no index", c.Name)
		}
	}
	for _, x := range indexes {
		for _, part := range x.Parts {
			if usesZone(part.Expression, false, s.Schema, zoned) {
				f.fail("the index %s is computed in the time zone of the session that writes the row; index an ordinary column instead", x.Name)
			}
		}
	}
	return nil
}

// usesZone reports whether an expression turns an instant into a local time, or back if its result is an instant.
func usesZone(expression string, givesInstant bool, t *schema.Table, zoned map[string]bool) bool {
	// MySQL shows an expression with its quotes escaped.
	text, _ := sqltext.Scan(strings.NewReplacer(`\\`, `\`, `\'`, `'`).Replace(expression), sqltext.Mode{}) // it has the tokens even so
	if givesInstant && text.Len() > 1 {
		return true
	}
	for i := range text.Len() {
		called := func(name string) bool { return text.Is(i-2, name) && text.Is(i-1, "(") && text.Is(i+1, ")") }
		var c *schema.Column
		if text.Kind(i) == sqltext.Quoted {
			c = t.Column(text.Value(i))
		}
		switch {
		case c == nil:
			if text.Is(i, "FROM_UNIXTIME") {
				return true
			}
		case text.Is(i+1, "IS") || called("ISNULL"):
		case zoned[c.Name], c.Is("timestamp") != (givesInstant || called("UNIX_TIMESTAMP")):
			return true
		}
	}
	return false
}

// valueSizes needs room in one packet for each value. It reads the table only if a target's server takes smaller ones than a source's.
func valueSizes(ctx context.Context, s *Subject, f *Finding) error {
	long := slices.DeleteFunc(slices.Clone(s.Schema.Columns), func(c schema.Column) bool { return !c.IsLong() || c.Generated })
	for _, to := range table.Servers(s.Targets) {
		for _, p := range s.Sources {
			for i := 0; i < len(long) && to.MaxPacket < p.Server.MaxPacket; i++ {
				found, err := p.Server.Record(ctx, "SELECT 1 FROM "+p.Quoted()+" WHERE LENGTH("+long[i].Quoted()+") > ? LIMIT 1", to.MaxPacket)
				if err != nil {
					return err
				}
				if found != nil {
					f.fail("%s of %s has a value that server %s would not take; there, run SET GLOBAL max_allowed_packet = %d", long[i].Name, p, to.Name, p.Server.MaxPacket)
					return nil
				}
			}
		}
	}
	return nil
}

// documents finds a JSON document that cannot be written again, if rows must leave their server.
func documents(ctx context.Context, s *Subject, _ *Finding) error {
	shape := s.shape(func(c *schema.Column) bool { return c.Is("json") && !c.Generated })
	var suspects []string
	for _, c := range shape.Columns {
		// Only a binary string or a time can be at fault, and the server finds those without sending the document.
		if c.Schema.Is("json") {
			name := c.Schema.Quoted()
			suspects = append(suspects, name+` LIKE _utf8mb4'%"base64:type%'`, name+` LIKE _utf8mb4'%:__:__.______"%'`)
		}
	}
	unlimited := throttle.New(throttle.Limits{}, nil)
	for _, p := range s.Sources {
		leaves := slices.ContainsFunc(table.Servers(s.Targets), func(to *server.Server) bool { return to != p.Server })
		if !leaves || s.Resumed || len(suspects) == 0 || len(shape.Primary) == 0 {
			continue
		}
		visit := func(ctx context.Context, reader *table.Reader, r table.Range) (int, error) {
			rows, err := reader.ByKey(ctx, p, shape.Within(r).Between("", " AND ("+strings.Join(suspects, " OR ")+")"))
			for i := 0; i < len(rows) && err == nil; i++ {
				err = shape.Writable(rows[i])
			}
			return max(len(rows), 1), err // a chunk grows only after one that had rows
		}
		walk := table.Walk{Shape: shape, Parts: []table.Part{p}, Workers: 1, Throttle: unlimited, Visit: visit, Done: func(table.Row, int) {}}
		if err := walk.Run(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}
