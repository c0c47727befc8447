package shard

import (
	"context"
	"database/sql/driver"
	"reflect"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// A sentStatement is formatted only if a logger wants it.
type sentStatement struct {
	statement plan.Statement
	db        *gorm.DB
}

// GORM's Scan runs under a recorder, and gives the real logger only the last SQL that it saw.
var recorderType = reflect.TypeOf(logger.Recorder.New())

// Trace implements session.Tracer. It logs at the level that db.Debug() sets.
func (c *call) Trace(ctx context.Context, statement plan.Statement) {
	sent := sentStatement{statement, c.db}
	if reflect.TypeOf(c.db.Logger) == recorderType {
		c.sent = append(c.sent, sent)
	} else {
		c.db.Logger.Info(ctx, "shard: %s", sent)
	}
}

// recordSent adds the physical SQL to the text that a recorder is about to take.
func (c *call) recordSent() {
	for _, sent := range c.sent {
		sql, values := sent.redacted()
		c.db.Statement.SQL.WriteString("\nshard: " + sql)
		c.db.Statement.Vars = append(c.db.Statement.Vars, values...)
	}
}

// redacted returns the statement as it may be logged, with the name of its server unless that is the main one.
func (s sentStatement) redacted() (sql string, values []any) {
	statement := s.statement.Redacted()
	if statement.Server != "" && statement.Server != layout.MainServer {
		statement.SQL = "on " + statement.Server + ": " + statement.SQL
	}
	return statement.SQL, valuesOf(statement)
}

func (s sentStatement) String() string {
	sql, values := s.redacted()
	if filter, ok := s.db.Logger.(gorm.ParamsFilter); ok {
		sql, values = filter.ParamsFilter(s.db.Statement.Context, sql, values...)
	}
	return s.db.Explain(sql, values...)
}

// MarshalText serves structured loggers.
func (s sentStatement) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func valuesOf(statement plan.Statement) []any {
	return lists.Map(statement.Args, func(arg driver.NamedValue) any { return arg.Value })
}
