package tunnel

import (
	"cmp"
	"time"
)

// busyBytes is the traffic of one stream, within a heartbeat, that marks it as a bulk transfer. The sum of a tunnel's
// streams would not do: enough small requests would mark every tunnel alike.
const busyBytes = 256 << 10

// Load is what a broker needs to choose among tunnels.
type Load struct {
	Silent  bool // it has missed two heartbeats
	Busy    bool // it carries a bulk transfer, behind which a small request would queue
	Streams int
}

// Load returns the tunnel's present load.
func (s *Session) Load() Load {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Load{
		Silent:  time.Since(s.heard) > 2*s.limits.heartbeat,
		Busy:    s.bulk != nil && time.Since(s.bulk.movedSince) < 2*s.limits.heartbeat,
		Streams: len(s.conns) + s.opening,
	}
}

// Compare orders loads, with the better tunnel for a new connection first.
func (l Load) Compare(other Load) int {
	return cmp.Or(cmp.Compare(l.class(), other.class()), cmp.Compare(l.Streams, other.Streams))
}

func (l Load) class() int {
	switch {
	case l.Silent:
		return 2
	case l.Busy:
		return 1
	}
	return 0
}

// count notes n bytes that the stream has moved. It needs session.mu held.
func (c *Conn) count(n int) {
	s := c.session
	if now := time.Now(); now.Sub(c.movedSince) > s.limits.heartbeat {
		if s.bulk == c && (c.moved <= busyBytes || now.Sub(c.movedSince) > 2*s.limits.heartbeat) {
			s.bulk = nil
		}
		c.moved, c.movedSince = 0, now
	}
	if c.moved += n; c.moved > busyBytes && !c.closed {
		s.bulk = c
	}
}
