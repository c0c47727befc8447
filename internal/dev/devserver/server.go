package devserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-sql-driver/mysql"
)

// startTimeout bounds one start, crash recovery on a busy machine included.
const startTimeout = 3 * time.Minute

// Options adjust how a server is started. A nil pointer means the defaults.
type Options struct {
	// Args are further flags for the server. They override the defaults.
	Args []string
	// Log is told what is being done. Nil is silent.
	Log io.Writer
}

// A Server is a throwaway server, or one that the environment names. Its
// methods may be called from several goroutines.
type Server struct {
	Kind Kind

	addr  string
	login *mysql.Config // nil for Redis

	// The rest is zero for a server that the environment names.
	launcher launcher
	root     string
	port     int
	args     []string

	mu       sync.Mutex
	watchdog *watchdog // nil once stopped
	process  *process
}

// Start runs a new, empty server on a free loopback port, and returns once it
// takes connections. The context bounds only the start. The server and its
// files go at Stop, or else when this process ends.
func Start(ctx context.Context, kind Kind, opts *Options) (*Server, error) {
	opts = cmp.Or(opts, &Options{})
	launcher, err := findLauncher(ctx, kind)
	if err != nil {
		return nil, err
	}
	s := &Server{Kind: kind, launcher: launcher, args: slices.Clone(opts.Args)}
	if err := s.create(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("devserver: start %s: %w", kind.Product(), err), s.Stop())
	}
	logf(opts.Log, "Started a throwaway %s on %s.", kind.Product(), s.addr)
	return s, nil
}

func (s *Server) create(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	if s.root, err = os.MkdirTemp("", "gormshard-"+string(s.Kind)+"-"); err != nil {
		return err
	}
	if s.watchdog, err = startWatchdog(s.root, s.launcher.container(s.root)); err != nil {
		return errors.Join(err, os.Remove(s.root))
	}
	if err := s.initData(ctx); err != nil {
		return err
	}
	// Another process can take a port between our look and the server's bind.
	for range 3 {
		if s.port, err = freePort(); err != nil {
			return err
		}
		if err = s.serve(ctx, nil); !errors.Is(err, errPortTaken) {
			break
		}
	}
	s.addr = loopbackAddr(s.port)
	if s.Kind != Redis {
		s.login = mysql.NewConfig()
		s.login.User, s.login.Net, s.login.Addr = "root", "tcp", s.addr
	}
	return err
}

func (s *Server) initData(ctx context.Context) error {
	if err := os.Mkdir(dataDir(s.root), 0o700); err != nil || s.Kind == Redis {
		return err
	}
	argv, err := s.launcher.initCommand(s.root)
	if err != nil {
		return err
	}
	for _, arg := range s.args {
		if strings.HasPrefix(arg, "--lower-case-table-names") { // MySQL fixes it for the life of the data directory
			argv = append(argv, arg)
		}
	}
	if s.process, err = startProcess(argv, s.root, s.watchdog); err != nil {
		return err
	}
	return s.process.awaitSuccess(ctx)
}

func (s *Server) serve(ctx context.Context, extraArgs []string) (err error) {
	argv := slices.Concat(s.launcher.serveCommand(s.root, s.port), s.args, extraArgs)
	if s.process, err = startProcess(argv, s.root, s.watchdog); err != nil {
		return err
	}
	if s.Kind == Vitess {
		return s.process.awaitReady(ctx, loopbackAddr(s.port))
	}
	return s.process.awaitReady(ctx, "")
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return s.addr }

// DSN returns a go-sql-driver DSN, with parseTime=true, for a database on the
// server. The name may be empty. Redis has no DSN.
func (s *Server) DSN(database string) string {
	if s.login == nil {
		return ""
	}
	config := s.login.Clone()
	config.DBName, config.ParseTime = database, true
	return config.FormatDSN()
}

// Dir returns the data directory of a throwaway server.
func (s *Server) Dir() string {
	if s.root == "" {
		return ""
	}
	return dataDir(s.root)
}

// Signal sends sig to the server's process. After SIGSTOP it waits until the process has stopped.
func (s *Server) Signal(sig os.Signal) error {
	return s.control("signal", func() error {
		if s.process == nil {
			return os.ErrProcessDone
		}
		return s.launcher.signal(s.root, s.process, sig)
	})
}

// Kill ends the server with SIGKILL and waits until it is gone. Its data is
// kept for Restart.
func (s *Server) Kill() error {
	return s.control("kill", func() error {
		s.kill()
		return nil
	})
}

// Restart runs the server again on the same port and data, after a clean
// shutdown if it is still running. The extra flags hold for this run only.
func (s *Server) Restart(ctx context.Context, extraArgs ...string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return s.control("restart", func() error {
		if s.process != nil && s.process.running() {
			// SIGCONT wakes a server that a test has stopped. Either fails only if it has ended.
			_ = s.launcher.signal(s.root, s.process, syscall.SIGCONT)
			_ = s.launcher.signal(s.root, s.process, syscall.SIGTERM)
			select {
			case <-s.process.exited:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return s.serve(ctx, extraArgs)
	})
}

// Stop ends a throwaway server and removes its files. It leaves a server that
// the environment names alone, and may be called again.
func (s *Server) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchdog == nil {
		return nil
	}
	s.kill()
	err := s.watchdog.cleanUp()
	s.watchdog = nil
	if err != nil {
		return fmt.Errorf("devserver: remove %s: %w", s.root, err)
	}
	return nil
}

func (s *Server) kill() {
	if s.process == nil || !s.process.running() {
		return
	}
	_ = s.launcher.signal(s.root, s.process, os.Kill) // fails only if it has just ended
	s.process.kill()
}

// control runs an action that only a live throwaway server allows.
func (s *Server) control(verb string, action func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := errors.New("it was stopped, or was not started by this process")
	if s.watchdog != nil {
		err = action()
	}
	if err != nil {
		return fmt.Errorf("devserver: %s %s on %s: %w", verb, s.Kind.Product(), s.addr, err)
	}
	return nil
}

func logf(log io.Writer, format string, args ...any) {
	if log != nil {
		fmt.Fprintf(log, format+"\n", args...)
	}
}
