package split_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard/split"
)

var (
	advisedStatement = regexp.MustCompile(`run ((?:ALTER|DROP|GRANT|SET) [^;\n]*)`)
	advisedCommand   = regexp.MustCompile("`(shardctl [^`]*)`")
)

// advisedSQL returns the first statement that a message says to run.
func advisedSQL(t testing.TB, message string) string {
	t.Helper()
	found := advisedStatement.FindStringSubmatch(message)
	if found == nil {
		t.Fatalf("no statement is advised in %q", message)
	}
	return found[1]
}

// line runs a command line in sh, which answers y to any question, and returns all of its output.
func (s shell) line(line string, code int) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), "sh", "-c", line)
	cmd.Env = append(s.command().Env, "PATH="+filepath.Dir(s.program)+string(os.PathListSeparator)+os.Getenv("PATH"))
	cmd.Stdin = strings.NewReader("y\n")
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		s.t.Fatalf("%s: %v; want exit code %d\n%s", line, err, code, output)
	}
	return string(output)
}

// follow runs the command with that verb which a message advises.
func (s shell) follow(message, verb string, code int) string {
	s.t.Helper()
	for _, found := range advisedCommand.FindAllStringSubmatch(message, -1) {
		if strings.HasPrefix(found[1], "shardctl "+verb+" ") {
			return s.line(found[1], code)
		}
	}
	s.t.Fatalf("shardctl %s is not advised in\n%s", verb, message)
	return ""
}

// whilePostponed runs a split that must succeed, calls act once it waits, and returns its messages.
func (s shell) whilePostponed(act func(note string), args ...string) (output string) {
	s.t.Helper()
	cmd := s.command(args...)
	progress, err := cmd.StderrPipe()
	must(s.t, err)
	must(s.t, cmd.Start())
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		if output += lines.Text() + "\n"; strings.HasPrefix(lines.Text(), "postponed") {
			act(lines.Text())
		}
	}
	if err := cmd.Wait(); err != nil {
		s.t.Fatalf("%v\n%s", err, output)
	}
	return output
}

func TestAdvisedCommandsWork(t *testing.T) {
	program := testdb.Build(t, "cmd/shardctl")
	each(t, func(t *testing.T, d *testdb.Database) {
		const name, typed = "my $items", "'my $items'"
		sh := shell{t, program, d.DSN}
		run(t, d.Direct, "CREATE TABLE `my $items` ("+itemColumns+")", "INSERT INTO `my $items` VALUES (1, 1, 'a', 0, 0), (2, 2, 'b', 0, 0)")
		stop := func(shards string) {
			sh.stopWhilePostponed("split", name, "--shards", shards, "--key=owner", "--yes", "--postpone")
		}

		for line, code := range map[string]int{"status": 0, "split " + typed + " --shards 3": 1, "cleanup " + typed: 1, "adopt " + typed + " --shards 2": 1} {
			stop("2")
			sh.follow(sh.line("shardctl "+line, code), "abort", 0)
			wantTables(t, d.Direct, name)
		}
		stop("2")
		run(t, d.Direct, "ALTER TABLE `my $items` ADD note TEXT")
		sh.follow(sh.line("shardctl split "+typed, 1), "abort", 0)
		stop("2")
		done := sh.follow(sh.line("shardctl cutover "+typed, 1), "split", 0)
		sh.follow(done, "cleanup", 0)
		wantTables(t, d.Direct, "my $items_0 my $items_1")

		stop("4")
		sh.follow(sh.line("shardctl split "+typed+" --shards 3", 1), "split", 0)
		sh.follow(sh.line("shardctl verify 'my $items_0_retired'", 1), "cleanup", 0)
		sh.whilePostponed(func(note string) { sh.follow(note, "cutover", 0) }, "split", name, "--shards=2", "--yes", "--postpone")
		sh.follow(sh.line("shardctl status", 0), "cleanup", 0)
		wantTables(t, d.Direct, "my $items_g3_0 my $items_g3_1")

		sh.line("shardctl id next "+typed+" --key 1", 0)
		run(t, d.Direct, "INSERT INTO `my $items_g3_1` VALUES (1024 * 1000000 + 1, 1, 'by hand', 0, 0, '')")
		sh.follow(sh.line("shardctl verify "+typed, 3), "id next", 0)
		sh.line("shardctl verify "+typed, 0)

		run(t, d.Direct, "ALTER TABLE `my $items_g3_0` ADD UNIQUE (email)", "ALTER TABLE `my $items_g3_1` ADD UNIQUE (email)")
		sh.follow(sh.line("shardctl verify "+typed, 3), "verify", 0)
		run(t, d.Direct, "UPDATE `my $items_g3_0` SET owner = 1")
		if found := sh.follow(sh.line("shardctl split "+typed+" --shards 4", 1), "verify", 3); !strings.Contains(found, "misplaced row") {
			t.Errorf("verify said:\n%s", found)
		}
	})
}

