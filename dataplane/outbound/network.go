// Package outbound carries the host's own connections, as against its sandboxes'. They are subject to no
// egress rule, but they use the corporate proxy, and each is recorded so that a flow log's line can be explained.
package outbound

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/paddock-sandbox/paddock/internal/cloudapi"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// dialTimeout ends an attempt whose packets a security group drops.
const dialTimeout = 30 * time.Second

// Network is safe for concurrent use.
type Network struct {
	recorder
	secret   func(context.Context, string) (string, error)
	settings atomic.Pointer[settings]
}

type settings struct {
	policy.Network
	roots *x509.CertPool // nil for the system's alone
}

var _ cloudapi.Network = (*Network)(nil)

// New returns a Network with these settings, which reads the proxy's credentials through secret.
func New(network policy.Network, secret func(context.Context, string) (string, error)) *Network {
	n := &Network{secret: secret}
	n.limit = newLimiter()
	n.Set(network)
	return n
}

// Set applies to new connections.
func (n *Network) Set(network policy.Network) {
	n.settings.Store(&settings{Network: network, roots: TrustedRoots(network)})
}

// TrustedRoots returns the system's roots and the policy's extra CAs. As in a tls.Config, nil stands for the system's alone.
func TrustedRoots(network policy.Network) *x509.CertPool {
	if len(network.ExtraCAs) == 0 {
		return nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil { // a handshake that needed one of them says so
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(strings.Join(network.ExtraCAs, "\n")))
	return roots
}

// Roots returns the TrustedRoots of the present settings.
func (n *Network) Roots() *x509.CertPool { return n.settings.Load().roots }

// Dial connects through the proxy, unless there is none or no_proxy says otherwise. It never falls back to a direct connection.
func (n *Network) Dial(ctx context.Context, purpose, addr string) (net.Conn, error) {
	host, portText, splitErr := net.SplitHostPort(addr)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil {
		return nil, fmt.Errorf("dialling %q: expected a host and a port", addr)
	}
	s := n.settings.Load()
	if s.direct(purpose, host, uint16(port)) {
		return n.DialDirectly(ctx, purpose, net.Dialer{Timeout: dialTimeout}, addr)
	}
	return n.throughProxy(ctx, s, purpose, addr)
}

func (s *settings) direct(purpose, host string, port uint16) bool {
	return s.Proxy == "" || s.BypassesProxy(host, port) || onThisMachine(host) || s.holdsProxyPassword(purpose, host)
}

func (n *Network) throughProxy(ctx context.Context, s *settings, purpose, addr string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(addr)
	proxy, err := OpenProxy(ctx, s.Network, s.roots, n.secret)
	if err != nil {
		return nil, err
	}
	tcp, err := n.dial(ctx, net.Dialer{Timeout: dialTimeout}, proxy.Addr, map[string]string{"purpose": purpose, "name": host, "port": port, "proxy": proxy.Addr})
	if err != nil {
		return nil, fmt.Errorf("dialling the upstream proxy: %w", err)
	}
	conn, err := proxy.Secure(ctx, tcp)
	if err == nil {
		err = proxy.Connect(ctx, conn, addr)
	}
	if err != nil {
		tcp.Close()
		return nil, err
	}
	return conn, nil
}

// holdsProxyPassword reports whether a host is the secret manager that must be read before the proxy can be used.
func (s *settings) holdsProxyPassword(purpose, host string) bool {
	service, _, _ := strings.Cut(host, ".")
	scheme, secret, _ := strings.Cut(s.ProxyAuthFrom, "://")
	region := os.Getenv("AWS_REGION")
	if named, err := arn.Parse(secret); err == nil {
		region = named.Region
	}
	inRegion := region == "" || strings.Contains(host, "."+region+".")
	return purpose == cloudapi.CloudPurpose && (scheme == "aws-"+service && inRegion || scheme == "gcp-"+service)
}

// onThisMachine covers loopback and the metadata service, which no proxy could reach and no flow log shows.
func onThisMachine(host string) bool {
	addr, err := netip.ParseAddr(host)
	return err == nil && (addr.IsLoopback() || addr.IsLinkLocalUnicast()) || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// DialDirectly is for what lies inside the plane, such as the catalog or another host.
func (n *Network) DialDirectly(ctx context.Context, purpose string, dialer net.Dialer, addr string) (net.Conn, error) {
	name, port, _ := net.SplitHostPort(addr)
	return n.dial(ctx, dialer, addr, map[string]string{"purpose": purpose, "name": name, "port": port})
}

func (n *Network) dial(ctx context.Context, dialer net.Dialer, addr string, detail map[string]string) (net.Conn, error) {
	detail["direction"], detail["start"] = "out", timestamp()
	conn, err := DialTCP(ctx, dialer, addr)
	if failed, ok := errors.AsType[*DialError](err); ok {
		n.failed(detail, failed)
	}
	if err != nil {
		return nil, err
	}
	return n.track(conn, detail, conn.LocalAddr(), conn.RemoteAddr()), nil
}

// Listener records the connections that a listener accepts.
func (n *Network) Listener(purpose string, inner net.Listener) net.Listener {
	return listener{inner, n, purpose}
}

type listener struct {
	net.Listener
	network *Network
	purpose string
}

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.network.track(conn, map[string]string{"purpose": l.purpose, "direction": "in", "start": timestamp()}, conn.RemoteAddr(), conn.LocalAddr()), nil
}
