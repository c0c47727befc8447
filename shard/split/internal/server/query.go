package server

import (
	"context"
	"database/sql/driver"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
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

// Has reports whether the server has a table or a view of the name now.
func (s *Server) Has(ctx context.Context, table string) (bool, error) {
	exists, err := schema.ReadNames(s.Query(ctx))
	return exists(table), err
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
