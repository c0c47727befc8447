package router

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// maxSettings bounds the SET statements that a session keeps for its other links.
const maxSettings = 64

// checkSet refuses a setting that would wait on the main link for whatever comes next there.
func (j *job) checkSet() error {
	if text, _ := sqltext.Scan(j.sql, j.env.Mode); j.router.several && text.Is(1, "TRANSACTION") {
		return fault.New(fault.ErrUnsupported, "SET TRANSACTION would reach only one of the servers; pass sql.TxOptions to db.Transaction or db.Begin")
	}
	return nil
}

// noteSet keeps what a SET has done to the main link's session, for the other links.
func (j *job) noteSet(main *link) error {
	text, err := sqltext.Scan(j.sql, j.env.Mode)
	all := sqltext.Span{From: 1, To: text.Len()}
	if err != nil || text.Is(1, "TRANSACTION", "PASSWORD", "STATEMENT", "GLOBAL", "DEFAULT") || text.FindWord(all, ";") < all.To {
		return nil
	}
	assignments := text.List(all)
	if text.Is(2, "TRANSACTION") {
		assignments = []sqltext.Span{all}
	}
	for _, assignment := range assignments {
		equals := text.FindWord(assignment, "=", ":=")
		name := text.Slice(sqltext.Span{From: assignment.From, To: equals})
		if lower := strings.ToLower(name); isUserVariable(text, assignment.From) ||
			strings.Contains(lower, "global") || strings.Contains(lower, "persist") || strings.Contains(lower, "autocommit") {
			continue
		}
		setting := plan.Statement{SQL: "SET " + text.Slice(assignment)}
		// Anything but one literal may give another value elsewhere or later, so the outcome is read.
		if equals < assignment.To && (assignment.To > equals+2 || text.Kind(equals+1) == sqltext.Variable || text.Kind(equals+1) == sqltext.Param) {
			variable := text.Token(equals - 1)
			if !strings.HasPrefix(variable, "@@") {
				variable = "@@" + variable
			}
			rows, err := main.all(j.ctx, plan.Statement{SQL: "SELECT " + variable + " LIMIT 1"}, false)
			if err != nil {
				return j.noteError(main, err)
			}
			setting = bound("SET "+variable+" = ?", "", []driver.Value{rows[0][0]})
		}
		j.settings = append(slices.DeleteFunc(j.settings, func(s plan.Statement) bool { return s.SQL == setting.SQL }), setting)
		j.settings = j.settings[max(0, len(j.settings)-maxSettings):]
		j.settingsMade++
	}
	return nil
}

func isUserVariable(text *sqltext.Text, i int) bool {
	return text.Kind(i) == sqltext.Variable && !strings.HasPrefix(text.Token(i), "@@")
}

// replay gives another link the settings that the caller has made on the main one.
func (c *conn) replay(ctx context.Context, l *link) error {
	for _, setting := range c.settings {
		if _, err := l.exec(ctx, setting); err != nil {
			return c.noteError(l, err)
		}
	}
	l.replayed = c.settingsMade
	l.kept.Purge()
	return nil
}
