package quickstart_test

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

func TestQuickstartFillsEveryTableAndDropsItsDatabase(t *testing.T) {
	program := testdb.Build(t, "examples/quickstart")
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			server := testdb.Own(t, kind) // no other test's databases come and go on it
			cmd := exec.CommandContext(t.Context(), program)
			cmd.Env = append(os.Environ(), devserver.MySQL.Variable()+"=", devserver.MariaDB.Variable()+"=", server.Environ())
			output, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			wantMatches(t, output, map[string]int{
				"Using the " + kind.Product():   1,
				`uid \d+ +user-\d+ +users_\d\d`: 3,
				`(?m)^  users_\d\d +[1-9]\d*$`:  16,
				`total +2000`:                   1,
			})

			var others int
			err = testdb.NewOn(t, server).Direct.QueryRow(`SELECT COUNT(*) FROM information_schema.schemata
				WHERE schema_name LIKE 'gormshard%' AND schema_name <> DATABASE()`).Scan(&others)
			if err != nil || others != 0 {
				t.Errorf("%d databases were left: %v", others, err)
			}
		})
	}
}

func TestQuickstartFillsBothShardsOfVitess(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), testdb.Build(t, "examples/quickstart"), "-vitess").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	wantMatches(t, output, map[string]int{
		`uid \d+ +user-\d+ +shop/(-80|80-)`: 3,
		`(?m)^  shop/(-80|80-) +[1-9]\d*$`:  2,
		`total +2000`:                       1,
	})
}

func wantMatches(t *testing.T, output []byte, counts map[string]int) {
	t.Helper()
	for pattern, want := range counts {
		if got := len(regexp.MustCompile(pattern).FindAll(output, -1)); got != want {
			t.Errorf("%d matches of %s, want %d, in:\n%s", got, pattern, want, output)
		}
	}
}
