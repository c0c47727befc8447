package ids_test

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

func installProcedure(t *testing.T, d *testdb.Database) *mysqlid.Counter {
	source := closing(t, must(mysqlid.NewCounter(d.Direct, nil)))
	check(t, source.InstallProcedure(t.Context()))
	return source
}

func call(ctx context.Context, conn *sql.Conn, name any, start any) (id int64, err error) {
	if _, err := conn.ExecContext(ctx, "CALL get_increment_id(?, ?, @id)", name, start); err != nil {
		return 0, err
	}
	err = conn.QueryRowContext(ctx, "SELECT @id").Scan(&id)
	return id, err
}

func connect(t *testing.T, dsn string) *sql.Conn {
	return closing(t, must(closing(t, must(sql.Open("mysql", dsn))).Conn(t.Context())))
}

// mysqlClient runs script through the command-line client and returns the numbers it prints.
func mysqlClient(ctx context.Context, d *testdb.Database, script string) ([]int64, error) {
	program, err := devserver.Program(ctx, "mysql")
	if err != nil {
		if program, err = devserver.Program(ctx, "mariadb"); err != nil {
			return nil, err
		}
	}
	login := must(mysql.ParseDSN(d.DSN))
	args := []string{"--no-defaults", "--batch", "--skip-column-names", "--user=" + login.User, "--database=" + d.Name}
	if host, port, err := net.SplitHostPort(login.Addr); err == nil {
		args = append(args, "--protocol=tcp", "--host="+host, "--port="+port)
	} else {
		args = append(args, "--socket="+login.Addr)
	}
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdin, cmd.Stderr = append(os.Environ(), "MYSQL_PWD="+login.Passwd), strings.NewReader(script), &complaints
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, &complaints)
	}
	var ids []int64
	for field := range strings.FieldsSeq(string(output)) {
		ids = append(ids, must(strconv.ParseInt(field, 10, 64)))
	}
	return ids, nil
}

func TestProcedureSharesTheSequenceWithGo(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		const callers, calls = 8, 50
		source := installProcedure(t, d)
		var issued ledger
		together(t, callers, func(i int) error {
			if i%2 == 0 {
				ids, err := mysqlClient(t.Context(), d, strings.Repeat("CALL get_increment_id('users', 1, @id); SELECT @id;\n", calls))
				issued.record(ids...)
				return err
			}
			for range calls {
				ids, err := source.Reserve(t.Context(), users, 1)
				if err != nil {
					return err
				}
				issued.record(ids...)
			}
			return nil
		})
		if n := issued.expectNoRepeat(t, "the procedure"); n != callers*calls {
			t.Errorf("%d IDs were issued", n)
		}
		expectIDs(t, reserve(t, source, 1), callers*calls+1)
	})
}

func TestProcedureOnContendedFirstUse(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		together(t, 8, func(int) error {
			return closing(t, must(mysqlid.NewCounter(d.Direct, nil))).InstallProcedure(t.Context())
		})
		conns := make([]*sql.Conn, 32)
		for i := range conns {
			conns[i] = connect(t, d.DSN)
		}
		for round := range 10 {
			ids := make([]int64, len(conns))
			together(t, len(conns), func(i int) (err error) {
				ids[i], err = call(t.Context(), conns[i], fmt.Sprint("name", round), 500)
				return err
			})
			slices.Sort(ids)
			if ids[0] != 500 || ids[31] != 531 || len(slices.Compact(ids)) != 32 {
				t.Fatalf("got %v, want 500 to 531", ids)
			}
		}
	})
}

func TestProcedureLeavesTheCallersTransactionAlone(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		source := installProcedure(t, d)
		execute(t, d.Direct, "CREATE TABLE work (n INT PRIMARY KEY)")
		for _, begin := range []string{"BEGIN", "SET autocommit = 0"} {
			for end, want := range map[string]int64{"ROLLBACK": 0, "COMMIT": 1} {
				execute(t, d.Direct, "DELETE FROM work")
				conn := connect(t, d.DSN)
				check(t, errorOf(conn.ExecContext(t.Context(), begin)))
				check(t, errorOf(conn.ExecContext(t.Context(), "INSERT INTO work VALUES (1)")))
				expectError(t, errorOf(call(t.Context(), conn, users, 1)), "a rollback would repeat the ID")
				check(t, errorOf(conn.ExecContext(t.Context(), end)))
				if rows := queryInt(t, d.Direct, "SELECT COUNT(*) FROM work"); rows != want {
					t.Errorf("%d rows after %s and %s", rows, begin, end)
				}
			}
		}

		// With autocommit off and no work done yet, the ID is committed at once.
		conn := connect(t, d.DSN+"&autocommit=0")
		expectIDs(t, []int64{must(call(t.Context(), conn, users, 1)), must(call(t.Context(), conn, users, 1))}, 1, 2)
		check(t, errorOf(conn.ExecContext(t.Context(), "ROLLBACK")))
		expectIDs(t, reserve(t, source, 1), 3)
	})
}

func TestProcedureArgumentsAndExistingTables(t *testing.T) {
	for _, idname := range []string{"VARCHAR(20) CHARSET utf8", "VARCHAR(20) CHARSET latin1", "VARBINARY(20)"} {
		t.Run(idname, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, d *testdb.Database) {
				execute(t, d.Direct, "CREATE TABLE auto_id (idname "+idname+" PRIMARY KEY, id INT NOT NULL)",
					"INSERT INTO auto_id VALUES ('users', 41), ('full', 2147483647)")
				installProcedure(t, d)
				conn := connect(t, d.DSN+"&sql_mode=%27%27")
				for name, cause := range map[any]string{nil: "empty", "": "empty", "full": "Out of range", strings.Repeat("n", 21): "too long"} {
					expectError(t, errorOf(call(t.Context(), conn, name, 1)), cause)
				}
				expectIDs(t, []int64{
					must(call(t.Context(), conn, users, 1)), must(call(t.Context(), conn, users, 100)),
					must(call(t.Context(), conn, "é'", nil)), must(call(t.Context(), conn, "b", -5)),
				}, 42, 100, 1, 1)
			})
		})
	}
}

func TestProcedureOfOthersIsNotReplaced(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		execute(t, d.Direct, "CREATE PROCEDURE get_increment_id(IN a TEXT, IN b INT, OUT c INT) SET c = 7")
		source := closing(t, must(mysqlid.NewCounter(d.Direct, nil)))
		expectError(t, source.InstallProcedure(t.Context()), "DROP PROCEDURE")
		expectIDs(t, []int64{must(call(t.Context(), connect(t, d.DSN), users, 1))}, 7)

		execute(t, d.Direct, "DROP PROCEDURE get_increment_id")
		check(t, source.InstallProcedure(t.Context()))
		other := closing(t, must(mysqlid.NewCounter(d.Direct, &mysqlid.CounterOptions{Table: "other"})))
		expectError(t, other.InstallProcedure(t.Context()), "table other")
	})
}
