// Package install_test follows the README's steps for depending on the module, outside the checkout.
package install_test

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// developmentModules matches the modules that only this project's tests and examples need.
var developmentModules = regexp.MustCompile(`\S*(toxiproxy|prometheus|otel/sdk)\S*`)

func TestInstall(t *testing.T) {
	readme := read(t, filepath.Join(checkout, "README.md"))
	_, section, _ := strings.Cut(readme, "\n## Depending on it\n")
	section, _, _ = strings.Cut(section, "\n## ")
	programs, steps := blocks(readme, "go"), blocks(section, "sh")
	if len(programs) == 0 || len(steps) != 3 {
		t.Fatalf("the README has %d programs and %d sets of steps, want a program and 3", len(programs), len(steps))
	}
	pointGit, fetch, replace := steps[0], steps[1], steps[2]

	u, home, proxy := newUser(t), t.TempDir(), t.TempDir()
	repository := filepath.Join(home, "gormshard")
	commit := u.clone(t, repository)
	serveArchive(t, proxy, repository, "v0.1.0")

	for _, way := range []struct{ name, script, version string }{
		{"archive", "GOPROXY=file://" + proxy + ",$GOPROXY\n" + fetch, "v0.1.0"},
		{"git", pointGit + fetch, commit},
		{"replace", replace, "v0.0.0"},
	} {
		t.Run(way.name, func(t *testing.T) {
			dir := filepath.Join(home, way.name)
			write(t, filepath.Join(dir, "main.go"), programs[0])
			u := u.with("GOBIN="+dir, "GIT_CONFIG_GLOBAL="+filepath.Join(dir, "gitconfig"))
			u.run(t, dir, "go mod init example.com/shop\n"+way.script+"go build")

			if got := linkedVersion(t, filepath.Join(dir, "shop")); !strings.HasSuffix(got, way.version) {
				t.Errorf("the program has version %s of the module, want %s", got, way.version)
			}
			if stray := developmentModules.FindAllString(u.run(t, dir, "go mod graph"), -1); stray != nil {
				t.Errorf("the program's module graph has %v", stray)
			}
			testdb.Each(t, func(t *testing.T, d *testdb.Database) { testPrograms(t, u.with("DSN="+d.DSN), dir, d) })
		})
	}
	t.Run("on Vitess, with only another DSN", func(t *testing.T) {
		k := testdb.Vitess(t, 2)
		for range 2 { // the second run finds its table
			if output := u.with("DSN="+k.Database.DSN).run(t, filepath.Join(home, "replace"), "./shop"); !strings.Contains(output, "Ada") {
				t.Errorf("got %q", output)
			}
		}
		found := 0
		for i, shard := range k.Shards {
			var rows, misplaced int
			check(t, shard.QueryRow("SELECT COUNT(*), COUNT(IF(id % 2 = ?, NULL, 1)) FROM users WHERE name = 'Ada'", i).Scan(&rows, &misplaced))
			found += rows - misplaced
		}
		if found != 2 {
			t.Errorf("%d of the 2 users are in the shard of their ID", found)
		}
	})
}

// testPrograms has the README's program store a user, and shardctl find and move it.
func testPrograms(t *testing.T, u user, dir string, d *testdb.Database) {
	_, table, _ := strings.Cut(u.run(t, dir, "./shop"), "Ada is in ") // GORM may log a slow statement first
	id := adaIn(t, d, table)
	locate := fmt.Sprintf(`./shardctl locate users %d --dsn "$DSN"`, id)
	if got := u.run(t, dir, locate); !strings.Contains(got, table) {
		t.Errorf("%s: got %q, want %s", locate, got, table)
	}
	u.run(t, dir, `./shardctl split users --shards 2 --yes --dsn "$DSN"`)
	adaIn(t, d, fmt.Sprint("users_g2_", id%2))
}

func adaIn(t *testing.T, d *testdb.Database, table string) (id int64) {
	t.Helper()
	check(t, d.Direct.QueryRow("SELECT id FROM `"+table+"` WHERE name = 'Ada'").Scan(&id))
	return id
}

func linkedVersion(t *testing.T, program string) string {
	t.Helper()
	info, err := buildinfo.ReadFile(program)
	check(t, err)
	at := slices.IndexFunc(info.Deps, func(m *debug.Module) bool { return m.Path == modulePath })
	if at < 0 {
		t.Fatalf("%s does not link %s", program, modulePath)
	}
	return info.Deps[at].Version
}

// blocks returns the fenced code in one language.
func blocks(markdown, language string) []string {
	found := strings.Split(markdown, "```"+language+"\n")[1:]
	for i := range found {
		found[i], _, _ = strings.Cut(found[i], "```")
	}
	return found
}
