package devserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
)

// etcd is a kind only in that it has a directory in the cache.
const etcd Kind = "etcd"

// InstallCluster gets the programs of a Cluster, apart from MySQL. Debian's etcd would start a service, so it takes conda-forge's.
func InstallCluster(ctx context.Context, log io.Writer) error {
	if len(candidates("etcd")) == 0 {
		if err := installWithMicromamba(ctx, etcd, []string{"etcd"}, log); err != nil {
			return fmt.Errorf("devserver: cannot get etcd; install it yourself: %w", err)
		}
	}
	_, err := clusterPrograms(ctx, log)
	return err
}

func clusterPrograms(ctx context.Context, log io.Writer) (_ map[string]string, err error) {
	found := candidates("etcd")
	if len(found) == 0 {
		return nil, fmt.Errorf("devserver: etcd is %w; `GORMSHARD_SOAK=1 make servers` installs it", ErrNotInstalled)
	}
	paths := map[string]string{"etcd": found[0]}
	for _, name := range []string{"vttablet", "vtgate", "vtctldclient"} {
		if paths[name], err = VitessProgram(ctx, name, log); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// A programLauncher runs one of a Cluster's programs, and not as root.
type programLauncher struct {
	program string
	flags   func(root string, port int) []string
}

func (l programLauncher) copy(root string) string {
	return filepath.Join(root, filepath.Base(l.program))
}

// initCommand copies the program, since another account cannot reach this one's cache.
func (l programLauncher) initCommand(root string) ([]string, error) {
	err := os.Chmod(root, 0o755)
	if os.Geteuid() == 0 {
		err = errors.Join(err, os.Chown(dataDir(root), nobody, nobody))
	}
	return []string{"install", l.program, l.copy(root)}, err
}

func (l programLauncher) serveCommand(root string, port int) []string {
	return append(asOrdinaryUser(l.copy(root)), l.flags(root, port)...)
}

func (programLauncher) signal(root string, p *process, sig os.Signal) error {
	return nativeLauncher{}.signal(root, p, sig)
}

func (programLauncher) container(string) string { return "" }

func (programLauncher) peerHost(context.Context, string) (string, error) { return loopback, nil }

// cell is the name of a Cluster's only one.
const cell = "zone1"

func etcdFlags(root string, port int) []string {
	clients, peers := "http://"+loopbackAddr(port), "http://"+loopbackAddr(0) // it has no peer
	return []string{
		"--data-dir", dataDir(root), "--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default=" + peers,
	}
}

func topologyFlags(etcd *Server) []string {
	return []string{"--topo-implementation", "etcd2", "--topo-global-server-address", etcd.addr, "--topo-global-root", "/vitess/global"}
}

func gateFlags(_ string, port int) []string {
	return []string{
		"--log-level", "warn", "--bind-address", loopback, "--port", "0", "--cell", cell, "--cells-to-watch", cell,
		"--mysql-server-bind-address", loopback, "--mysql-server-port", strconv.Itoa(port), "--mysql-auth-server-impl", "none",
		"--tablet-types-to-wait", "PRIMARY", "--vschema-ddl-authorized-users", "%",
	}
}

func tabletFlags(_ string, port int) []string {
	return []string{
		"--log-level", "warn", "--bind-address", loopback, "--port", "0", "--tablet-hostname", loopback,
		"--grpc-bind-address", loopback, "--grpc-port", strconv.Itoa(port), "--service-map", "grpc-queryservice,grpc-tabletmanager",
		"--init-keyspace", KeyspaceName, "--init-tablet-type", "replica", "--db-charset", "utf8mb4",
		"--db-app-user", "root", "--db-dba-user", "root", "--db-allprivs-user", "root", "--db-filtered-user", "root",
		// By default a transaction that has lost its vtgate keeps its locks for 30 seconds, and a prepared one for 15 minutes.
		"--queryserver-config-transaction-timeout", "5s", "--twopc-abandon-age", "3s",
		"--queryserver-config-transaction-cap", "100", "--health-check-interval", "1s",
	}
}

var tabletMySQLFlags = []string{
	"--gtid-mode=ON", "--enforce-gtid-consistency", "--sync-binlog=1", "--innodb-buffer-pool-size=128M",
}
