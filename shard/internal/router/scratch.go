package router

import (
	"database/sql/driver"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/plan"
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
func (t scratchTable) insert(rows [][]driver.Value) plan.Statement {
	values := make([]driver.Value, 0, len(rows)*(t.to-t.from))
	for _, row := range rows {
		values = append(values, row[t.from:t.to]...)
	}
	row := "(NULL" + strings.Repeat(",?", t.to-t.from) + ")"
	statement := bound("INSERT INTO "+t.name+" VALUES "+lookup.Repeat(row, ",", len(rows)), "", values)
	statement.Once = true
	return statement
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
