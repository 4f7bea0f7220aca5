package tunnel

import (
	"math"
	"net"
	"syscall"
	"time"
)

const (
	// ungated is the largest write that never waits at a gate, and the least that a gate lets through at once.
	ungated = 8 << 10
	// gateQueue is how long large writes may keep a socket's queue. It outlasts gatePoll, so that the link does not idle.
	gateQueue = 4 * time.Millisecond
	gatePoll  = time.Millisecond
	// gatePatience is how long a gate stays shut while the peer takes nothing. After that the socket fills up, and the
	// link's stall limit judges the peer.
	gatePatience = time.Second
)

// A gate keeps large writes out of a tunnel until its socket is about to send them. The kernel would take megabytes,
// behind which another stream's small write would wait. TCP_NOTSENT_LOWAT does not serve: it blocks small writes too.
type gate struct {
	inspect func() (socketState, error)
	turn    chan struct{} // held by the first of the waiting writers; guards the rest

	room    int // what is left of the room that the socket had at seenAt
	seenAt  time.Time
	acked   uint64
	ackedAt time.Time
}

// newGate returns nil, which is always open, unless there is a socket beneath conn.
func newGate(conn net.Conn) *gate {
	for {
		switch c := conn.(type) {
		case syscall.Conn:
			socket, err := c.SyscallConn()
			if err != nil {
				return nil
			}
			return &gate{inspect: func() (socketState, error) { return inspect(socket) }, turn: make(chan struct{}, 1)}
		case interface{ NetConn() net.Conn }:
			conn = c.NetConn()
		default:
			return nil
		}
	}
}

// admit waits until some of n bytes may be written, and returns how many. sent is what their stream has sent so far.
// It returns 0 if the channel from interrupted closes first, and asks for that only when it has to wait.
func (g *gate) admit(n, sent int, interrupted func() <-chan struct{}) int {
	if g == nil || n <= ungated {
		return n
	}
	select {
	case g.turn <- struct{}{}:
	default:
		select {
		case g.turn <- struct{}{}:
		case <-interrupted():
			return 0
		}
	}
	defer func() { <-g.turn }()
	if time.Since(g.seenAt) > gatePoll {
		g.room = 0
	}
	for pause := gatePoll; g.room < ungated; pause = min(pause+gatePoll/4, gateQueue) {
		state, err := g.inspect()
		if err != nil {
			return n // the socket is closed, which the write will find, or the kernel does not say
		}
		g.seenAt = time.Now()
		if state.acked != g.acked || state.inFlight+state.unsent == 0 {
			g.acked, g.ackedAt = state.acked, g.seenAt
		} else if time.Since(g.ackedAt) > gatePatience {
			return n
		}
		if g.room = state.room(sent < streamWindow); g.room < ungated {
			select {
			case <-time.After(pause):
			case <-interrupted():
				return 0
			}
		}
	}
	n = min(n, g.room)
	g.room -= n
	return n
}

// socketState is the sending side of a TCP socket. Sizes are in bytes.
type socketState struct {
	acked            uint64
	inFlight, unsent int
	rate             uint64 // a second
	roundTrip        time.Duration
	slowStart        bool

	// What may still be in flight, by the peer's window and by the congestion window, and what the buffer still takes.
	// Each is less a reserve for small writes.
	peerSpare, congestionSpare, bufferSpare int
}

// room is how much may be added without holding up a small write that follows it.
func (s socketState) room(starting bool) int {
	room := max(2*ungated, int(min(float64(s.rate)*gateQueue.Seconds(), math.MaxInt32))) - s.unsent
	// A limit that is reached costs a small write up to a round trip. On a short link that is less than a poll.
	if s.roundTrip < gateQueue {
		return room
	}
	if s.inFlight == 0 {
		return min(room, 2*ungated) // an idle socket shows its old congestion window until the next write resets it
	}
	room = min(room, s.bufferSpare)
	// Past slow start, a congestion window grows only if it is filled. And BBR leaves slow start only then.
	if starting && s.slowStart {
		room = min(room, s.peerSpare-s.unsent, s.congestionSpare-s.unsent)
	}
	return room
}
