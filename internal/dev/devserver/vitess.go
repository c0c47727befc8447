package devserver

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
)

// Vitess is the kind of the gate of a Keyspace. No variable names one, and Start does not take it.
const Vitess Kind = "vitess"

// KeyspaceName is the name of every Keyspace.
const KeyspaceName = "shop"

// A Keyspace is an empty sharded keyspace in a throwaway vtcombo, which is vtgate and all
// the tablets in one process. They share one MySQL, in which each shard has a database.
//
// They also share Vitess's own tables there. So two-phase commit works only with two shards, and is turned off with more.
type Keyspace struct {
	Gate, MySQL *Server
	// Shards are the names of its key ranges, such as "-80", in order.
	Shards []string
}

// KeyspaceOptions adjust how a Keyspace is started.
type KeyspaceOptions struct {
	// Shards is a power of two up to 256. Zero means 2.
	Shards int
	// VSchema, if set, is the JSON that the keyspace starts with. Nobody may then change it by SQL.
	VSchema []byte
	// Replicas gives each shard a replica tablet, which "shop@replica" reaches. It reads the primary's own database.
	Replicas bool
	// Args are further flags for vtcombo.
	Args []string
	Log  io.Writer
}

// StartKeyspace builds vtcombo if it must, and returns once every shard serves.
func StartKeyspace(ctx context.Context, opts KeyspaceOptions) (_ *Keyspace, err error) {
	program, err := VitessProgram(ctx, "vtcombo", opts.Log)
	if err != nil {
		return nil, err
	}
	k := &Keyspace{Shards: KeyRanges(cmp.Or(opts.Shards, 2))}
	k.MySQL, err = Start(ctx, MySQL, &Options{Args: []string{"--gtid-mode=ON", "--enforce-gtid-consistency"}})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("devserver: start Vitess: %w", err), k.Stop())
		}
	}()
	for _, shard := range k.Shards {
		if err := k.MySQL.exec(ctx, "CREATE DATABASE `"+k.Database(shard)+"`"); err != nil {
			return nil, err
		}
	}
	socket, err := k.MySQL.shareSocket()
	if err != nil {
		return nil, err
	}
	k.Gate = &Server{Kind: Vitess, args: slices.Clone(opts.Args), launcher: comboLauncher{program, socket, k.Shards, opts.VSchema, opts.Replicas}}
	if err := k.Gate.create(ctx); err != nil {
		return nil, err
	}
	logf(opts.Log, "Started a throwaway Vitess with %d shards on %s.", len(k.Shards), k.Gate.addr)
	if err := k.awaitShards(ctx, ""); err != nil || !opts.Replicas {
		return k, err
	}
	return k, k.awaitShards(ctx, "@replica")
}

// KeyRanges returns the names of n even shards.
func KeyRanges(n int) []string {
	bound := func(i int) string {
		if i%n == 0 {
			return ""
		}
		return fmt.Sprintf("%02x", 256*i/n)
	}
	names := make([]string, n)
	for i := range names {
		names[i] = bound(i) + "-" + bound(i+1)
	}
	return names
}

// DSN returns the one by which a program reaches the keyspace.
func (k *Keyspace) DSN() string { return k.Gate.DSN(KeyspaceName) }

// Database returns the name of a shard's database in MySQL.
func (k *Keyspace) Database(shard string) string { return "vt_" + KeyspaceName + "_" + shard }

// Stop ends both servers and removes their files.
func (k *Keyspace) Stop() (err error) {
	if k.Gate != nil {
		err = k.Gate.Stop()
	}
	return errors.Join(err, k.MySQL.Stop())
}

func (k *Keyspace) awaitShards(ctx context.Context, tablets string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for _, shard := range k.Shards {
		if err := k.Gate.awaitShard(ctx, shard+tablets); err != nil {
			return k.Gate.process.failure(err)
		}
	}
	return nil
}

// awaitShard waits until a shard answers through this gate.
func (s *Server) awaitShard(ctx context.Context, shard string) error {
	db, err := sql.Open("mysql", s.DSN(KeyspaceName+":"+shard))
	if err != nil {
		return err
	}
	defer db.Close()
	for {
		if _, err = db.ExecContext(ctx, "SELECT 1"); err == nil || pause.For(ctx, 50*time.Millisecond) != nil {
			return err
		}
	}
}

