package mysqldb

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/gormshard/gormshard/internal/sqlrows"
)

// MaxTableName is MySQL's limit, in characters.
const MaxTableName = 64

// A Table describes an existing InnoDB table. Column names are in lower case.
type Table struct {
	Columns    map[string]Column
	UniqueKeys map[string][]string // a column indexed by a prefix reads "name(10)"
}

// A Column describes one column of a Table.
type Column struct {
	MaxInt        int64 // the highest value it holds, or 0 if it is no integer
	MaxChars      int64
	AutoIncrement bool
	Encoding      string // as a CHARACTER SET .. COLLATE clause, or empty for a column that has none
}

// Quote returns name as an identifier.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// CheckTableName refuses what MySQL would not take as the name of a table.
func CheckTableName(name string) error {
	if name == "" || utf8.RuneCountInString(name) > MaxTableName || !utf8.ValidString(name) ||
		strings.ContainsRune(name, 0) || strings.HasSuffix(name, " ") {
		return fmt.Errorf("%.80q cannot name a table; use 1 to %d characters with no space at the end", name, MaxTableName)
	}
	return nil
}

// Ensure describes a table, after creating it with the given columns and keys
// if it is missing. Only then does it need the CREATE privilege.
func (s *Server) Ensure(ctx context.Context, name, definition string) (Table, error) {
	// Callers that meet take turns, as even a CREATE TABLE that does nothing makes a tablet of Vitess's read its schema again.
	select {
	case s.ensuring <- struct{}{}:
		defer func() { <-s.ensuring }()
	case <-ctx.Done():
		return Table{}, ctx.Err()
	}
	var table Table
	err := s.Do(ctx, func(conn *sql.Conn) error {
		if err := s.warnIfNotDurable(ctx, conn); err != nil {
			return err
		}
		var err error
		if s.keyspace.known() {
			err = s.keyspace.ensure(ctx, conn, name, definition)
		} else {
			err = createIfMissing(ctx, conn, name, definition)
		}
		if err != nil {
			return err
		}
		table, err = describe(ctx, conn, name)
		return err
	})
	return table, err
}

func createIfMissing(ctx context.Context, conn *sql.Conn, name, definition string) error {
	_, err := conn.ExecContext(ctx, "SELECT 1 FROM "+Quote(name)+" LIMIT 0")
	if !Is(err, NoSuchTable) {
		return err
	}
	_, err = conn.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+Quote(name)+" ("+definition+") ENGINE=InnoDB COMMENT='gormshard format 1'")
	if err != nil {
		return fmt.Errorf("table %s is missing and could not be created: %w", name, err)
	}
	return nil
}

func firstColumn(definition string) string {
	column, _, _ := strings.Cut(definition, " ")
	return column
}

const thisTable = " WHERE table_schema = DATABASE() AND table_name = ?"

func describe(ctx context.Context, conn *sql.Conn, name string) (Table, error) {
	if err := checkStorage(ctx, conn, name); err != nil {
		return Table{}, err
	}
	table := Table{Columns: map[string]Column{}, UniqueKeys: map[string][]string{}}
	var column, dataType, columnType, extra, encoding, key string
	var chars int64
	err := sqlrows.Each(ctx, conn, `SELECT LOWER(column_name), data_type, column_type, extra,
		COALESCE(character_maximum_length, 0),
		COALESCE(CONCAT('CHARACTER SET ', character_set_name, ' COLLATE ', collation_name), '')
		FROM information_schema.columns`+thisTable,
		[]any{name}, []any{&column, &dataType, &columnType, &extra, &chars, &encoding}, func() {
			table.Columns[column] = Column{
				MaxInt:        maxInt(dataType, strings.Contains(columnType, "unsigned")),
				MaxChars:      chars,
				AutoIncrement: strings.Contains(extra, "auto_increment"),
				Encoding:      encoding,
			}
		})
	if err != nil {
		return Table{}, err
	}
	err = sqlrows.Each(ctx, conn, `SELECT index_name, CONCAT(LOWER(COALESCE(column_name, '')), COALESCE(CONCAT('(', sub_part, ')'), ''))
		FROM information_schema.statistics`+thisTable+" AND non_unique = 0 ORDER BY seq_in_index",
		[]any{name}, []any{&key, &column}, func() {
			table.UniqueKeys[key] = append(table.UniqueKeys[key], column)
		})
	return table, err
}

func checkStorage(ctx context.Context, conn *sql.Conn, name string) error {
	var engine, comment string
	err := conn.QueryRowContext(ctx, "SELECT COALESCE(engine, 'a view'), table_comment FROM information_schema.tables"+thisTable,
		name).Scan(&engine, &comment)
	if err != nil {
		return fmt.Errorf("describe table %s: %w", name, err)
	}
	if !strings.EqualFold(engine, "InnoDB") {
		return fmt.Errorf("table %s is %s, which can go back after a crash; run ALTER TABLE %s ENGINE=InnoDB", name, engine, Quote(name))
	}
	if version, ours := strings.CutPrefix(comment, "gormshard format "); ours && version != "1" {
		return fmt.Errorf("table %s has format %s, and this version reads format 1; upgrade gormshard", name, version)
	}
	return nil
}

func maxInt(dataType string, unsigned bool) int64 {
	if dataType == "bigint" {
		return math.MaxInt64
	}
	bits, ok := map[string]int{"tinyint": 7, "smallint": 15, "mediumint": 23, "int": 31}[dataType]
	if ok && unsigned {
		bits++
	}
	return 1<<bits - 1
}

func (s *Server) warnIfNotDurable(ctx context.Context, conn *sql.Conn) error {
	if s.durabilityChecked.Load() {
		return nil
	}
	var flush int
	if err := conn.QueryRowContext(ctx, "SELECT @@innodb_flush_log_at_trx_commit").Scan(&flush); err != nil {
		return err
	}
	// MariaDB's 3 flushes at both prepare and commit.
	if !s.durabilityChecked.Swap(true) && flush != 1 && flush != 3 {
		s.Logger().WarnContext(ctx, "gormshard: IDs can repeat after a crash of this server; set innodb_flush_log_at_trx_commit to 1",
			"innodb_flush_log_at_trx_commit", flush)
	}
	return nil
}
