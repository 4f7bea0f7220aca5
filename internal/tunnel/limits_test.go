package tunnel

import (
	"testing"
	"time"
)

// The other tests go past these by their names, or at lower values.
func TestLimitsAreTheManuals(t *testing.T) {
	for what, c := range map[string][2]int64{
		"a handshake":                 {int64(handshakeTimeout), int64(10 * time.Second)},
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
