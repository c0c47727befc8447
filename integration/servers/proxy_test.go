package servers_test

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"
)

// A trap strikes at the next statement that starts a certain way, on any server.
type trap struct {
	statement string
	// after lets the server run the statement, and loses its answer.
	after bool
	// halfOpen cuts the client's side at once, so that only the server's side lasts until resume.
	halfOpen bool
	struck   chan string // takes the server's name; the connection is cut when resume is closed
	resume   chan struct{}
}

// proxied returns a DSN that reaches a server through a proxy which springs the armed trap.
func proxied(t *testing.T, name, dsn string, armed *atomic.Pointer[trap]) string {
	config, err := mysql.ParseDSN(dsn)
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func(upstream string) {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(name, client, upstream, armed)
		}
	}(config.Addr)
	config.Addr = listener.Addr().String()
	return config.FormatDSN()
}

func relay(name string, client net.Conn, upstream string, armed *atomic.Pointer[trap]) {
	defer client.Close()
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	defer server.Close()
	var muted atomic.Bool
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		for buffer := make([]byte, 1<<16); ; {
			n, err := server.Read(buffer)
			if muted.Load() {
				return
			}
			if _, writeErr := client.Write(buffer[:n]); err != nil || writeErr != nil {
				_ = client.Close()
				return
			}
		}
	}()
	for {
		packet := make([]byte, 4)
		if _, err := io.ReadFull(client, packet); err != nil {
			return
		}
		packet = append(packet, make([]byte, int(packet[0])|int(packet[1])<<8|int(packet[2])<<16)...)
		if _, err := io.ReadFull(client, packet[4:]); err != nil {
			return
		}
		const query = "\x03"
		if t := armed.Load(); t != nil && bytes.HasPrefix(packet[4:], []byte(query+t.statement)) && armed.CompareAndSwap(t, nil) {
			if muted.Store(true); t.after {
				_, _ = server.Write(packet)
				<-answered
			}
			if t.halfOpen {
				_ = client.Close()
			}
			t.struck <- name
			<-t.resume
			return
		}
		if _, err := server.Write(packet); err != nil {
			return
		}
	}
}
