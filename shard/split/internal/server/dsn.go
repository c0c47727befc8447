package server

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

const dialTimeout = 10 * time.Second

// errDSN never quotes the DSN or a parser's message, as either could show the password.
var errDSN = errors.New("the DSN is neither user:password@tcp(host:port)/database nor mysql://user:password@host:port/database " +
	"(in a URL, write / ? # and % in a password as %2F %3F %23 and %25)")

// parseDSN keeps what a DSN says about reaching the server, so that an
// application's DSN serves as it is. It copies the options that it knows, and
// never the whole: any other, such as tinyInt1IsBool, could change a value.
func parseDSN(dsn string) (*mysql.Config, error) {
	dsn = strings.TrimSpace(dsn)
	if dsn == "" {
		return nil, errors.New("the DSN is empty")
	}
	parse := mysql.ParseDSN
	if scheme, _, ok := strings.Cut(strings.ToLower(dsn), "://"); ok && (scheme == "mysql" || scheme == "mariadb") {
		parse = parseURL
	}
	given, err := parse(dsn)
	if err != nil || !strings.HasPrefix(given.Net, "tcp") && given.Net != "unix" {
		return nil, errDSN
	}
	c := mysql.NewConfig()
	c.User, c.Passwd, c.Net, c.Addr, c.DBName = given.User, given.Passwd, given.Net, given.Addr, given.DBName
	c.TLS, c.AllowFallbackToPlaintext, c.ServerPubKey = given.TLS, given.AllowFallbackToPlaintext, given.ServerPubKey
	c.AllowCleartextPasswords, c.AllowNativePasswords, c.AllowOldPasswords = given.AllowCleartextPasswords, given.AllowNativePasswords, given.AllowOldPasswords
	c.Timeout, c.ConnectionAttributes, c.Logger = cmp.Or(given.Timeout, dialTimeout), given.ConnectionAttributes, &mysql.NopLogger{}
	// One round trip a statement. Package table reads and binds values so that the text loses nothing.
	c.InterpolateParams, c.MaxAllowedPacket = true, 0
	if err := secure(c, given.Params); err != nil {
		return nil, err
	}
	compressed := compressOption.MatchString(given.FormatDSN()) // the driver has no other way to tell
	return c, c.Apply(mysql.Charset("utf8mb4", ""), mysql.EnableCompression(compressed))
}

var compressOption = regexp.MustCompile(`[?&]compress=true(&|$)`)

func parseURL(dsn string) (*mysql.Config, error) {
	if _, rest, _ := strings.Cut(dsn, "://"); strings.Contains(rest, "@tcp(") || strings.Contains(rest, "@unix(") {
		return mysql.ParseDSN(rest)
	}
	u, err := url.Parse(dsn)
	// An @ after the host is a password with a bare / ? or #, part of which was read as the host.
	if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, errDSN
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errDSN
	}
	config, err := mysql.ParseDSN("tcp(" + net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")) + ")/?" + query.Encode())
	if err != nil {
		return nil, err
	}
	config.User, config.DBName = u.User.Username(), strings.Trim(u.Path, "/")
	config.Passwd, _ = u.User.Password()
	return config, nil
}
