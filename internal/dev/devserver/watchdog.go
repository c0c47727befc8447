package devserver

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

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
func (w *watchdog) cleanUp() error {
	if err := w.pipe.Close(); err != nil {
		return err
	}
	return w.cmd.Wait()
}
