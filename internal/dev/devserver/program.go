package devserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// ErrNotInstalled means that a program is not on this machine.
var ErrNotInstalled = errors.New("not installed")

// Program returns the path of a program that comes with a server, such as the
// "mysql" client. It also looks where the servers are installed off PATH.
func Program(ctx context.Context, name string) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	if paths := candidates(name); len(paths) > 0 {
		return paths[0], nil
	}
	return "", fmt.Errorf("devserver: %s is %w; `make servers` installs it", name, ErrNotInstalled)
}

// serverNames are the names that each kind's server may have, the usual one first.
var serverNames = map[Kind][]string{MySQL: {"mysqld"}, MariaDB: {"mariadbd"}, Redis: {"redis-server", "valkey-server"}}

// serverProgram returns the path of the kind's server. File names do not tell
// the kinds apart: MariaDB also installs itself as mysqld.
func serverProgram(ctx context.Context, kind Kind) (string, error) {
	if serverNames[kind] == nil {
		return "", fmt.Errorf("devserver: unknown kind of server %q", kind)
	}
	for _, path := range candidates(serverNames[kind]...) {
		version, err := exec.CommandContext(ctx, path, "--version").Output()
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		if err == nil && isSupported(kind, string(version)) {
			return path, nil
		}
	}
	return "", fmt.Errorf("devserver: %s is %w; `make servers` installs it, or set %s",
		kind.Product(), ErrNotInstalled, kind.Variable())
}

// isSupported reports whether the output of --version is that of the kind, in
// a release that the plugin supports.
func isSupported(kind Kind, version string) bool {
	if kind == Redis {
		return strings.Contains(version, " server v=")
	}
	_, number, _ := strings.Cut(version, " Ver ")
	var major, minor int
	if _, err := fmt.Sscanf(number, "%d.%d", &major, &minor); err != nil {
		return false
	}
	if strings.Contains(number, "MariaDB") {
		return kind == MariaDB && (major > 10 || major == 10 && minor >= 6)
	}
	return kind == MySQL && major >= 8
}

// candidates returns every executable of those names, the preferred one first.
func candidates(names ...string) (paths []string) {
	cached := func(elements ...string) string {
		dir, _ := cachePath(elements...) // empty without a cache, and so skipped below
		return dir
	}
	conda := []string{cached(string(MySQL), "bin"), cached(string(Redis), "bin"), cached(string(etcd), "bin")}
	dirs := slices.Concat(conda, filepath.SplitList(os.Getenv("PATH")), systemDirs, []string{cached("bin")})
	for _, name := range names {
		for _, dir := range dirs {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// systemDirs are where package managers put servers, off an ordinary PATH.
var systemDirs = []string{
	"/usr/sbin", "/usr/local/sbin", "/usr/libexec", "/usr/local/mysql/bin",
	"/opt/homebrew/opt/mysql@8.4/bin", "/opt/homebrew/opt/mariadb@11.4/bin",
	"/usr/local/opt/mysql@8.4/bin", "/usr/local/opt/mariadb@11.4/bin",
}

// cachePath returns a path in the directory that Install fills.
func cachePath(elements ...string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(cache, "gormshard", filepath.Join(elements...)), nil
}
