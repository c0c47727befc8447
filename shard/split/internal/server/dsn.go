package server

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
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

var sslOptions = []string{"ssl-mode", "ssl-ca", "ssl-cert", "ssl-key"}

// secure applies the TLS options of MySQL's own clients. It refuses one that it
// does not know, as the connection would be less safe than was asked for.
func secure(c *mysql.Config, options map[string]string) error {
	for name := range options {
		lower := strings.ToLower(name)
		if (strings.Contains(lower, "ssl") || strings.HasPrefix(lower, "tls")) && !slices.Contains(sslOptions, name) {
			return fmt.Errorf("the DSN has the option %.40q; the options for TLS are tls, %s", name, strings.Join(sslOptions, ", "))
		}
	}
	mode, ca := strings.ToUpper(options["ssl-mode"]), options["ssl-ca"]
	verifiesName := c.TLS != nil && !c.TLS.InsecureSkipVerify
	switch {
	case mode != "":
	case ca != "" && verifiesName:
		mode = "VERIFY_IDENTITY"
	case ca != "":
		mode = "VERIFY_CA"
	case c.TLS == nil && options["ssl-cert"]+options["ssl-key"] != "":
		mode = "REQUIRED"
	}
	if mode != "" {
		if err := setMode(c, mode, ca); err != nil {
			return err
		}
	}
	if c.TLS == nil || options["ssl-cert"]+options["ssl-key"] == "" {
		return nil
	}
	certificate, err := tls.LoadX509KeyPair(options["ssl-cert"], options["ssl-key"])
	if err != nil {
		return fmt.Errorf("ssl-cert and ssl-key: %w", err)
	}
	c.TLS.Certificates = []tls.Certificate{certificate}
	return nil
}

func setMode(c *mysql.Config, mode, ca string) (err error) {
	var roots *x509.CertPool // nil stands for the system's
	if ca != "" && mode != "DISABLED" {
		if roots, err = readRoots(ca); err != nil {
			return fmt.Errorf("ssl-ca: %w", err)
		}
	}
	c.AllowFallbackToPlaintext = mode == "PREFERRED"
	switch mode {
	case "DISABLED":
		c.TLS = nil
	case "PREFERRED", "REQUIRED", "VERIFY_CA":
		c.TLS = &tls.Config{InsecureSkipVerify: true} //nolint:gosec // these modes do not check the name
		if mode == "VERIFY_CA" || ca != "" {
			c.TLS.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, roots) }
		}
	case "VERIFY_IDENTITY":
		host, _, _ := net.SplitHostPort(c.Addr) // a socket has no name, and so fails the handshake
		c.TLS = &tls.Config{RootCAs: roots, ServerName: host}
	default:
		return errors.New("ssl-mode is not DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY")
	}
	return nil
}

func readRoots(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", path)
	}
	return roots, nil
}

// verifyChain is the usual verification without the name. crypto/tls has refused an empty chain.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(options)
	return err
}
