package server

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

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
