package shard

import (
	"context"
	"reflect"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// A sentStatement is formatted only if a logger wants it.
type sentStatement struct {
	plan.Statement
	db *gorm.DB
}

// GORM's Scan runs under a recorder, and gives the real logger only the last SQL that it saw.
var recorderType = reflect.TypeOf(logger.Recorder.New())

// Trace implements session.Tracer. It logs at the level that db.Debug() sets.
func (c *call) Trace(ctx context.Context, statement plan.Statement) {
	if sent := (sentStatement{statement, c.db}); reflect.TypeOf(c.db.Logger) == recorderType {
		c.sent = append(c.sent, sent)
	} else {
		c.db.Logger.Info(ctx, "shard: %s", sent)
	}
}

// recordSent adds the physical SQL to the text that a recorder is about to take.
func (c *call) recordSent() {
	for _, sent := range c.sent {
		sent.Statement = sent.Redacted()
		c.db.Statement.SQL.WriteString("\nshard: " + sent.labelled())
		c.db.Statement.Vars = append(c.db.Statement.Vars, valuesOf(sent.Statement)...)
	}
}

func (s sentStatement) labelled() string {
	if s.Server == "" || s.Server == layout.MainServer {
		return s.SQL
	}
	return "on " + s.Server + ": " + s.SQL
}

func (s sentStatement) String() string {
	s.Statement = s.Redacted()
	sql, values := s.labelled(), valuesOf(s.Statement)
	if filter, ok := s.db.Logger.(gorm.ParamsFilter); ok {
		sql, values = filter.ParamsFilter(s.db.Statement.Context, sql, values...)
	}
	return s.db.Explain(sql, values...)
}

// MarshalText serves structured loggers.
func (s sentStatement) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func valuesOf(statement plan.Statement) []any {
	values := make([]any, len(statement.Args))
	for i, arg := range statement.Args {
		values[i] = arg.Value
	}
	return values
}
