package tunnel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// maxQueuedFrames bounds the resets that a peer can provoke without reading them.
const maxQueuedFrames = 64 << 10

// wideTunnels counts this process's tunnels that have been widened.
var wideTunnels atomic.Int32

// A Session is one end of one tunnel.
type Session struct {
	limits limits
	isHost bool
	link   *link
	gate   *gate
	budget *Budget
	ctx    context.Context // ends with the tunnel
	cancel context.CancelCauseFunc

	started chan struct{} // closed once mux is set
	mux     *yamux.Session

	wide atomic.Bool // it sends frames of MaxWrite
	wake chan struct{}

	// mu also guards the state of every Conn. It is never held across a call that can block.
	mu          sync.Mutex
	conns       map[uint32]*Conn // from SYN until closed at this end
	opening     int              // calls of Open in progress
	draining    bool             // the tunnel ends with its last stream
	heard       time.Time        // when the last frame came
	bulk        *Conn            // the open stream that last moved data as a bulk transfer
	queued      []byte           // frames for the peer
	localResets []byte           // frames that make this end's yamux forget a stream
}

func newSession(conn net.Conn, isHost bool, limits limits) *Session {
	s := &Session{
		limits: limits, isHost: isHost, link: &link{Conn: conn}, gate: newGate(conn), budget: NewBudget(limits.buffer, ErrOverBudget), heard: time.Now(),
		started: make(chan struct{}), wake: make(chan struct{}, 1), conns: make(map[uint32]*Conn),
	}
	s.wide.Store(isHost)
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s
}

// start runs yamux over tls, which must lie over s.link.
func (s *Session) start(tls halfCloser) (err error) {
	s.link.stall = s.limits.stall
	config := &yamux.Config{
		AcceptBacklog:       brokerBacklog,
		MaxStreamWindowSize: streamWindow,
		LogOutput:           io.Discard,
		// yamux's timers stay off. Its keep-alive and write timeout count time in a queue, so they fire on a link that
		// is only busy; its open timeout ends a whole tunnel for one stream; its close timeout cuts off a slow reader.
		// The link's stall limit and Conn.Close do their work. It wants values for these two all the same.
		KeepAliveInterval:      24 * time.Hour,
		ConnectionWriteTimeout: 24 * time.Hour,
	}
	newMux := yamux.Server
	if s.isHost {
		newMux, config.AcceptBacklog = yamux.Client, s.limits.streams
	}
	w := &wire{session: s, tls: tls}
	if s.mux, err = newMux(w, config); err != nil {
		return fmt.Errorf("starting yamux: %w", err)
	}
	close(s.started)
	go s.sendQueued(w)
	return nil
}

// frameLimit returns the most data for one frame of a stream that has sent so much.
func (s *Session) frameLimit(sent int) int {
	if !s.wide.Load() && sent >= bulkBytes {
		if wideTunnels.Add(1) <= maxWide && s.wide.CompareAndSwap(false, true) {
			context.AfterFunc(s.ctx, func() { wideTunnels.Add(-1) })
		} else {
			wideTunnels.Add(-1)
		}
	}
	if s.wide.Load() {
		return MaxWrite
	}
	return narrowFrame
}

// Close ends the tunnel and resets its streams. It does not wait for the peer.
func (s *Session) Close() error {
	s.fail(net.ErrClosed)
	return nil
}

// Wait blocks until the tunnel has ended, and returns why.
func (s *Session) Wait() error {
	<-s.ctx.Done()
	return context.Cause(s.ctx)
}

// Drain tells the peer to open no more streams, and ends the tunnel after the last one, losing nothing that is in flight.
func (s *Session) Drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = true
	s.queue(newFrame(typeGoAway, 0, 0, 0))
}

func (s *Session) fail(cause error) {
	s.cancel(cause)
	s.link.Close() // yamux stops when its read fails
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.conns {
		if !errors.Is(c.writeErr, ErrPeerClosed) { // what came before an orderly close is whole, and can still be read
			c.abandon(errTunnelLost)
		}
	}
}

