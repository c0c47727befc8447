// Package devserver provides MySQL, MariaDB and Redis servers for the tests, benchmarks and
// examples, and finds or installs their programs.
//
// A named server is one that an environment variable points to; this package never stops it. A throwaway
// server is one that this package starts. It and its files go when this process ends, even by SIGKILL.
package devserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// Kind is a server product.
type Kind string

// The kinds of server.
const (
	MySQL   Kind = "mysql"
	MariaDB Kind = "mariadb"
	Redis   Kind = "redis"
)

var (
	products  = map[Kind]string{MySQL: "MySQL", MariaDB: "MariaDB", Redis: "Redis", Vitess: "Vitess"}
	variables = map[Kind]string{MySQL: "GORMSHARD_MYSQL_DSN", MariaDB: "GORMSHARD_MARIADB_DSN", Redis: "GORMSHARD_REDIS_ADDR"}
)

// Product returns the name that the kind's makers use.
func (k Kind) Product() string { return cmp.Or(products[k], string(k)) }

// Variable returns the environment variable that names a running server of this kind.
func (k Kind) Variable() string { return variables[k] }

// Obtain returns the server that the kind's Variable names, or else starts
// one. Stop is right for both. Options.Args reach only a started server.
func Obtain(ctx context.Context, kind Kind, opts *Options) (*Server, error) {
	if !isNamed(kind) {
		return Start(ctx, kind, opts)
	}
	s, err := parseServer(kind, os.Getenv(kind.Variable()))
	if err != nil {
		return nil, fmt.Errorf("devserver: %s: %w", kind.Variable(), err)
	}
	if opts != nil {
		logf(opts.Log, "Using the %s on %s that %s names.", kind.Product(), s.addr, kind.Variable())
	}
	return s, nil
}

// Available reports whether Obtain has a server to give without installing.
func Available(ctx context.Context, kind Kind) bool {
	if isNamed(kind) {
		return true
	}
	_, err := findLauncher(ctx, kind)
	return err == nil
}

// BothRequired reports whether a run needs MySQL and MariaDB, as it does with
// CI=true. Otherwise either will do.
func BothRequired() bool {
	inCI, _ := strconv.ParseBool(strings.TrimSpace(os.Getenv("CI")))
	return inCI
}

// Environ returns the NAME=value setting under which Obtain, in another
// process, gives this server: its DSN, or for Redis its address. It may hold a password.
func (s *Server) Environ() string { return s.Kind.Variable() + "=" + cmp.Or(s.DSN(""), s.addr) }

func isNamed(kind Kind) bool { return strings.TrimSpace(os.Getenv(kind.Variable())) != "" }

// parseServer reads the value of a Variable. Its errors never quote the value
// or a parser's message, as either could show a password.
func parseServer(kind Kind, value string) (*Server, error) {
	value = strings.TrimSpace(value)
	if kind == Redis {
		addr, err := parseRedisAddr(value)
		return &Server{Kind: kind, addr: addr}, err
	}
	login, ok := parseLogin(value)
	if !ok {
		return nil, errors.New("want user:password@tcp(host:port)/ or mysql://user:password@host:port")
	}
	return &Server{Kind: kind, addr: login.Addr, login: login}, nil
}

func parseLogin(value string) (*mysql.Config, bool) {
	if !strings.HasPrefix(value, "mysql://") && !strings.HasPrefix(value, "mariadb://") {
		if strings.HasSuffix(value, ")") && !strings.Contains(value, ")/") {
			value += "/"
		}
		login, err := mysql.ParseDSN(value)
		return login, err == nil && (login.Net == "tcp" || login.Net == "tcp6" || login.Net == "unix")
	}
	u, err := url.Parse(value)
	// An @ after the host is a password with an unescaped / ? or #, part of it read as the host.
	if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, false
	}
	login, err := mysql.ParseDSN("tcp(" + hostPort(u, "3306") + ")/?" + u.RawQuery)
	if err != nil {
		return nil, false
	}
	login.User = u.User.Username()
	login.Passwd, _ = u.User.Password()
	return login, true
}

func parseRedisAddr(value string) (string, error) {
	if strings.Contains(value, "@") {
		return "", errors.New("the tests need a Redis without a password: want host:port or redis://host:port")
	}
	if !strings.Contains(value, "://") {
		value = "redis://" + value
	}
	u, err := url.Parse(value)
	if err != nil || u.Scheme != "redis" || u.Hostname() == "" {
		return "", errors.New("want host:port or redis://host:port")
	}
	return hostPort(u, "6379"), nil
}

func hostPort(u *url.URL, defaultPort string) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort))
}
