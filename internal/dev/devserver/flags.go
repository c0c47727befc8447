package devserver

import (
	"os"
	"path/filepath"
	"strconv"
)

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
