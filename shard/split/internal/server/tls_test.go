package server

import (
	"strings"
	"testing"
)

func TestAnOptionForTLSIsNeverDropped(t *testing.T) {
	for options, want := range map[string]string{
		"ssl-mode=sometimes":               "ssl-mode is not",
		"ssl-crl=list.pem":                 `"ssl-crl"`,
		"sslmode=verify-full":              `"sslmode"`,
		"useSSL=true":                      `"useSSL"`,
		"tls-version=TLSv1.3":              `"tls-version"`,
		"ssl-ca=missing.pem":               "ssl-ca: open missing.pem",
		"ssl-ca=tls_test.go":               "no certificate",
		"ssl-mode=REQUIRED&ssl-cert=a.pem": "ssl-cert and ssl-key",
	} {
		for _, dsn := range []string{"mysql://u:s3cret@db/shop?", "u:s3cret@tcp(db)/shop?"} {
			if _, err := parseDSN(dsn + options); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
				t.Errorf("%s gives %v; want %q", dsn+options, err, want)
			}
		}
	}
}
