package split_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard/split"
)

// A certificate is in two files.
type certificate struct {
	certFile, keyFile string
	parsed            *x509.Certificate
	key               *rsa.PrivateKey
}

// issue makes a certificate for a name, or an authority's own if there is no issuer.
func issue(t testing.TB, name string, issuer *certificate) *certificate {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	dir := t.TempDir()
	c := &certificate{certFile: filepath.Join(dir, "cert.pem"), keyFile: filepath.Join(dir, "key.pem"), key: key, parsed: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, IsCA: issuer == nil, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}}
	if issuer == nil {
		issuer = c
	}
	der, err := x509.CreateCertificate(rand.Reader, c.parsed, issuer.parsed, key.Public(), issuer.key)
	must(t, err)
	must(t, os.WriteFile(c.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	must(t, os.WriteFile(c.keyFile, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600))
	return c
}

func TestTheURLsOptionsForTLS(t *testing.T) {
	t.Parallel()
	authority, stranger := issue(t, "authority", nil), issue(t, "stranger", nil)
	own, client := issue(t, "another.invalid", authority), issue(t, "client", authority)
	eachKind(t, func(t *testing.T, kind devserver.Kind) {
		d := testdb.NewOn(t, testdb.Own(t, kind, "--ssl-ca="+authority.certFile, "--ssl-cert="+own.certFile, "--ssl-key="+own.keyFile))
		seed(t, d, 10)
		login, err := mysql.ParseDSN(account(t, d, "REQUIRE X509")[0].DSN)
		must(t, err)
		address := func(mode string, ca *certificate) string {
			options := url.Values{"ssl-mode": {mode}, "ssl-ca": {ca.certFile}, "ssl-cert": {client.certFile}, "ssl-key": {client.keyFile}}
			return "mysql://" + login.User + "@" + login.Addr + "/" + d.Name + "?" + options.Encode()
		}
		for dsn, want := range map[string]string{
			address("VERIFY_CA", stranger):        "unknown authority",
			address("", stranger):                 "unknown authority",
			address("VERIFY_IDENTITY", authority): "cannot validate certificate for",
			address("DISABLED", authority):        "Access denied",
		} {
			_, err := split.Open(t.Context(), dsn, nil)
			wantError(t, err, want)
		}
		late := at("intent", func() { run(t, d.Direct, "UPDATE items SET version = 1") }) // the binlog comes over TLS too
		splitItems(t, open(t, &testdb.Database{DSN: address("VERIFY_CA", authority)}, nil), split.Options{Shards: 2, Progress: late})
		wantSameRows(t, d, "id")
	})
}
