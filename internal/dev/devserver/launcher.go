package devserver

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// A launcher knows how to run one kind of server out of one directory.
type launcher interface {
	// initCommand makes the data directory of a SQL server.
	initCommand(root string) ([]string, error)
	serveCommand(root string, port int) []string
	signal(root string, p *process, sig os.Signal) error
	// container names the Docker container to remove at the end, if any.
	container(root string) string
}

// nativeLauncher runs a program on this machine.
type nativeLauncher struct {
	kind    Kind
	program string
}

func findLauncher(ctx context.Context, kind Kind) (launcher, error) {
	program, err := serverProgram(ctx, kind)
	if errors.Is(err, ErrNotInstalled) && hasImage(ctx, kind) {
		return dockerLauncher{kind}, nil
	}
	if err != nil {
		return nil, err
	}
	return nativeLauncher{kind, program}, nil
}

func (l nativeLauncher) initCommand(root string) ([]string, error) {
	program := l.program
	if l.kind == MariaDB {
		// The server is in bin, sbin or libexec; its own installer is in the bin beside that.
		program = filepath.Join(filepath.Dir(l.program), "..", "bin", "mariadb-install-db")
		if _, err := os.Stat(program); err != nil {
			others := candidates("mariadb-install-db")
			if len(others) == 0 {
				return nil, err
			}
			program = others[0]
		}
	}
	return append([]string{program}, initFlags(l.kind, root)...), nil
}

func (l nativeLauncher) serveCommand(root string, port int) []string {
	return append([]string{l.program}, serveFlags(l.kind, root, loopback, port)...)
}

func (nativeLauncher) signal(_ string, p *process, sig os.Signal) error {
	if err := p.cmd.Process.Signal(sig); err != nil || sig != syscall.SIGSTOP {
		return err
	}
	return p.awaitStop()
}

func (nativeLauncher) container(string) string { return "" }
