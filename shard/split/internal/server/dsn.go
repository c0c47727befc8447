package server

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

const dialTimeout = 10 * time.Second

// errDSN never quotes the DSN or a parser's message, as either could show the password.
var errDSN = errors.New("the DSN is neither user:password@tcp(host:port)/database nor mysql://user:password@host:port/database " +
	"(in a URL, write / ? # and % in a password as %2F %3F %23 and %25)")

// parseDSN keeps what a DSN says about reaching the server. The session's
// settings are ours, so that an application's DSN serves as it is.
func parseDSN(dsn string) (*mysql.Config, error) {
	dsn = strings.TrimSpace(dsn)
	if dsn == "" {
		return nil, errors.New("the DSN is empty")
	}
	parse := mysql.ParseDSN
	if scheme, _, ok := strings.Cut(strings.ToLower(dsn), "://"); ok && (scheme == "mysql" || scheme == "mariadb") {
		parse = parseURL
	}
	config, err := parse(dsn)
	if err != nil || !strings.HasPrefix(config.Net, "tcp") && config.Net != "unix" {
		return nil, errDSN
	}
	config.Params, config.Logger = nil, &mysql.NopLogger{}
	config.ParseTime, config.ColumnsWithAlias, config.MultiStatements, config.AllowAllFiles = false, false, false, false
	config.ReadTimeout, config.WriteTimeout, config.Timeout = 0, 0, cmp.Or(config.Timeout, dialTimeout)
	// One round trip a statement. Package table reads and binds values so that the text loses nothing.
	config.InterpolateParams, config.MaxAllowedPacket = true, 0
	return config, config.Apply(mysql.Charset("utf8mb4", ""))
}

// sslModes translates the ssl-mode of MySQL's own URLs.
var sslModes = map[string]string{
	"DISABLED": "false", "PREFERRED": "preferred", "REQUIRED": "skip-verify", "VERIFY_CA": "true", "VERIFY_IDENTITY": "true",
}

func parseURL(dsn string) (*mysql.Config, error) {
	if _, rest, _ := strings.Cut(dsn, "://"); strings.Contains(rest, "@tcp(") || strings.Contains(rest, "@unix(") {
		return mysql.ParseDSN(rest)
	}
	u, err := url.Parse(dsn)
	// An @ after the host is a password with a bare / ? or #, part of which was read as the host.
	if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, errDSN
	}
	query := u.Query()
	if mode := query.Get("ssl-mode"); mode != "" {
		query.Set("tls", cmp.Or(sslModes[strings.ToUpper(mode)], mode))
	}
	config, err := mysql.ParseDSN("tcp(" + net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")) + ")/?" + query.Encode())
	if err != nil {
		return nil, err
	}
	config.User, config.DBName = u.User.Username(), strings.Trim(u.Path, "/")
	config.Passwd, _ = u.User.Password()
	return config, nil
}
