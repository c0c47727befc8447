// Package devserver provides MySQL, MariaDB and Redis servers for the tests, benchmarks and
// examples, and finds or installs their programs.
//
// A named server is one that an environment variable points to; this package never stops it. A throwaway
// server is one that this package starts. It and its files go when this process ends, even by SIGKILL.
package devserver

import "cmp"

// Kind is a server product.
type Kind string

// The kinds of server.
const (
	MySQL   Kind = "mysql"
	MariaDB Kind = "mariadb"
	Redis   Kind = "redis"
)

var (
	products  = map[Kind]string{MySQL: "MySQL", MariaDB: "MariaDB", Redis: "Redis"}
	variables = map[Kind]string{MySQL: "GORMSHARD_MYSQL_DSN", MariaDB: "GORMSHARD_MARIADB_DSN", Redis: "GORMSHARD_REDIS_ADDR"}
)

// Product returns the name that the kind's makers use.
func (k Kind) Product() string { return cmp.Or(products[k], string(k)) }

// Variable returns the environment variable that names a running server of this kind.
func (k Kind) Variable() string { return variables[k] }
