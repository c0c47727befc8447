package router

import (
	"database/sql/driver"
	"strconv"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// The server's errors for a table that is too wide. MariaDB gives the first for more columns than InnoDB allows.
const cannotCreate, tooManyColumns, rowTooLarge = 1005, 1117, 1118

const queryTimeout = 3024

// A scratchTable is a temporary table with the columns of an Input from up to, but not including, to.
type scratchTable struct {
	name     string
	from, to int
}

// createScratch makes the tables for some columns of an Input. A join can be wider than any table may be, so columns
// that do not fit one table are halved until they do. The tables are given the same rows in the same order, and so
// the same row numbers. It returns those that it has made even if it fails.
func (j *job) createScratch(scratch *link, input plan.Input, table scratchTable) ([]scratchTable, error) {
	_, err := scratch.exec(j.ctx, input.Create(table.name, table.from, table.to))
	if err == nil {
		return []scratchTable{table}, nil
	}
	if !fault.Is(err, cannotCreate, tooManyColumns, rowTooLarge) || table.to-table.from == 1 {
		return nil, j.noteError(scratch, err)
	}
	middle := (table.from + table.to) / 2
	first, err := j.createScratch(scratch, input, scratchTable{table.name, table.from, middle})
	if err != nil {
		return first, err
	}
	second, err := j.createScratch(scratch, input, scratchTable{input.Table + "_" + strconv.Itoa(middle), middle, table.to})
	return append(first, second...), err
}

// insert returns the statement that stores the table's columns of some rows.
func (t scratchTable) insert(session exact.Session, rows [][]driver.Value) plan.Statement {
	tuples := make([]exact.Expr, len(rows))
	for i, row := range rows {
		tuples[i] = exact.Tuple(append([]driver.Value{nil}, row[t.from:t.to]...))
	}
	statement := statementOf(exact.Join(",", tuples...).Between(session.Verbatim("INSERT INTO "+t.name+" VALUES "), ""), "")
	statement.Once = true
	return statement
}

// columnsIn returns the quoted names and the types of the columns of an Input's tables.
func (j *job) columnsIn(scratch *link, tables []scratchTable) (names []string, types []exact.Type, err error) {
	for _, table := range tables {
		columns, err := scratch.show(j.ctx, "SHOW FULL COLUMNS FROM "+table.name)
		if err != nil {
			return nil, nil, j.noteError(scratch, err)
		}
		for _, c := range columns[1:] { // after the row number
			names, types = append(names, sqltext.Quote(text(c[0]))), append(types, j.env.Session().Column(text(c[1]), text(c[2])))
		}
	}
	return names, types, nil
}

func namesOf(tables []scratchTable) (names []string) {
	for _, table := range tables {
		names = append(names, table.name)
	}
	return names
}

// checkTimeLimit keeps a query of many steps to its MAX_EXECUTION_TIME hint. A server limits only the step that it runs.
func (j *job) checkTimeLimit(began time.Time) error {
	if limit := j.planned.TimeLimit; limit == 0 || time.Since(began) < limit {
		return nil
	}
	return &mysql.MySQLError{
		Number: queryTimeout, SQLState: [5]byte([]byte("HY000")),
		Message: "Query execution was interrupted, maximum statement execution time exceeded",
	}
}
