// Package devserver runs throwaway MySQL, MariaDB and Redis servers for the
// tests, benchmarks and examples, and finds or installs their programs.
package devserver

// Kind is a server product.
type Kind string

// The kinds of server.
const (
	MySQL   Kind = "mysql"
	MariaDB Kind = "mariadb"
	Redis   Kind = "redis"
)

// Product returns the name that the kind's makers use.
func (k Kind) Product() string {
	switch k {
	case MySQL:
		return "MySQL"
	case MariaDB:
		return "MariaDB"
	case Redis:
		return "Redis"
	}
	return string(k)
}

// Variable returns the environment variable that names a running server of
// this kind.
func (k Kind) Variable() string {
	switch k {
	case MySQL:
		return "GORMSHARD_MYSQL_DSN"
	case MariaDB:
		return "GORMSHARD_MARIADB_DSN"
	case Redis:
		return "GORMSHARD_REDIS_ADDR"
	}
	return ""
}
