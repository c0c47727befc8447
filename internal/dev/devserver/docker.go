package devserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// dockerTimeout bounds the commands that only ask or signal the engine.
const dockerTimeout = 10 * time.Second

// images are the same as in docker-compose.yml.
var images = map[Kind]string{MySQL: "mysql:8.4", MariaDB: "mariadb:10.11", Redis: "redis:7"}

// dockerLauncher runs the server's program in a container, as this user, on
// the same files and with the same flags as a native one.
type dockerLauncher struct{ kind Kind }

func installWithDocker(ctx context.Context, kind Kind, _ []string, log io.Writer) error {
	if docker(ctx, "info") != nil {
		return errors.ErrUnsupported
	}
	if err := run(ctx, log, "docker", "pull", images[kind]); err != nil || kind != MySQL {
		return err
	}
	client, err := newShimPath("mysql")
	if err != nil {
		return err
	}
	script := "#!/bin/sh\nexec docker run --rm --interactive --network host --env MYSQL_PWD " + images[kind] + " mysql \"$@\"\n"
	return os.WriteFile(client, []byte(script), 0o755)
}

func (l dockerLauncher) initCommand(root string) ([]string, error) {
	program := map[Kind]string{MySQL: "mysqld", MariaDB: "mariadb-install-db"}[l.kind]
	// Clients of a published port do not come from the container's localhost, so root needs any host.
	const remoteRoot = "CREATE USER IF NOT EXISTS root@'%';\nGRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;\n"
	err := os.WriteFile(filepath.Join(root, "root.sql"), []byte(remoteRoot), 0o600)
	return slices.Concat(l.runCommand(root), []string{"--entrypoint", program, images[l.kind]}, initFlags(l.kind, root)), err
}

func (l dockerLauncher) serveCommand(root string, port int) []string {
	argv := slices.Concat(
		l.runCommand(root),
		[]string{"--name", l.container(root), "--publish", loopbackAddr(port) + ":" + strconv.Itoa(port)},
		[]string{"--entrypoint", serverNames[l.kind][0], images[l.kind]},
		serveFlags(l.kind, root, "0.0.0.0", port),
	)
	if l.kind == Redis {
		return argv
	}
	// Docker Desktop's shared directories cannot hold a socket.
	return append(argv, "--init-file="+filepath.Join(root, "root.sql"), "--socket=/tmp/server.sock")
}

func (dockerLauncher) runCommand(root string) []string {
	user := fmt.Sprintf("%d:%d", os.Geteuid(), os.Getegid())
	return []string{"docker", "run", "--rm", "--user", user, "--volume", root + ":" + root}
}

func (l dockerLauncher) signal(root string, p *process, sig os.Signal) error {
	number, ok := sig.(syscall.Signal)
	if !ok {
		return fmt.Errorf("cannot send %v to a container", sig)
	}
	// Signals' numbers differ between this system and the container's.
	name, ok := map[syscall.Signal]string{syscall.SIGSTOP: "STOP", syscall.SIGCONT: "CONT"}[number]
	if !ok {
		name = strconv.Itoa(int(number))
	}
	err := docker(context.Background(), "kill", "--signal", name, l.container(root))
	if err == nil && number == syscall.SIGKILL {
		<-p.exited // the client ends once the container's name and port are free
	}
	return err
}

func (dockerLauncher) container(root string) string { return filepath.Base(root) }

func (l dockerLauncher) peerHost(ctx context.Context, root string) (string, error) {
	const address = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
	out, err := exec.CommandContext(ctx, "docker", "inspect", "--format", address, l.container(root)).Output()
	return strings.TrimSpace(string(out)), err
}

func docker(ctx context.Context, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, dockerTimeout)
	defer cancel()
	return run(ctx, nil, append([]string{"docker"}, args...)...)
}
