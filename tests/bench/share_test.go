//go:build bench

package bench

import (
	"crypto/tls"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/paddock-sandbox/paddock/api/client"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/internal/pki"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/tunnel"
	"github.com/paddock-sandbox/paddock/tests/rig"
	"github.com/paddock-sandbox/paddock/tests/simulated"
)

// replaceHost puts a simulated host behind a plane's broker, in place of its own.
func replaceHost(b *testing.B, p *rig.Plane) (*simulated.Host, *client.Client) {
	p.Hold(b, "host")
	root := rig.Must(pki.LoadCertificates(p.Path("root.pem")))(b)[0]
	issuer := rig.Must(pki.NewIssuer(root, rig.Must(pki.LoadKey(p.Path("keys/root.key")))(b), "self"))(b)
	host := simulated.NewHost(b, simulated.Options{Policy: policy.DefaultDocument, Domains: rig.Must(pki.RootDomains(root))(b)})
	tunnels := rig.Must(tunnel.Listen(tunnel.Config{
		Brokers:     []tunnel.Broker{{Address: strings.Replace(p.Env["E2B_API_URL"], "https://localhost", "127.0.0.1", 1), ServerName: "broker.paddock.invalid"}},
		BrokerRoots: pki.Pool(rig.Must(pki.LoadCertificates(p.Path("broker/ca.pem")))(b)), Certificate: issuer.TunnelCertificate, Logger: hclog.NewNullLogger(),
	}))(b)
	front := &http.Server{Handler: host, TLSConfig: &tls.Config{GetCertificate: issuer.ServingCertificate}}
	go func() { _ = front.ServeTLS(tunnels, "", "") }() // it ends with the benchmark
	b.Cleanup(func() { front.Close() })
	c := p.NewClient(b, func(config *client.Config) { config.APIKey = host.Key })
	rig.Eventually(b, func() error { return client.Check(c.API.Health(b.Context())) })
	return host, c
}

// BenchmarkPlatformsShare has each guest made beforehand. Both measures open a new TLS connection.
func BenchmarkPlatformsShare(b *testing.B) {
	host, c := replaceHost(b, rig.Shared(b, hosted))
	times := medians(101, func() time.Duration {
		c.HTTP.CloseIdleConnections()
		return timed(func() { rig.Check(b, client.Check(c.API.Health(b.Context()))) })
	}, func() time.Duration {
		var s *client.Sandbox
		defer func() { rig.Check(b, s.Kill(b.Context())) }()
		rig.Must(host.Driver.Prepare())(b)
		c.HTTP.CloseIdleConnections()
		return timed(func() { s = rig.Must(c.Create(b.Context(), rest.NewSandbox{}))(b) })
	})
	atMost(b, "a create with a simulated driver, against a new TLS connection and one request", times[1], times[0], 4)
}
