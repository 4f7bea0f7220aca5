package tunnel

import (
	"net"
	"os"
	"testing"
	"time"
)

// The other tests go past these by their names, or at lower values.
func TestLimitsAreTheManuals(t *testing.T) {
	for what, c := range map[string][2]int64{
		"a stream's address":          {int64(defaultLimits.header), int64(10 * time.Second)},
		"a stall":                     {int64(defaultLimits.stall), int64(10 * time.Second)},
		"connections":                 {int64(defaultLimits.streams), 4096},
		"unread data of a connection": {streamWindow, 4 << 20},
		"unread data of a tunnel":     {int64(defaultLimits.buffer), 256 << 20},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: got %d, want %d", what, c[0], c[1])
		}
	}
}

func TestLimitOfAHandshake(t *testing.T) {
	for end, shakeHands := range map[string]func(net.Conn) error{
		"a broker": func(conn net.Conn) error { _, err := Acceptor{}.Accept(conn); return err },
		"a host": func(conn net.Conn) error {
			return new(Listener).shakeHands(newSession(conn, true, defaultLimits), Broker{ServerName: "broker.example.com"})
		},
	} {
		bubble(t, func(t *testing.T) {
			conn, silent := net.Pipe()
			defer silent.Close()
			start := time.Now()
			if wantErr(t, end, shakeHands(conn), os.ErrDeadlineExceeded); time.Since(start) != 10*time.Second {
				t.Errorf("%s gave up after %s on a fake clock", end, time.Since(start))
			}
		})
	}
}
