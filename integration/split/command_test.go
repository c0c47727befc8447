package split_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard/split"
)

// A shell runs shardctl with a DSN in its environment.
type shell struct {
	t            *testing.T
	program, dsn string
}

func (s shell) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), s.program, args...)
	cmd.Env = append(os.Environ(), "SHARDCTL_DSN="+s.dsn, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// want runs a command line, with a y on its input if it starts with one, and returns the standard output.
func (s shell) want(line string, code int, text string) string {
	s.t.Helper()
	line, agree := strings.CutPrefix(line, "y | ")
	cmd := s.command(strings.Fields(line)...)
	var stdout, stderr strings.Builder
	if cmd.Stdout, cmd.Stderr = &stdout, &stderr; agree {
		cmd.Stdin = strings.NewReader("y\n")
	}
	err := cmd.Run()
	if all := stdout.String() + stderr.String(); cmd.ProcessState.ExitCode() != code || !strings.Contains(all, text) || strings.Contains(all, "s3cret") {
		s.t.Fatalf("shardctl %s: %v; want exit code %d and %q in\n%s", line, err, code, text, all)
	}
	return stdout.String()
}

func TestCommand(t *testing.T) {
	program := testdb.Build(t, "cmd/shardctl")
	each(t, func(t *testing.T, d *testdb.Database) {
		login, err := mysql.ParseDSN(d.DSN)
		must(t, err)
		address := url.URL{Scheme: "mysql", User: url.UserPassword(login.User, login.Passwd), Host: login.Addr, Path: d.Name}
		sh := shell{t, program, address.String()}
		run(t, d.Direct, "CREATE TABLE `订单Order` (`select` BIGINT AUTO_INCREMENT PRIMARY KEY, `用户` INT, `Key` CHAR(9) UNIQUE, CHECK (`用户` <> 0))",
			"INSERT INTO `订单Order` VALUES (1, 7, 'a'), (2, -3, 'b'), (3, 8, NULL)")

		sh.want("split 订单Order --shards 2 --key 用户 --dry-run", 0, "Nothing was changed")
		sh.want("split 订单Order --shards 2 --key 用户", 1, "add --yes")
		sh.want("split 订单Order --shards 2 --key nope", 1, "select, 用户, Key")
		sh.want("split 订单Order --shards 2 --key key", 3, "FAIL  shard key")
		sh.want("split 订单Order --shards 2 --on eu", 1, "--server eu=DSN")
		sh.want("split missing --shards 2", 1, "no such table")
		sh.want("split --shards 2", 2, "split TABLE")
		sh.want("id next 订单Order", 1, "AUTO_INCREMENT")
		wantTables(t, d.Direct, "订单Order")

		sh.stopWhilePostponed("split", "订单Order", "--shards=2", "--key=用户", "--yes", "--postpone")
		sh.want("status", 0, "postponed, 3 of about 3 rows copied, stopped")
		sh.want("cutover 订单Order", 1, "not running")
		sh.want("split 订单Order --shards 4 -y", 1, "another split is unfinished")
		sh.want("y | split `订单Order` --shards 2 --key 用户", 0, "now has 2 shards by 用户")
		sh.want("locate 订单Order -- -3", 0, "订单Order_1 on main, with 1 such row")
		sh.want("locate 订单Order -3", 2, "after --")
		sh.want("locate 订单Order --id 3", 0, "订单Order_0")
		sh.want("id next 订单Order --key 7 -n 2", 0, "1031\n2055\n")
		sh.want("verify 订单Order", 0, "3 rows, 0 problems")
		sh.want("__complete verify 订", 0, "订单Order\n")
		var status split.Status
		must(t, json.Unmarshal([]byte(sh.want("status --json --dsn "+d.DSN+"&loc=Local&charset=gbk", 0, "")), &status))
		if shards := status.Tables[0].Shards; shards[0].Rows != 1 || shards[1].Rows != 2 {
			t.Errorf("the status is %+v", status)
		}
		sh.want("cleanup 订单Order", 1, "订单Order_retired")
		sh.want("cleanup 订单Order --yes", 0, "Dropped 1 old table")
		wantTables(t, d.Direct, "订单Order_0 订单Order_1")
		run(t, d.Direct, "UPDATE `订单Order_0` SET `用户` = 9")
		sh.want("verify 订单Order", 3, "belongs in 订单Order_1")
		run(t, d.Direct, "DROP TABLE `订单Order_1`")
		sh.want("status", 3, "cannot be read")

		wrong := "nobody:s3cret@tcp(" + login.Addr + ")/" + d.Name
		sh.want("status --dsn "+wrong, 1, "server main: Error")
		sh.want("status --dsn mysql://nobody:s3cret/x@"+login.Addr+"/db", 1, "%2F")
		sh.want("status "+wrong, 1, "no such table")
		sh.want("id next nobody:s3cret@/db", 1, "no such table")
		sh.want("status -ps3cret", 2, "--dsn")
		sh.want("split 订单Order --shards 4 --on nobody:s3cret,x@tcp(host)/db", 1, "server")
		sh.want(wrong, 2, "unknown command")
		sh.want("status --server "+wrong+"?tls=false", 2, "NAME=DSN")
	})
	sh := shell{t, program, ""}
	sh.want("status", 2, "SHARDCTL_DSN")
	sh.want("completion zsh", 0, "#compdef shardctl")
	sh.want("id decode 1724551110456266752 --json", 0, `{"time":"2023-11-14T22:13:20Z","datacenter":0,"worker":5,"sequence":0}`)
}

func (s shell) stopWhilePostponed(args ...string) {
	cmd := s.command(args...)
	progress, err := cmd.StderrPipe()
	must(s.t, err)
	must(s.t, cmd.Start())
	for lines := bufio.NewScanner(progress); lines.Scan() && !strings.HasPrefix(lines.Text(), "postponed"); {
		s.t.Log(lines.Text())
	}
	must(s.t, cmd.Process.Signal(syscall.SIGTERM))
	rest, _ := io.ReadAll(progress)
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 {
		s.t.Fatalf("after SIGTERM: %v\n%s", err, rest)
	}
}

func TestExample(t *testing.T) {
	t.Parallel()
	output, err := exec.CommandContext(t.Context(), testdb.Build(t, "examples/split"), "-rows", "2000").CombinedOutput()
	if err != nil || !strings.Contains(string(output), "No write failed, and none is missing") {
		t.Fatalf("%v\n%s", err, output)
	}
}
