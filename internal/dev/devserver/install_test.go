package devserver

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestInstallTriesEachManagerThatHasThePackage(t *testing.T) {
	bin := t.TempDir()
	for _, name := range []string{"docker", "apt-get", "dnf", "brew", "micromamba", "sudo", "env"} {
		if err := os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n[ \"$1\" = info ]\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", bin)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	defer func(dirs []string) { systemDirs = dirs }(systemDirs)
	systemDirs = nil

	for kind, endings := range map[Kind][]string{
		MySQL: {"docker pull mysql:8.4", "brew install mysql@8.4", "conda-forge mysql-server=8.4 mysql-client=8.4"},
		MariaDB: {
			"docker pull mariadb:10.11", "apt-get update", "--no-remove mariadb-server-core mariadb-client",
			"dnf install --assumeyes mariadb-server", "brew install mariadb@11.4",
		},
		Redis: {
			"docker pull redis:7", "apt-get update", "--no-remove redis-tools",
			"dnf install --assumeyes redis", "brew install redis", "conda-forge redis-server",
		},
	} {
		t.Setenv(kind.Variable(), "")
		var log strings.Builder
		if err := Install(t.Context(), kind, &log); err == nil || !strings.Contains(err.Error(), kind.Variable()) {
			t.Errorf("%s: every manager failed, and the error is %v", kind, err)
		}
		commands := strings.Split(log.String(), "Running: ")[1:]
		if len(commands) != len(endings) {
			t.Fatalf("%s: want %d commands, got:\n%s", kind, len(endings), &log)
		}
		for i, ending := range endings {
			if !strings.HasSuffix(commands[i], ending+"\n") {
				t.Errorf("%s: command %d is %q, want it to end with %q", kind, i+1, commands[i], ending)
			}
		}
	}
}