// shareSocket returns the path of the server's socket, and lets other accounts reach it.
func (s *Server) shareSocket() (string, error) {
	if _, native := s.launcher.(nativeLauncher); !native {
		return "", errors.New("it needs the program mysqld on this machine, as it cannot reach one in Docker")
	}
	return filepath.Join(s.Dir(), "server.sock"), errors.Join(os.Chmod(s.root, 0o711), os.Chmod(s.Dir(), 0o711))
}

// VitessProgram returns the path of one of Vitess's programs, at the version in tools/go.mod. Go builds it at first use.
func VitessProgram(ctx context.Context, name string, log io.Writer) (string, error) {
	root, err := goOutput(ctx, "", nil, "list", "-m", "-f", "{{.Dir}}", "github.com/gormshard/gormshard")
	if err != nil {
		return "", err
	}
	notice := time.AfterFunc(10*time.Second, func() { logf(log, "Building %s. The first time takes several minutes.", name) })
	defer notice.Stop()
	return goOutput(ctx, root, []string{"GOWORK=off", "GOFLAGS="}, "tool", "-modfile=tools/go.mod", "-n", name)
}

func goOutput(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("devserver: go %s: %w", strings.Join(args, " "), withOutput(err, exit.Stderr))
	}
	return strings.TrimSpace(string(output)), err
}

// nobody is the account that runs Vitess's programs in place of root, which they refuse.
const nobody = 65534

// asOrdinaryUser returns a command that runs argv, and not as root.
func asOrdinaryUser(argv ...string) []string {
	if os.Geteuid() != 0 {
		return argv
	}
	return append([]string{"setpriv", "--reuid=" + strconv.Itoa(nobody), "--regid=" + strconv.Itoa(nobody), "--clear-groups"}, argv...)
}

// A comboLauncher runs vtcombo over a MySQL that is running already.
type comboLauncher struct {
	program, socket string
	shards          []string
	vschema         []byte
	replicas        bool
}

// initCommand copies the program, since another account cannot reach this one's cache.
func (l comboLauncher) initCommand(root string) (_ []string, err error) {
	if l.vschema != nil {
		dir := filepath.Join(root, KeyspaceName)
		err = errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(filepath.Join(dir, "vschema.json"), l.vschema, 0o644))
	}
	return []string{"install", l.program, filepath.Join(root, "vtcombo")}, errors.Join(err, os.Chmod(root, 0o755))
}

func (comboLauncher) signal(root string, p *process, sig os.Signal) error {
	return nativeLauncher{}.signal(root, p, sig)
}

func (comboLauncher) container(string) string { return "" }

func (comboLauncher) peerHost(context.Context, string) (string, error) { return loopback, nil }

func (l comboLauncher) serveCommand(root string, port int) []string {
	tablets := "1" // the primary counts
	if l.replicas {
		tablets = "2"
	}
	topology := `keyspaces:{name:"` + KeyspaceName + `" replica_count:` + tablets + ` rdonly_count:-1`
	for _, shard := range l.shards {
		topology += ` shards:{name:"` + shard + `"}`
	}
	argv := asOrdinaryUser(filepath.Join(root, "vtcombo"),
		"--proto-topo", topology+"}", "--schema-dir", root, "--tablet-types-to-wait", "PRIMARY",
		"--db-socket", l.socket, "--db-app-user", "root", "--db-dba-user", "root", "--db-allprivs-user", "root", "--db-filtered-user", "root",
		"--db-charset", "utf8mb4", "--mycnf-server-id", "1", "--mycnf-socket-file", l.socket,
		"--log-level", "warn", "--bind-address", loopback, "--port", "0", "--tablet-hostname", loopback,
		"--mysql-server-bind-address", loopback, "--mysql-server-port", strconv.Itoa(port), "--mysql-auth-server-impl", "none",
	)
	if len(l.shards) > 2 {
		argv = append(argv, "--twopc-abandon-age", "0s") // which turns it off
	}
	if l.vschema == nil {
		argv = append(argv, "--vschema-ddl-authorized-users", "%")
	}
	return argv
}
