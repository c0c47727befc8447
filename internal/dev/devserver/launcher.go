package devserver

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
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
	// peerHost is the address at which another server of this launcher reaches this one.
	peerHost(ctx context.Context, root string) (string, error)
}

// nativeLauncher runs a program on this machine.
type nativeLauncher struct {
	kind    Kind
	program string
}

func findLauncher(ctx context.Context, kind Kind) (launcher, error) {
	program, err := serverProgram(ctx, kind)
	if errors.Is(err, ErrNotInstalled) && docker(ctx, "image", "inspect", images[kind]) == nil {
		return dockerLauncher{kind}, nil
	}
	return nativeLauncher{kind, program}, err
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

func (nativeLauncher) peerHost(context.Context, string) (string, error) { return loopback, nil }

// initFlags returns the arguments that make an empty data directory, for
// mysqld or mariadb-install-db.
func initFlags(kind Kind, root string) []string {
	flags := storageFlags(kind, root)
	if kind == MySQL {
		return append(flags, "--initialize-insecure")
	}
	return append(flags, "--auth-root-authentication-method=normal", "--skip-test-db")
}

// serveFlags returns the arguments that run a server on host:port.
func serveFlags(kind Kind, root, host string, port int) []string {
	if kind == Redis {
		return []string{
			"--bind", host, "--port", strconv.Itoa(port), "--dir", dataDir(root),
			"--protected-mode", "no", "--save", "", "--appendonly", "no",
		}
	}
	flags := append(storageFlags(kind, root),
		"--bind-address="+host,
		"--port="+strconv.Itoa(port),
		"--socket=server.sock", // relative, as a socket's path is limited to about 100 bytes
		"--pid-file="+filepath.Join(root, "server.pid"),
		"--character-set-server=utf8mb4",
		"--innodb-flush-log-at-trx-commit=1",
		"--innodb-buffer-pool-size=512M",
		"--server-id="+strconv.Itoa(port),
		"--log-bin=binlog",
		"--binlog-format=ROW",
		"--sync-binlog=0",
		"--max-connections=1000",
		"--open-files-limit=32768",
		"--table-open-cache=8192",
		"--table-definition-cache=8192",
	)
	if kind == MySQL {
		flags = append(flags, "--mysqlx=OFF", "--secure-file-priv=NULL")
	}
	return flags
}

func storageFlags(kind Kind, root string) []string {
	flags := []string{
		"--no-defaults", // must come first
		"--datadir=" + dataDir(root),
		// A starting server deletes the temporary tables it finds, another's too.
		"--tmpdir=" + root,
	}
	if kind == MariaDB {
		flags = append(flags, "--innodb-log-file-size=64M")
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	return flags
}

func dataDir(root string) string { return filepath.Join(root, "data") }

const loopback = "127.0.0.1"

// freePort picks a port below the kernel's ephemeral range, so that no client
// connection takes it between Kill and Restart.
func freePort() (int, error) {
	const first, count, tries = 20000, 12000, 100
	var err error
	for range tries {
		port := first + rand.IntN(count)
		var listener net.Listener
		if listener, err = net.Listen("tcp", loopbackAddr(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("no free port: %w", err)
}

func loopbackAddr(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
