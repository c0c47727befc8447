package devserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// An installer gets the kind's programs from one package manager. It returns errors.ErrUnsupported
// if this machine lacks that manager, or the manager has no package for the kind.
type installer func(ctx context.Context, kind Kind, log io.Writer) error

var installers = []installer{
	installWithDocker, installWithApt, installWithDnf, installWithBrew, installWithMicromamba,
}

// Install makes the kind Available, if it is not, through Docker, the system's
// package manager or micromamba. It tells log each command that it runs.
func Install(ctx context.Context, kind Kind, log io.Writer) error {
	if Available(ctx, kind) {
		return nil
	}
	logf(log, "%s is not on this machine; looking for a way to get it.", kind.Product())
	var failures []error
	for _, install := range installers {
		err := install(ctx, kind, log)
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

// installAnySQL returns a kind of SQL server that is Available: one that the
// environment names, else one on this machine, else one that it installs.
func installAnySQL(ctx context.Context, log io.Writer) (Kind, error) {
	kinds := []Kind{MySQL, MariaDB}
	for _, kind := range kinds {
		if isNamed(kind) {
			return kind, nil
		}
	}
	for _, kind := range kinds {
		if Available(ctx, kind) {
			return kind, nil
		}
	}
	var failures []error
	for _, kind := range kinds {
		err := Install(ctx, kind, log)
		if err == nil {
			return kind, nil
		}
		failures = append(failures, err)
	}
	return "", errors.Join(failures...)
}

// installWithApt picks packages that hold programs and start no service.
// MySQL is left out: Debian has none, and Ubuntu's conflicts with MariaDB.
func installWithApt(ctx context.Context, kind Kind, log io.Writer) error {
	packages := map[Kind][]string{
		MariaDB: {"mariadb-server-core", "mariadb-client-core"},
		Redis:   {"redis-tools"},
	}[kind]
	if packages == nil || !onPath("apt-get") {
		return errors.ErrUnsupported
	}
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

// installWithDnf leaves MySQL out, as it conflicts with MariaDB.
func installWithDnf(ctx context.Context, kind Kind, log io.Writer) error {
	name := map[Kind]string{MariaDB: "mariadb-server", Redis: "redis"}[kind]
	if name == "" || !onPath("dnf") {
		return errors.ErrUnsupported
	}
	return run(ctx, log, asRoot("dnf", "install", "--assumeyes", name)...)
}

// installWithBrew names versions, since those formulas can be installed together.
func installWithBrew(ctx context.Context, kind Kind, log io.Writer) error {
	formula := map[Kind]string{MySQL: "mysql@8.4", MariaDB: "mariadb@11.4", Redis: "redis"}[kind]
	if formula == "" || !onPath("brew") {
		return errors.ErrUnsupported
	}
	return run(ctx, log, "brew", "install", formula)
}

// installWithMicromamba uses conda-forge, which has no MariaDB server.
func installWithMicromamba(ctx context.Context, kind Kind, log io.Writer) error {
	packages := map[Kind][]string{
		MySQL: {"mysql-server=8.4", "mysql-client=8.4"},
		Redis: {"redis-server"},
	}[kind]
	if packages == nil || !onPath("micromamba") {
		return errors.ErrUnsupported
	}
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

func onPath(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}
