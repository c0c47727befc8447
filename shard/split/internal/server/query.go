package server

import (
	"context"
	"database/sql/driver"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Record is a row as text, by the lower-case names of its columns. It lacks those that are NULL.
type Record map[string]string

// Int returns a column as a number, or 0.
func (r Record) Int(column string) int64 {
	n, _ := strconv.ParseInt(r[column], 10, 64)
	return n
}

// Records runs a query with a small result.
func (s *Server) Records(ctx context.Context, query string, args ...any) (records []Record, err error) {
	names, rows, err := sqlrows.All(ctx, s.DB, query, args...)
	for _, row := range rows {
		record := Record{}
		for i, value := range row {
			if value != nil {
				record[strings.ToLower(names[i])] = exact.Printed(value)
			}
		}
		records = append(records, record)
	}
	return records, s.Failed(err)
}

// Record is like Records for one row. It is nil if there is none.
func (s *Server) Record(ctx context.Context, query string, args ...any) (Record, error) {
	records, err := s.Records(ctx, query, args...)
	if len(records) == 0 {
		return nil, err
	}
	return records[0], err
}

// Strings runs a query that gives one column.
func (s *Server) Strings(ctx context.Context, query string, args ...any) ([]string, error) {
	values, err := sqlrows.Strings(ctx, s.DB, query, args...)
	return values, s.Failed(err)
}

// Query lets package schema read from the server.
func (s *Server) Query(ctx context.Context) schema.Query {
	return func(query string, args ...any) ([][]driver.Value, error) {
		_, rows, err := sqlrows.All(ctx, s.DB, query, args...)
		return rows, s.Failed(err)
	}
}

// Has reports whether the server has a table of the name now. A view does not count.
func (s *Server) Has(ctx context.Context, table string) (bool, error) {
	exists, err := schema.ReadNames(s.Query(ctx))
	if err != nil || !exists(table) {
		return false, err
	}
	isView, err := schema.IsView(s.Query(ctx), table)
	return !isView, err
}

// A Reference is a foreign key as the server lists it.
type Reference struct {
	Name, Database, Child, Parent string
}

// References returns the foreign keys, in any database that the account can see, that refer to tables of this one.
func (s *Server) References(ctx context.Context) ([]Reference, error) {
	records, err := s.Records(ctx, "SELECT constraint_name, constraint_schema, table_name, referenced_table_name "+
		"FROM information_schema.referential_constraints WHERE unique_constraint_schema = DATABASE() ORDER BY table_name, constraint_name")
	return lists.Map(records, func(r Record) Reference {
		return Reference{Name: r["constraint_name"], Database: r["constraint_schema"], Child: r["table_name"], Parent: r["referenced_table_name"]}
	}), err
}

// OldTransactions describes the transactions that have been open for some seconds.
func (s *Server) OldTransactions(ctx context.Context, seconds int) ([]string, error) {
	// InnoDB reports a start in the system's time zone.
	return s.Strings(ctx, `SELECT CONCAT('connection ', thread, ' (', age, ' s)') FROM (
		SELECT trx_mysql_thread_id AS thread, TIMESTAMPDIFF(SECOND, trx_started, CONVERT_TZ(NOW(), '+00:00', 'SYSTEM')) AS age
		FROM information_schema.innodb_trx) AS open WHERE age >= ? ORDER BY age DESC LIMIT 5`, seconds)
}

// Grant advises the statement that gives this account privileges on the database.
func (s *Server) Grant(ctx context.Context, privileges string) string {
	return s.grant(ctx, privileges, sqltext.Quote(s.Database()))
}

// GrantGlobal is like Grant for privileges on the whole server.
func (s *Server) GrantGlobal(ctx context.Context, privileges string) string {
	return s.grant(ctx, privileges, "*")
}

func (s *Server) grant(ctx context.Context, privileges, database string) string {
	account := sqltext.Quote(s.Config.User)
	current, _ := s.Record(ctx, "SELECT CURRENT_USER() AS name") // without it the advice only lacks the host
	if at := strings.LastIndex(current["name"], "@"); at >= 0 {
		account = sqltext.Quote(current["name"][:at]) + "@" + sqltext.Quote(current["name"][at+1:])
	}
	return "on server " + s.Name + ", run GRANT " + privileges + " ON " + database + ".* TO " + account
}
