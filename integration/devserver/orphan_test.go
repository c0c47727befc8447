package devserver_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

const ownerVariable = "GORMSHARD_TEST_SERVER_OWNER"

func TestServerEndsWithItsOwner(t *testing.T) {
	if os.Getenv(ownerVariable) != "" {
		server := testdb.Own(t, devserver.Redis)
		fmt.Println(server.Addr(), server.Dir())
		time.Sleep(time.Minute)
		return
	}
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(sig.String(), func(t *testing.T) {
			owner, addr, dir := startOwner(t)
			if !listens(addr) || !exists(dir) {
				t.Fatalf("no server on %s in %s", addr, dir)
			}
			// The whole group, as a terminal or a CI runner does it.
			if err := syscall.Kill(-owner.Process.Pid, sig); err != nil {
				t.Fatal(err)
			}
			for deadline := time.Now().Add(30 * time.Second); listens(addr) || exists(dir); {
				if time.Now().After(deadline) {
					t.Fatal("the server or its files outlived their owner")
				}
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
}

func startOwner(t *testing.T) (owner *exec.Cmd, addr, dir string) {
	t.Helper()
	// A shell's background job ignores SIGINT, and its children inherit that
	// unless the parent handles the signal.
	handled := make(chan os.Signal, 1)
	signal.Notify(handled, os.Interrupt)
	defer signal.Stop(handled)

	owner = exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestServerEndsWithItsOwner$")
	owner.Env = append(os.Environ(), ownerVariable+"=1")
	owner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := owner.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := owner.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = owner.Wait() })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	addr, dir, _ = strings.Cut(strings.TrimSpace(line), " ")
	return owner, addr, dir
}
