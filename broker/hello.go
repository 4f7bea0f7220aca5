package broker

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"
)

const (
	// helloTimeout and maxHello bound what a connection costs before it is routed. The size is that of the handshake
	// message, and is crypto/tls's own limit.
	helloTimeout = 10 * time.Second
	maxHello     = 64 << 10
	// maxHelloOnWire fits the largest message, with its four-byte header, sent as one byte to a six-byte record.
	maxHelloOnWire = 6 * (maxHello + 4)
)

// A hello is all that the broker reads of a client's connection.
type hello struct {
	serverName string // in lower case
	protocols  []string
	raw        []byte // every byte taken from the connection
}

// readHello has crypto/tls parse the ClientHello, and stops it before it can answer.
func readHello(conn net.Conn) (hello, error) {
	if err := conn.SetReadDeadline(time.Now().Add(helloTimeout)); err != nil {
		return hello{}, err
	}
	var raw bytes.Buffer
	var h *hello
	err := tls.Server(
		eavesdropper{conn, io.TeeReader(io.LimitReader(conn, maxHelloOnWire), &raw)},
		&tls.Config{GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
			h = &hello{serverName: strings.Map(lowerASCII, info.ServerName), protocols: info.SupportedProtos}
			return nil, errors.ErrUnsupported
		}},
	).Handshake()
	switch {
	case h != nil:
		h.raw = raw.Bytes()
		return *h, conn.SetReadDeadline(time.Time{})
	case raw.Len() > 0 && 'A' <= raw.Bytes()[0] && raw.Bytes()[0] <= 'Z':
		return hello{}, errPlainHTTP
	case errors.Is(err, os.ErrDeadlineExceeded):
		return hello{}, errSlowHello
	}
	return hello{}, fmt.Errorf("%w: %w", errBadHello, err)
}

// lowerASCII folds as DNS does. Unicode's rules would turn the Kelvin sign into a k.
func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// An eavesdropper reads a connection through in, and writes nothing to it.
type eavesdropper struct {
	net.Conn
	in io.Reader
}

func (e eavesdropper) Read(p []byte) (int, error)  { return e.in.Read(p) }
func (e eavesdropper) Write(p []byte) (int, error) { return len(p), nil }

// replay returns conn as it was before its hello was read.
func (h hello) replay(conn net.Conn) net.Conn {
	return replayed{conn, io.MultiReader(bytes.NewReader(h.raw), conn)}
}

type replayed struct {
	net.Conn
	in io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.in.Read(p) }

// NetConn lets a tunnel see the state of its socket.
func (r replayed) NetConn() net.Conn { return r.Conn }