// receive judges a frame's header. It returns the frame as yamux is to see it, if it is to, which is without data.
func (s *Session) receive(f frame) (_ frame, deliver bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heard = time.Now()
	switch {
	case f.kind() == typePing:
		return f, false, nil
	case f.kind() == typeGoAway:
		return f, true, nil
	case len(s.queued) > maxQueuedFrames*frameSize:
		return f, false, errors.New("the peer opens streams faster than it reads their resets")
	}

	c := s.conns[f.id()]
	if f.has(flagSYN) {
		switch {
		case !s.isHost || c != nil:
			return f, false, fmt.Errorf("the peer may not open stream %d", f.id())
		case len(s.conns) >= s.limits.streams || s.draining:
			s.queue(newFrame(typeWindowUpdate, flagRST, f.id(), 0))
			return f, false, nil
		}
		c = s.track(f.id())
	}
	if c == nil || c.writeErr != nil {
		return f, false, nil
	}

	if c.gotFIN {
		f = f.without(flagFIN) // Close after CloseWrite repeats it, which yamux takes for a protocol error
	}
	if f.has(flagFIN|flagRST) && f.bodySize() > 0 {
		return f, false, errors.New("the peer sent data in a closing frame")
	}
	if f.has(flagFIN) {
		c.gotFIN = true
		c.readable.Broadcast()
	}
	if f.has(flagRST) {
		if c.gotFIN {
			c.stopWrites(ErrPeerClosed)
		} else {
			c.abandon(ErrReset)
		}
	}
	if f.kind() == typeData {
		f = newFrame(typeWindowUpdate, f.flags(), f.id(), 0)
	}
	f = f.without(flagRST) // yamux forgets a stream when this end closes it
	return f, f.flags() != 0 || f.length() != 0, nil
}

// receiveData gives a stream a piece of a frame's body.
func (s *Session) receiveData(id uint32, p []byte) error {
	s.mu.Lock()
	c := s.conns[id]
	if c == nil || c.readErr != nil || c.gotFIN {
		s.mu.Unlock()
		return nil
	}
	if c.window -= len(p); c.window < 0 {
		s.mu.Unlock()
		return fmt.Errorf("the peer overran the window of stream %d", id)
	}
	c.inbox.write(p)
	c.count(len(p))
	budgets := c.account()
	s.mu.Unlock()
	c.readable.Broadcast()
	keep(budgets)
	return nil
}

// opened notes a stream of this end's before its SYN leaves, so before any answer can come.
func (s *Session) opened(id uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.track(id)
}

func (s *Session) track(id uint32) *Conn {
	c := &Conn{session: s, id: id, remote: s.link.RemoteAddr(), done: make(chan struct{}), window: streamWindow, budgets: []*Budget{s.budget}}
	c.readable.L = &s.mu
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	s.conns[id] = c
	return c
}

// attach joins a stream that yamux has handed over to the Conn made for its SYN.
func (s *Session) attach(stream *yamux.Stream) (*Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.conns[stream.StreamID()]
	if c == nil || c.attached {
		return nil, fmt.Errorf("the peer reused stream %d", stream.StreamID())
	}
	c.attached = true
	if c.readErr == nil {
		c.stream = stream
	}
	return c, nil
}

func (s *Session) queue(f frame) {
	s.queued = append(s.queued, f[:]...)
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// reset has both ends' yamux forget a stream. This end's does when the next frame comes, a heartbeat at the latest.
func (s *Session) reset(id uint32, flags uint16) {
	s.queue(newFrame(typeWindowUpdate, flags|flagRST, id, 0))
	local := newFrame(typeWindowUpdate, flagACK|flagRST, id, 0) // only an ACK clears yamux's note of an unanswered SYN
	s.localResets = append(s.localResets, local[:]...)
}

func (s *Session) takeLocalResets() (frames []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	frames, s.localResets = s.localResets, nil
	return frames
}

func (s *Session) sendQueued(w *wire) {
	heartbeat := time.NewTicker(s.limits.heartbeat)
	defer heartbeat.Stop()
	for {
		var frames []byte
		drained := false
		select {
		case <-s.ctx.Done():
			return
		case <-heartbeat.C:
			ping := newFrame(typePing, flagACK, 0, 0)
			frames = ping[:]
		case <-s.wake:
			s.mu.Lock()
			frames, s.queued = s.queued, nil
			drained = s.draining && len(s.conns) == 0
			s.mu.Unlock()
		}
		if len(frames) > 0 && w.send(frames, nil) != nil {
			return
		}
		if drained {
			// The peer hangs up when it reads the end. To close first could reset TCP and lose what is in flight.
			time.AfterFunc(s.limits.stall, func() { s.Close() })
			if w.closeWrite() != nil {
				s.Close()
			}
			return
		}
	}
}
