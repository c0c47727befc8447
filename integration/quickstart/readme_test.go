package quickstart_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/testdb"
)

func TestReadmeProgramStoresItsUser(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	_, source, _ := strings.Cut(string(readme), "```go\n")
	source, _, _ = strings.Cut(source, "```")
	file := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(file, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	program, build := strings.TrimSuffix(file, ".go"), []string{"build"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		build = append(build, "-race") // to share the test's compiled packages
	}
	if output, err := exec.CommandContext(t.Context(), "go", append(build, "-o", program, file)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		for run := 1; run <= 2; run++ {
			cmd := exec.CommandContext(t.Context(), program)
			cmd.Env = append(os.Environ(), "DSN="+d.DSN)
			output, err := cmd.CombinedOutput()
			// GORM may log a slow statement first.
			_, table, found := strings.Cut(strings.TrimSpace(string(output)), "Ada is in ")
			if err != nil || !found {
				t.Fatalf("run %d: %v\n%s", run, err, output)
			}
			var rows int
			query := fmt.Sprintf("SELECT COUNT(*) FROM `%s` WHERE name = 'Ada'", table)
			if err := d.Direct.QueryRow(query).Scan(&rows); err != nil || rows == 0 {
				t.Errorf("run %d: %s has %d such rows: %v", run, table, rows, err)
			}
		}
	})
}
