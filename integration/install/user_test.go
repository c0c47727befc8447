package install_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/integration/internal/require"
)

// A user is the environment in which commands run.
type user []string

// newUser returns one with an empty module cache and no Git settings, who cannot reach the network.
// Dependencies come from the real module cache, whose download directory is laid out as a proxy.
func newUser(t *testing.T) user {
	t.Helper()
	// Git's variables would point at the checkout if this ran in one of its hooks.
	own := user(slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "GIT_") }))
	cache := user(os.Environ()).with("GOWORK=off").run(t, checkout, "go mod download && go mod graph >/dev/null && go env GOMODCACHE")
	return own.with(
		"GOMODCACHE="+t.TempDir(), "GOPROXY=file://"+filepath.Join(cache, "cache", "download"), "GOSUMDB=off",
		"GOPRIVATE=none", "GONOPROXY=", "GOENV=off", "GOWORK=off", "GOTOOLCHAIN=local",
		"GOCACHE="+own.run(t, checkout, "go env GOCACHE"),
		"GOFLAGS=-modcacherw -trimpath", // so that the cache can be removed, and what was compiled in it used again
		"GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
	)
}

func (u user) with(settings ...string) user { return slices.Concat(u, settings) }

// run returns what a shell script prints. Each of its commands must succeed.
func (u user) run(t *testing.T, dir, script string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, u, &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s\n%v\n%s%s", script, err, output, &stderr)
	}
	return strings.TrimSpace(string(output))
}

var check = require.NoError