func TestAdviceAfterAnOfflineSplitHasStopped(t *testing.T) {
	program := testdb.Build(t, "cmd/shardctl")
	each(t, func(t *testing.T, d *testdb.Database) {
		sh := shell{t, program, d.DSN}
		seed(t, d, 10)
		stopAt(t, open(t, d, nil), "compare", split.Options{Shards: 2, Offline: true})
		sh.follow(sh.line("shardctl split items", 1), "split", 0)
		wantSameRows(t, d, "id")

		run(t, d.Direct, "UPDATE gormshard_catalog SET state = 'creating'")
		if status := sh.follow(sh.line("shardctl verify items", 1), "status", 0); !strings.Contains(status, "creating") {
			t.Errorf("status said:\n%s", status)
		}
	})
}

func TestAdvisedStatementsWork(t *testing.T) {
	const plain = "CREATE TABLE `my items` (id BIGINT PRIMARY KEY, k INT)"
	each(t, func(t *testing.T, d *testdb.Database) {
		limited := account(t, d, "")[0]
		accounts := d.Name + "@'%', " + d.Name + "@localhost"
		for _, setup := range [][]string{
			{plain + " ENGINE=MyISAM"},
			{plain, "CREATE TABLE other (id BIGINT, FOREIGN KEY (id) REFERENCES `my items` (id))"},
			{plain, "CREATE TRIGGER `a stamp` BEFORE INSERT ON `my items` FOR EACH ROW SET NEW.k = 1"},
			{plain, "CREATE VIEW `the recent` AS SELECT id FROM `my items`"},
			{plain, "REVOKE ALTER, DROP ON " + d.Name + ".* FROM " + accounts},
			{plain, "REVOKE REPLICATION CLIENT ON *.* FROM " + accounts},
			{plain, "REVOKE REPLICATION SLAVE ON *.* FROM " + accounts},
			{plain, "ALTER TABLE `my items` ADD e ENUM('😀')"},
		} {
			run(t, d.Direct, setup...)
			check := func() error {
				_, err := open(t, limited, nil).Split(t.Context(), "my items", split.Options{Shards: 2, DryRun: true})
				return err
			}
			run(t, d.Direct, advisedSQL(t, fmt.Sprint(check())))
			must(t, check())
			run(t, d.Direct, "DROP TABLE IF EXISTS other, `my items`")
		}
		if d.Kind == devserver.MySQL {
			seed(t, d, 1)
			second := testdb.New(t, d.Kind)
			splitItems(t, open(t, d, map[string]string{"second": second.DSN}), split.Options{Shards: 2, On: []string{"main", "second"}})
			problems := func() string {
				status, err := open(t, limited, map[string]string{"second": second.DSN}).Status(t.Context())
				must(t, err)
				return strings.Join(status.Problems, "\n")
			}
			if run(t, d.Direct, advisedSQL(t, problems())); problems() != "" {
				t.Error(problems())
			}
		}
	})
}

func TestAPasswordIsNeverPrinted(t *testing.T) {
	d := testdb.New(t, testdb.Kinds()[0])
	seed(t, d, 1)
	sh := shell{t, testdb.Build(t, "cmd/shardctl"), d.DSN}
	address := regexp.MustCompile(`tcp\((.*)\)`).FindStringSubmatch(d.DSN)[1]
	for _, dsn := range []string{
		"me:s3cret@tcp(#)/shop", "mysql://me:s3cret@#/shop", "me:`\"s3cret\t@tcp(#)/shop", "jdbc:mysql://me:it's,s3cret@#/shop",
		"mysql://#/shop?user=me&password=s3cret", "jdbc:mysql://#/shop?password=a@b.s3cret,s3cret&user=me", "jdbc:mysql://(host=#,password1=s3cret)/shop",
		"Server=#;Uid=me;Pwd='a;s3cret';", `User Id=me; Password = "s3cret"`, "user=me passwd=s3cret",
	} {
		dsn = strings.Replace(dsn, "#", address, 1)
		for _, before := range []string{
			"help", "help split", "help id", "completion", "completion bash", "id", "id decode", "id decode 1 --layout", "id next",
			"status", "verify", "--json verify", "split items --shards", "split items --dry-run --shards 2 --on", "",
		} {
			output, err := sh.command(append(strings.Fields(before), dsn)...).CombinedOutput()
			if len(output) == 0 || strings.Contains(string(output), "s3cret") || before == "id next" && err == nil {
				t.Errorf("shardctl %s %s printed:\n%s", before, dsn, output)
			}
		}
	}
}

func TestErrorsNameARowWithoutItsData(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		run(t, d.Direct, "CREATE TABLE items (email VARCHAR(64) COLLATE utf8mb4_bin, k INT, at DATETIME, PRIMARY KEY (email, k, at))",
			"INSERT INTO items VALUES ('s3cret@example.org', 1, '2031-01-02'), ('other', 1, '2031-01-02')")
		admin := open(t, d, nil)
		splitItems(t, admin, split.Options{Shards: 2, Key: "k"})
		run(t, d.Direct, "UPDATE items_1 SET k = 2 WHERE email LIKE 's3cret%'")
		_, err := admin.Split(t.Context(), "items", split.Options{Shards: 4})
		wantHidden(t, err, "s3cret")
		wantHidden(t, err, "2031")
		_, condition, _ := strings.Cut(err.Error(), "row ")
		condition, _, _ = strings.Cut(condition, " of items_1")
		wantValue(t, d.Direct, "SELECT GROUP_CONCAT(email) FROM items_1 WHERE "+condition, "s3cret@example.org")
	})
}
