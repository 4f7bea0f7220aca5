package tunnel

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/hashicorp/yamux"
)

// An Acceptor is the broker's side of the handshake.
type Acceptor struct {
	// Certificate returns the broker's own certificate.
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// Admit decides on a host that has proved that it holds cert's key. Nothing else about cert has been checked.
	// The host learns of a [Refusal] in the error's chain. Admit may put the session to use before it returns nil, so
	// that a host never believes itself connected before it is.
	Admit func(s *Session, cert *x509.Certificate) error

	limits limits
}

// Accept shakes hands with the host on conn. After an error, conn and any session given to Admit are closed.
func (a Acceptor) Accept(conn net.Conn) (*Session, error) {
	s := newSession(conn, false, cmp.Or(a.limits, defaultLimits))
	if err := a.shakeHands(s); err != nil {
		s.fail(err)
		return nil, err
	}
	return s, nil
}

func (a Acceptor) shakeHands(s *Session) error {
	if err := s.link.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	conn := tls.Server(s.link, &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		NextProtos:                  []string{Protocol},
		GetCertificate:              a.Certificate,
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	})
	if err := conn.Handshake(); err != nil {
		return fmt.Errorf("TLS handshake: %w", err)
	}
	state := conn.ConnectionState()
	if state.NegotiatedProtocol != Protocol {
		return fmt.Errorf("the host does not speak %s", Protocol)
	}
	if err := a.Admit(s, state.PeerCertificates[0]); err != nil {
		refusal := ErrUnavailable
		errors.As(err, &refusal)
		_, _ = conn.Write([]byte{byte(refusal)}) // the refusal matters more than whether it arrived
		return err
	}
	if _, err := conn.Write([]byte{byte(admitted)}); err != nil {
		return fmt.Errorf("admitting the host: %w", err)
	}
	return s.start(conn)
}

// Open starts a stream for the client at the given address. It does not wait for the host's answer, unless
// hundreds of the tunnel's streams have none yet.
func (s *Session) Open(client netip.AddrPort) (*Conn, error) { return s.OpenWithin(client) }

// OpenWithin is [Session.Open] for a stream that counts against budgets besides its tunnel's own.
func (s *Session) OpenWithin(client netip.AddrPort, budgets ...*Budget) (*Conn, error) {
	select {
	case <-s.started:
	case <-s.ctx.Done():
		return nil, errTunnelLost
	}
	c, err := s.openStream()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	c.budgets = slices.Concat(budgets, c.budgets)
	budgets = c.account() // the host need not wait for the header before it sends
	s.mu.Unlock()
	keep(budgets)
	if _, err := c.Write(streamHeader(client)); err != nil {
		c.Abort()
		return nil, err
	}
	return c, nil
}

func (s *Session) openStream() (*Conn, error) {
	s.mu.Lock()
	if len(s.conns)+s.opening >= s.limits.streams {
		s.mu.Unlock()
		return nil, ErrFull
	}
	s.opening++
	s.mu.Unlock()

	stream, err := s.mux.OpenStream()

	s.mu.Lock()
	s.opening--
	s.mu.Unlock()
	if errors.Is(err, yamux.ErrRemoteGoAway) {
		return nil, errors.New("tunnel: the host is shutting down")
	}
	if err != nil {
		s.fail(fmt.Errorf("opening stream: %w", err)) // out of stream IDs, say: the host will dial a new tunnel
		return nil, errTunnelLost
	}
	return s.attach(stream)
}
