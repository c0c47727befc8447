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
	"strings"
)

// An installer is a package manager, with the packages that hold each kind's programs.
type installer struct {
	program  string
	packages map[Kind]string // separated by spaces
	// install returns errors.ErrUnsupported if the manager is there but cannot be used.
	install func(ctx context.Context, kind Kind, packages []string, log io.Writer) error
}

var installers = []installer{
	{"docker", images, installWithDocker},
	// These packages hold programs and start no service. Debian has no MySQL, and Ubuntu's conflicts with MariaDB.
	{"apt-get", map[Kind]string{MariaDB: "mariadb-server-core mariadb-client", Redis: "redis-tools"}, installWithApt},
	// MySQL conflicts with MariaDB.
	{"dnf", map[Kind]string{MariaDB: "mariadb-server", Redis: "redis"}, installWith(asRoot("dnf", "install", "--assumeyes")...)},
	// Formulas that name a version can be installed together.
	{"brew", map[Kind]string{MySQL: "mysql@8.4", MariaDB: "mariadb@11.4", Redis: "redis"}, installWith("brew", "install")},
	// conda-forge has no MariaDB server.
	{"micromamba", map[Kind]string{MySQL: "mysql-server=8.4 mysql-client=8.4", Redis: "redis-server"}, installWithMicromamba},
}

// Install makes the kind Available, if it is not, through Docker, the system's
// package manager or micromamba. It tells log each command that it runs.
func Install(ctx context.Context, kind Kind, log io.Writer) error {
	if Available(ctx, kind) {
		return installDumpProgram(ctx, kind, log)
	}
	logf(log, "%s is not on this machine; looking for a way to get it.", kind.Product())
	var failures []error
	for _, i := range installers {
		if _, err := exec.LookPath(i.program); err != nil || i.packages[kind] == "" {
			continue
		}
		err := i.install(ctx, kind, strings.Fields(i.packages[kind]), log)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if errors.Is(err, errors.ErrUnsupported) {
			continue
		}
		if err == nil {
			if _, err = findLauncher(ctx, kind); err == nil {
				return nil
			}
		}
		failures = append(failures, err)
	}
	if len(failures) == 0 {
		failures = append(failures, errors.New("no Docker engine or package manager here offers it"))
	}
	return fmt.Errorf("devserver: cannot get %s; install it yourself or set %s: %w",
		kind.Product(), kind.Variable(), errors.Join(failures...))
}

// installDumpProgram is for Debian, which packages mariadb-dump apart from the client. The test of the backup runbook needs it.
func installDumpProgram(ctx context.Context, kind Kind, log io.Writer) error {
	if _, err := exec.LookPath("apt-get"); err == nil && kind == MariaDB && len(candidates("mariadb")) > 0 && len(candidates("mariadb-dump")) == 0 {
		return installWithApt(ctx, kind, []string{"mariadb-client"}, log)
	}
	return nil
}

// installAnySQL returns a kind of SQL server that is Available: one that the
// environment names, else one on this machine, else one that it installs.
func installAnySQL(ctx context.Context, log io.Writer) (_ Kind, failures error) {
	kinds := []Kind{MySQL, MariaDB}
	available := func(kind Kind) bool { return Available(ctx, kind) }
	installed := func(kind Kind) bool {
		err := Install(ctx, kind, log)
		failures = errors.Join(failures, err)
		return err == nil
	}
	for _, usable := range []func(Kind) bool{isNamed, available, installed} {
		if i := slices.IndexFunc(kinds, usable); i >= 0 {
			return kinds[i], nil
		}
	}
	return "", failures
}

func installWithApt(ctx context.Context, kind Kind, packages []string, log io.Writer) error {
	// One dead repository fails the update, though the install may not need it.
	updateErr := run(ctx, log, asRoot("apt-get", "update")...)
	install := asRoot("env", "DEBIAN_FRONTEND=noninteractive",
		"apt-get", "install", "--yes", "--no-install-recommends", "--no-remove")
	if err := run(ctx, log, append(install, packages...)...); err != nil {
		return errors.Join(updateErr, err)
	}
	if kind != Redis {
		return nil
	}
	// The redis-server package adds only this link and a service.
	link, err := newShimPath("redis-server")
	if err != nil {
		return err
	}
	return os.Symlink("/usr/bin/redis-check-rdb", link)
}

// installWith is for a manager that needs only one command, followed by the packages.
func installWith(command ...string) func(context.Context, Kind, []string, io.Writer) error {
	return func(ctx context.Context, _ Kind, packages []string, log io.Writer) error {
		return run(ctx, log, slices.Concat(command, packages)...)
	}
}

func installWithMicromamba(ctx context.Context, kind Kind, packages []string, log io.Writer) error {
	prefix, err := cachePath(string(kind))
	if err != nil {
		return err
	}
	create := []string{"micromamba", "create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
	return run(ctx, log, append(create, packages...)...)
}

// newShimPath returns a free path for a program that stands in for name.
func newShimPath(name string) (string, error) {
	path, err := cachePath("bin", name)
	if err != nil {
		return "", err
	}
	return path, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(path))
}

// run announces a command, and shows its output only if it fails.
func run(ctx context.Context, log io.Writer, argv ...string) error {
	line := strings.Join(argv, " ")
	logf(log, "Running: %s", line)
	if output, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w", line, withOutput(err, output))
	}
	return nil
}

func asRoot(argv ...string) []string {
	if os.Geteuid() == 0 {
		return argv
	}
	return append([]string{"sudo"}, argv...)
}
