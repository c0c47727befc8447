package install_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const (
	modulePath = "github.com/gormshard/gormshard"
	checkout   = "../.."
)

// clone commits the checkout's files, as they are now, to a new repository at dir.
// It returns the commit as a pseudo-version abbreviates it.
func (u user) clone(t *testing.T, dir string) string {
	t.Helper()
	files, err := zip.CheckDir(checkout)
	check(t, err)
	for _, file := range files.Valid {
		name, err := filepath.Rel(checkout, file)
		check(t, err)
		if name != ".git" { // in a linked worktree that is a file, and its copy would lead git to the checkout's own repository
			write(t, filepath.Join(dir, name), read(t, file))
		}
	}
	return u.run(t, dir, `git init -q && git add . &&
		git -c user.name=test -c user.email=test@example.invalid commit -qm Snapshot && git rev-parse HEAD`)[:12]
}

// serveArchive lays out a module proxy in dir, with one version of a repository.
func serveArchive(t *testing.T, dir, repository, version string) {
	t.Helper()
	var archive bytes.Buffer
	check(t, zip.CreateFromVCS(&archive, module.Version{Path: modulePath, Version: version}, repository, "HEAD", ""))
	for name, content := range map[string]string{
		"list":            version + "\n",
		version + ".info": `{"Version": "` + version + `"}`,
		version + ".mod":  read(t, filepath.Join(repository, "go.mod")),
		version + ".zip":  archive.String(),
	} {
		write(t, filepath.Join(dir, modulePath, "@v", name), content)
	}
}

func read(t *testing.T, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	check(t, err)
	return string(content)
}

func write(t *testing.T, file, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(file), 0o700))
	check(t, os.WriteFile(file, []byte(content), 0o600))
}
