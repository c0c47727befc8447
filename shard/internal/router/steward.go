package router

import (
	"context"
	"regexp"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/shard/internal/engine"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/health"
	"github.com/gormshard/gormshard/shard/internal/keyspace"
)

// A steward stands between a statement and the physical tables. Those are the plugin's own, or they are Vitess's.
type steward interface {
	// admit comes before a planned statement is run. It may refuse it, or return engine.ErrReplan.
	admit(ctx context.Context, s *statement) error
	// review takes the outcome of an attempt, and returns engine.ErrReplan in its place if that cannot be trusted.
	review(ctx context.Context, s *statement, outcome error) error
	// reword puts logical names into a server's error.
	reword(ctx context.Context, p *planned, server *mysql.MySQLError) error
}

type onShards struct{ health *health.Inspector }

// admit refuses the statement for a defect of one of its tables.
func (o onShards) admit(ctx context.Context, s *statement) error {
	for _, table := range s.planned.tables {
		if table.Layout == nil {
			continue
		}
		if err := o.health.Admit(ctx, table, s.planned.writesValues(table)); err != nil {
			return err
		}
		if table.Superseded() { // the verdict is on the new layout, so it proves nothing of the plan's
			return engine.ErrReplan
		}
	}
	return nil
}

func (onShards) review(ctx context.Context, s *statement, outcome error) error {
	return s.afterView(ctx, outcome)
}

var nameInMessage = regexp.MustCompile("[^\\s'\"`.]+")

func (o onShards) reword(ctx context.Context, p *planned, server *mysql.MySQLError) error {
	if server.Number == fault.NoSuchTable {
		return o.health.WithRemedy(ctx, p.tables, server)
	}
	renamed := *server
	renamed.Message = nameInMessage.ReplaceAllStringFunc(server.Message, func(word string) string {
		for _, table := range p.tables {
			if table.Layout != nil {
				word = table.Layout.Logical(word)
			}
		}
		return word
	})
	if server.Number == fault.NeedsReprepare { // the server has tried three times
		renamed.Message += "; raise table_definition_cache above the number of shards on the server"
	}
	return &renamed
}

type onVitess struct{}

// admit asks again about a table that has no layout, or that is refused. Another process may just have made it.
// A write that does not know of a new lookup could lose a row, so it waits for the upkeep if that has fallen behind.
func (onVitess) admit(ctx context.Context, s *statement) error {
	if slices.ContainsFunc(s.planned.tables, isPlain) {
		if err := s.router.catalog.Reload(ctx); err != nil {
			return err
		}
	} else if slices.ContainsFunc(s.planned.written, s.planned.writesValues) {
		s.router.catalog.AwaitFresh(ctx)
	}
	if changed, _ := s.planned.moved(); changed {
		return engine.ErrReplan
	}
	return nil
}

func (onVitess) review(_ context.Context, _ *statement, outcome error) error { return outcome }

func (onVitess) reword(_ context.Context, p *planned, server *mysql.MySQLError) error {
	if p.plan == nil {
		return server
	}
	return keyspace.InCallersTerms(server, p.plan.Target)
}
