package devserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

var errPortTaken = errors.New("its port is taken")

// A process is one run of a server program.
type process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	exitErr error // set before exited is closed
}

// startProcess runs argv in its own process group, under the watchdog, with
// its output in a file in root.
func startProcess(argv []string, root string, watchdog *watchdog) (*process, error) {
	log, err := os.Create(filepath.Join(root, "server.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = root, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	watchErr := watchdog.watch(cmd.Process.Pid)
	p := &process{cmd: cmd, logPath: log.Name(), exited: make(chan struct{})}
	go func() {
		p.exitErr = cmd.Wait()
		watchdog.forget()
		close(p.exited)
	}()
	if watchErr != nil {
		p.kill()
		return nil, watchErr
	}
	return p, nil
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// kill ends the process and its children, and waits until it is gone.
func (p *process) kill() {
	if p.running() {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // fails only if it has just ended
	}
	<-p.exited
}

// awaitSuccess waits for a program that is meant to end.
func (p *process) awaitSuccess(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return p.failure(ctx.Err())
	case <-p.exited:
		return p.failure(p.exitErr)
	}
}

// awaitReady waits until the server says that it takes connections. A probe of the port could be
// answered by someone else's server, so only for a program that says nothing is silentAddr set and tried.
func (p *process) awaitReady(ctx context.Context, silentAddr string) error {
	for {
		select {
		case <-ctx.Done():
			return p.failure(ctx.Err())
		case <-p.exited:
			if p.logged("already in use") || p.logged("already allocated") {
				return p.failure(errPortTaken)
			}
			return p.failure(fmt.Errorf("it ended at start-up (%s)", p.cmd.ProcessState))
		case <-time.After(20 * time.Millisecond):
			if p.logged("ready for connections") || p.logged("Ready to accept connections") {
				return nil
			}
			if conn, err := net.Dial("tcp", silentAddr); err == nil {
				return conn.Close()
			}
		}
	}
}

func (p *process) logged(text string) bool {
	log, err := os.ReadFile(p.logPath)
	return err == nil && bytes.Contains(log, []byte(text))
}

// failure adds the end of the log to cause, since the file is about to go.
func (p *process) failure(cause error) error {
	log, _ := os.ReadFile(p.logPath) // without it there is still the cause
	return withOutput(cause, log)
}

// withOutput adds the end of a program's output to its error, if it has one.
func withOutput(err error, output []byte) error {
	const tailBytes = 2000
	tail := bytes.TrimSpace(output[max(0, len(output)-tailBytes):])
	if err == nil || len(tail) == 0 {
		return err
	}
	return fmt.Errorf("%w; its output ends:\n%s", err, tail)
}

// awaitStop waits for a SIGSTOP to reach every thread. Until then the others can still answer.
func (p *process) awaitStop() error {
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if pid, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED|syscall.WNOHANG, nil); err != nil || pid != 0 {
			return err
		}
	}
	return errors.New("it did not stop, or was stopped already")
}

// watchdogScript remembers the last process group it was told, and cleans up
// when its input ends.
const watchdogScript = `
trap '' HUP INT TERM
group=
while read -r line; do group=$line; done
if [ -n "$group" ]; then kill -s KILL -- "-$group"; fi
if [ -n "$2" ]; then docker rm --force "$2"; fi
rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
`

// A watchdog is a shell that ends a server and removes its files once this
// process is gone, however it went: the kernel closes the pipe between them.
// Unlike Pdeathsig or a signal handler, that covers SIGKILL, panics and macOS
// at once, and leaves the program's own signal handling alone.
type watchdog struct {
	cmd  *exec.Cmd
	pipe io.WriteCloser
}

func startWatchdog(root, container string) (*watchdog, error) {
	cmd := exec.Command("/bin/sh", "-c", watchdogScript, "gormshard-watchdog", root, container)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &watchdog{cmd: cmd, pipe: pipe}, nil
}

// watch names the process group to end.
func (w *watchdog) watch(group int) error {
	_, err := fmt.Fprintln(w.pipe, group)
	return err
}

// forget withdraws the group, whose number may be given to another process.
func (w *watchdog) forget() {
	_, _ = fmt.Fprintln(w.pipe) // a watchdog that cannot be told is gone, and kills nothing
}

// cleanUp has the watchdog do its work now, and waits for it.
func (w *watchdog) cleanUp() error { return errors.Join(w.pipe.Close(), w.cmd.Wait()) }
