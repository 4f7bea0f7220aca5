// Package egress is a guest's only way out: a DNS filter and a TCP gateway that
// listen inside its routeless namespace and dial out on its behalf.
//
// One connection passes through these files: attachment.go accepts it,
// judge.go decides it, approvals.go may hold it, connection.go finds out what it speaks, and then
// relay.go copies its bytes or proxy.go serves its requests. Either dials
// through dial.go, which records what the VPC will see.
package egress

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/outbound"
	"github.com/paddock-sandbox/paddock/dataplane/secrets"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// minKeyBytes keeps placeholders unguessable.
const minKeyBytes = 16

// PolicySource is the part of *policy.Watcher that a gateway uses.
type PolicySource interface {
	Current() *policy.Policy
	Changed() <-chan struct{}
}

// Config is what a gateway needs. Policy, CA, PlaceholderKey and Record are required.
type Config struct {
	Policy PolicySource
	// CA is the inspection CA, from NewCA.
	CA []byte
	// PlaceholderKey derives secrets' placeholders. It must be the same on all of a plane's hosts, for good.
	PlaceholderKey []byte
	Sources        *secrets.Sources
	// Stored returns a secret of the /secrets API. It is called for each request that needs one.
	Stored func(ctx context.Context, project, name string) (string, error)
	// Record stores an event. What it cannot store is refused.
	Record func(ctx context.Context, event audit.Event) error
	// Forbidden names addresses that no rule opens, beside the host's own.
	Forbidden func(netip.Addr) bool
	Logger    hclog.Logger

	// Resolve and Dial replace the host's resolver and network.
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, addr netip.AddrPort) (*net.TCPConn, error)
}

// Gateway serves all the sandboxes of a host.
type Gateway struct {
	cfg      Config
	ca       *authority
	resolver *resolver
	own      ownAddresses
	cloud    cloudIssuer

	// A guest can repeat these faults at will.
	logNotRecorded, logUnreadable rate.Sometimes

	ctx    context.Context
	cancel context.CancelFunc

	mu          sync.Mutex
	attachments map[*Attachment]struct{}
	rootsOf     *policy.Policy
	roots       *x509.CertPool
}

// New returns a gateway that follows the policy until it is closed.
func New(cfg Config) (*Gateway, error) {
	if cfg.Policy == nil || cfg.Record == nil {
		return nil, errors.New("the egress gateway needs a policy and a way to record events")
	}
	if len(cfg.PlaceholderKey) < minKeyBytes {
		return nil, fmt.Errorf("the placeholder key is shorter than %d bytes", minKeyBytes)
	}
	ca, err := parseCA(cfg.CA)
	if err != nil {
		return nil, fmt.Errorf("reading the inspection CA: %w", err)
	}
	if cfg.Sources == nil {
		cfg.Sources = secrets.New()
	}
	if cfg.Logger == nil {
		cfg.Logger = hclog.NewNullLogger()
	}
	if cfg.Dial == nil {
		cfg.Dial = dialTCP
	}
	muteStrayReplies()
	g := &Gateway{cfg: cfg, ca: ca, cloud: cfg.Sources, resolver: newResolver(cfg.Resolve), attachments: map[*Attachment]struct{}{}}
	g.logNotRecorded.Interval, g.logUnreadable.Interval = time.Second, time.Second
	g.ctx, g.cancel = context.WithCancel(context.Background())
	go g.followPolicy(cfg.Policy.Changed())
	return g, nil
}

// Close closes every attachment.
func (g *Gateway) Close() {
	g.cancel()
	for _, a := range g.attached() {
		a.Close()
	}
}

func (g *Gateway) attached() []*Attachment {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.attachments))
}

func (g *Gateway) followPolicy(changed <-chan struct{}) {
	for {
		select {
		case <-g.ctx.Done():
			return
		case <-changed:
		}
		changed = g.cfg.Policy.Changed()
		for _, a := range g.attached() {
			a.review()
		}
	}
}

// trustedRoots returns what real servers and the upstream proxy are verified
// against: the host's roots and the policy's extra CAs, and never the inspection CA.
func (g *Gateway) trustedRoots(p *policy.Policy) *x509.CertPool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.rootsOf != p {
		g.rootsOf, g.roots = p, outbound.TrustedRoots(p.Network)
	}
	return g.roots
}
