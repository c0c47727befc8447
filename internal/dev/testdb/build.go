package testdb

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
)

// Build compiles one of this module's programs, such as "examples/service",
// and returns its path. It has the race detector if the test does, which also
// lets the two share compiled packages.
func Build(tb testing.TB, dir string) string {
	tb.Helper()
	program := filepath.Join(tb.TempDir(), path.Base(dir))
	args := []string{"build", "-buildvcs=false", "-o", program}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	args = append(args, "github.com/gormshard/gormshard/"+dir)
	if output, err := exec.CommandContext(tb.Context(), "go", args...).CombinedOutput(); err != nil {
		tb.Fatalf("go build %s: %v\n%s", dir, err, output)
	}
	return program
}

// release is the commit of the first release, whose binaries may run beside these during a deploy.
const release = "6d23337"

// BuildRelease returns a directory with the release's shardctl, and with integration/compatibility/testdata/program
// built on its plugin. The test must be in a package directly under integration.
func BuildRelease(tb testing.TB) string {
	tb.Helper()
	tree, programs := tb.TempDir(), tb.TempDir()
	run := func(dir string, command ...string) {
		cmd := exec.CommandContext(tb.Context(), command[0], command[1:]...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
		if output, err := cmd.CombinedOutput(); err != nil {
			tb.Fatalf("%s: %v; this test needs a clone with the whole history\n%s", command, err, output)
		}
	}
	archive := filepath.Join(programs, "release.tar")
	run("../..", "git", "archive", "-o", archive, release)
	run(tree, "tar", "-xf", archive)
	if err := os.CopyFS(filepath.Join(tree, "cmd", "program"), os.DirFS("../compatibility/testdata/program")); err != nil {
		tb.Fatal(err)
	}
	run(tree, "go", "build", "-buildvcs=false", "-o", programs, "./cmd/shardctl", "./cmd/program")
	return programs
}
