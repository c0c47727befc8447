package check

import (
	"context"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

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

const documentChunkRows = 16_384

// documents finds a JSON document that cannot be written again, if rows must leave their server.
func documents(ctx context.Context, s *Subject, _ *Finding) error {
	shape := s.shape(func(c *schema.Column) bool { return c.Is("json") && !c.Generated })
	var suspects []string
	for _, c := range shape.Columns {
		// Only a binary string or a time can be at fault, and the server finds those without sending the document.
		if name := c.Schema.Quoted(); c.Schema.Is("json") {
			suspects = append(suspects, name+` LIKE _utf8mb4'%"base64:type%'`, name+` LIKE _utf8mb4'%:__:__.______"%'`)
		}
	}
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
		walk := table.Walk{Shape: shape, Parts: []table.Part{p}, Workers: 1, MaxRows: documentChunkRows, Visit: visit, Done: func(table.Row, int) {}}
		if err := walk.Run(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}
