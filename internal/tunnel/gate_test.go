package tunnel

import (
	"crypto/tls"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

// farSocket has room for 400,000 bytes in its queue, and more by every other limit.
var farSocket = socketState{
	inFlight: 1 << 20, rate: 100e6, roundTrip: 50 * time.Millisecond, slowStart: true,
	peerSpare: 1 << 20, congestionSpare: 1 << 20, bufferSpare: 1 << 20,
}

func never() <-chan struct{} { return nil }

func TestRoomIsTheTightestLimitThatApplies(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*socketState)
		starting bool
		want     int
	}{
		"the queue":                {func(s *socketState) { s.unsent = 100_000 }, true, 300_000},
		"an unknown rate":          {func(s *socketState) { s.rate = 0 }, true, 2 * ungated},
		"the buffer":               {func(s *socketState) { s.bufferSpare = 7 }, false, 7},
		"the peer's window":        {func(s *socketState) { s.peerSpare, s.unsent = 9, 2 }, true, 7},
		"the congestion window":    {func(s *socketState) { s.congestionSpare = 7 }, true, 7},
		"a stream that is going":   {func(s *socketState) { s.congestionSpare = 7 }, false, 400_000},
		"a socket past slow start": {func(s *socketState) { s.congestionSpare, s.slowStart = 7, false }, true, 400_000},
		"a short link":             {func(s *socketState) { s.bufferSpare, s.roundTrip = 7, time.Millisecond }, true, 400_000},
		"nothing in flight":        {func(s *socketState) { s.peerSpare, s.inFlight = 7, 0 }, true, 2 * ungated},
	} {
		state := farSocket
		c.change(&state)
		if got := state.room(c.starting); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestGateHoldsOnlyLargeWritesAndOnlyWhileThePeerReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const reading = 5 * time.Second
		start := time.Now()
		g := &gate{turn: make(chan struct{}, 1), inspect: func() (socketState, error) {
			full := farSocket
			full.unsent, full.acked = 1<<20, uint64(1+min(time.Since(start), reading))
			return full, nil
		}}
		large := make(chan int)
		go func() { large <- g.admit(MaxWrite, 0, never) }()
		synctest.Wait()
		if got := g.admit(ungated, 0, never); got != ungated || time.Since(start) != 0 {
			t.Errorf("a small write: got %d bytes after %v, want all at once", got, time.Since(start))
		}
		if got := <-large; got != MaxWrite || time.Since(start) < reading {
			t.Errorf("a large write: got %d bytes after %v, want all, once the peer has stopped reading", got, time.Since(start))
		}
		wantWithin(t, "giving up", start, reading+gatePatience+2*gateQueue)
	})
}

func TestGateSeesTheSocketBeneathAProxysTLS(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	near, far := must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())
	defer far.Close()
	g := newGate(tls.Client(near, nil))
	before := must(g.inspect())
	must(near.Write(make([]byte, 1000)))
	must(io.CopyN(far, far, 1000))
	must(io.CopyN(io.Discard, near, 1000))
	if got := must(g.inspect()); got.acked-before.acked != 1000 || got.inFlight != 0 || got.rate == 0 || got.bufferSpare <= 0 {
		t.Errorf("got %+v, want an idle socket that has delivered 1000 bytes since %+v", got, before)
	}
	near.Close()
	if got := g.admit(MaxWrite, 0, never); got != MaxWrite {
		t.Errorf("a closed socket admitted %d bytes, want all, so that the write fails", got)
	}
}

func TestAWriteAtTheGateHeedsItsDeadlineAndClose(t *testing.T) {
	const soon, opens = 100 * time.Millisecond, 500 * time.Millisecond
	for name, c := range map[string]struct {
		deadline  time.Duration
		meanwhile func(near, far *Conn) error
		after     time.Duration
		want      error
	}{
		"a deadline":             {2 * soon, func(_, _ *Conn) error { return nil }, 2 * soon, os.ErrDeadlineExceeded},
		"a deadline that is new": {time.Hour, func(c, _ *Conn) error { return c.SetWriteDeadline(longAgo) }, soon, os.ErrDeadlineExceeded},
		"a deadline that goes":   {2 * soon, func(c, _ *Conn) error { return c.SetWriteDeadline(time.Time{}) }, opens, nil},
		"Close":                  {time.Hour, func(c, _ *Conn) error { return c.Close() }, soon, net.ErrClosed},
		"the other end's Abort":  {time.Hour, func(_, c *Conn) error { c.Abort(); return nil }, soon, ErrReset},
	} {
		for place, queued := range map[string]bool{"first": false, "behind another": true} {
			t.Run(name+", "+place, func(t *testing.T) {
				simulate(t, rigOptions{}, func(t *testing.T, r *rig, s *Session) {
					near, far := r.pair(s)
					start := time.Now()
					s.gate = &gate{turn: make(chan struct{}, 1), inspect: func() (socketState, error) {
						state := farSocket
						if state.acked = 1; time.Since(start) < opens {
							state.unsent = 1 << 20
						}
						return state, nil
					}}
					if queued {
						go s.gate.admit(MaxWrite, 0, never)
						synctest.Wait()
					}
					wantErr(t, "setting the deadline", near.SetWriteDeadline(start.Add(c.deadline)), nil)
					time.AfterFunc(soon, func() { wantErr(t, "meanwhile", c.meanwhile(near, far), nil) })
					n, err := near.Write(make([]byte, 2*ungated))
					wantErr(t, "the write", err, c.want)
					if took := time.Since(start); took.Truncate(soon) != c.after || (n == 2*ungated) != (c.want == nil) {
						t.Errorf("it wrote %d bytes in %s on a fake clock, want an end after %s", n, took, c.after)
					}
					time.Sleep(opens) // for the other writer
				})
			})
		}
	}
}
