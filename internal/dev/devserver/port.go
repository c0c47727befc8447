package devserver

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

// freePort picks a port below the kernel's ephemeral range, so that no client
// connection takes it between Kill and Restart.
func freePort() (int, error) {
	const first, count, tries = 20000, 12000, 100
	var err error
	for range tries {
		port := first + rand.IntN(count)
		var listener net.Listener
		if listener, err = net.Listen("tcp", loopbackAddr(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("no free port: %w", err)
}

func loopbackAddr(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
