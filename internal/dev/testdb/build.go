package testdb

import (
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
