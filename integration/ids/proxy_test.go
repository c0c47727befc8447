package ids_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/go-sql-driver/mysql"
	"github.com/rs/zerolog"
)

// A network is the proxies between a source and its servers.
type network struct{ proxies []*toxiproxy.Proxy }

// through returns a proxy's loopback address for upstream.
func (n *network) through(t *testing.T, upstream string) string {
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(server, "ids", "127.0.0.1:0", upstream)
	check(t, proxy.Start())
	t.Cleanup(proxy.Stop)
	n.proxies = append(n.proxies, proxy)
	return proxy.Listen
}

func (n *network) throughDSN(t *testing.T, dsn string) string {
	if dsn == "" {
		return ""
	}
	config := must(mysql.ParseDSN(dsn))
	config.Addr = n.through(t, config.Addr)
	return config.FormatDSN()
}

// reroute returns s as reached through proxies.
func (n *network) reroute(t *testing.T, s site) site {
	s.DSN, s.PeerDSN = n.throughDSN(t, s.DSN), n.throughDSN(t, s.PeerDSN)
	if s.Redis != nil {
		s.Redis = []string{n.through(t, s.Redis[0])}
	}
	return s
}

func (n *network) poison(t *testing.T, toxic string) (cure func()) {
	for _, proxy := range n.proxies {
		check(t, errorOf(proxy.Toxics.AddToxicJson(strings.NewReader(toxic))))
	}
	return func() {
		for _, proxy := range n.proxies {
			proxy.Toxics.ResetToxics(context.Background())
		}
	}
}

// swallowReplies lets requests through and takes connections, but answers nothing.
func (n *network) swallowReplies(t *testing.T) (cure func()) {
	return n.poison(t, `{"type": "timeout", "stream": "downstream", "attributes": {"timeout": 0}}`)
}

// cutRepliesAfter breaks each connection in the reply that reaches that many bytes.
func (n *network) cutRepliesAfter(t *testing.T, bytes int) (cure func()) {
	return n.poison(t, fmt.Sprintf(`{"type": "limit_data", "stream": "downstream", "attributes": {"bytes": %d}}`, bytes))
}
