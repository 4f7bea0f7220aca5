package tunnel

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// longAgo is a deadline that wakes a blocked call.
var longAgo = time.Unix(1, 0)

// A Conn is one client's connection within a tunnel. It behaves as a TCP connection does: a read gives [io.EOF] only
// when the other end has finished, and a deadline gives [os.ErrDeadlineExceeded].
type Conn struct {
	session *Session
	id      uint32
	remote  net.Addr
	done    chan struct{}
	ctx     context.Context // ends when the stream is abandoned
	cancel  context.CancelCauseFunc
	writing sync.Mutex // keeps the frames of one Write together
	sent    int        // guarded by writing

	// Guarded by session.mu.
	stream                      *yamux.Stream // for sending; nil once abandoned
	attached, gotFIN, closed    bool
	readErr, writeErr           error
	readDeadline, writeDeadline time.Time
	gateWait                    context.Context // see interrupted; nil until a write waits at the gate
	endGateWait                 context.CancelFunc
	readable                    sync.Cond
	inbox                       inbox
	window                      int // how much more the peer may send
	charged                     int // bytes that the caller holds for the stream
	budgets                     []*Budget
	moved                       int // bytes, both ways, since movedSince
	movedSince                  time.Time
}

// Read implements [net.Conn]. With an empty p it waits until there is something to read, so that a caller need not
// hold a buffer for an idle connection.
func (c *Conn) Read(p []byte) (int, error) {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	for {
		switch {
		case c.readErr != nil:
			return 0, c.readErr
		case passed(c.readDeadline):
			return 0, os.ErrDeadlineExceeded
		case c.inbox.unread > 0:
			return c.take(p), nil
		case c.gotFIN:
			return 0, io.EOF
		}
		c.awaitChange()
	}
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

// Write implements [net.Conn].
func (c *Conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	written := 0
	for {
		stream, err := c.writable(&c.writeDeadline)
		if err != nil {
			return written, err
		}
		size := c.session.gate.admit(min(len(p)-written, c.session.frameLimit(c.sent)), c.sent, c.interrupted)
		if size == 0 && written < len(p) {
			continue // writable says why, unless the deadline has only moved
		}
		n, err := stream.Write(p[written : written+size])
		written += n
		if err = c.wrote(n, err); err != nil || written == len(p) {
			return written, err
		}
	}
}

// interrupted returns a channel that is closed when writing fails, or its deadline passes or changes.
func (c *Conn) interrupted() <-chan struct{} {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	switch {
	case c.writeErr != nil:
		return c.done
	case c.gateWait != nil:
	case c.writeDeadline.IsZero():
		c.gateWait, c.endGateWait = context.WithCancel(context.Background())
	default:
		c.gateWait, c.endGateWait = context.WithDeadline(context.Background(), c.writeDeadline)
	}
	return c.gateWait.Done()
}

// wrote takes the result of a write to yamux, and returns its error as the caller is to see it.
func (c *Conn) wrote(n int, err error) error {
	c.sent += n
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	if err != nil {
		return translate(err, c.writeErr)
	}
	c.count(n)
	return nil
}

// writable returns the stream unless writing has failed or is past its deadline. yamux itself looks at a deadline only
// when it has to wait.
func (c *Conn) writable(deadline *time.Time) (*yamux.Stream, error) {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	if c.writeErr != nil {
		return nil, c.writeErr
	}
	if passed(*deadline) {
		return nil, os.ErrDeadlineExceeded
	}
	return c.stream, nil
}

func translate(err, known error) error {
	switch {
	case known != nil:
		return known
	case errors.Is(err, yamux.ErrTimeout):
		return os.ErrDeadlineExceeded
	case errors.Is(err, yamux.ErrStreamClosed):
		return io.ErrClosedPipe
	}
	return errTunnelLost
}

// CloseWrite tells the other end that no more is coming. Reading goes on.
func (c *Conn) CloseWrite() error {
	var noDeadline time.Time
	stream, err := c.writable(&noDeadline)
	if err != nil {
		return err
	}
	return stream.Close()
}

// Close ends both directions without waiting. The other end can still read all that was written.
func (c *Conn) Close() error {
	c.close(flagFIN)
	return nil
}

// Abort is [Conn.Close], but the other end drops what it has not read and gets [ErrReset].
func (c *Conn) Abort() { c.close(0) }

func (c *Conn) close(flags uint16) {
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.closed {
		return
	}
	c.closed = true
	if c.readErr != nil {
		flags = 0
	}
	c.abandon(net.ErrClosed)
	delete(s.conns, c.id)
	if s.bulk == c {
		s.bulk = nil
	}
	s.reset(c.id, flags)
}

// Done is closed when writing has become pointless: either end has closed, or the stream or the tunnel was lost.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err returns why [Conn.Done] is closed, or nil.
func (c *Conn) Err() error {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	return c.writeErr
}

// Context ends, with the cause, when reading has become pointless too: this end has closed, or the stream or the
// tunnel was lost.
func (c *Conn) Context() context.Context { return c.ctx }

// Charge counts n bytes that the caller holds for the stream against the stream's budgets. A negative n gives them back.
func (c *Conn) Charge(n int) {
	c.session.mu.Lock()
	c.charged += n
	budgets := c.account()
	c.session.mu.Unlock()
	if n > 0 {
		keep(budgets)
	}
}

func keep(budgets []*Budget) {
	for _, b := range budgets {
		b.keep()
	}
}

// LocalAddr returns this end's address of the tunnel.
func (c *Conn) LocalAddr() net.Addr { return c.session.link.LocalAddr() }

// RemoteAddr returns, on a host, the client's address as the broker claims it. Nothing proves the claim.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline implements [net.Conn].
func (c *Conn) SetDeadline(t time.Time) error { return c.setDeadlines(&t, &t) }

// SetReadDeadline implements [net.Conn].
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadlines(&t, nil) }

// SetWriteDeadline implements [net.Conn].
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadlines(nil, &t) }

func (c *Conn) setDeadlines(read, write *time.Time) (err error) {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	if read != nil && c.readErr == nil {
		c.readDeadline = *read
		c.readable.Broadcast()
	}
	if write != nil && c.writeErr == nil {
		c.writeDeadline = *write
		c.interrupt()
		err = c.stream.SetWriteDeadline(*write)
	}
	return err
}

// The methods below need session.mu held.

// awaitChange waits until a read might have another outcome.
func (c *Conn) awaitChange() {
	if !c.readDeadline.IsZero() {
		defer time.AfterFunc(time.Until(c.readDeadline), func() {
			c.session.mu.Lock()
			defer c.session.mu.Unlock()
			c.readable.Broadcast()
		}).Stop()
	}
	c.readable.Wait()
}

// take reads from the inbox, and lets the peer send more once enough has been read.
func (c *Conn) take(p []byte) int {
	n := c.inbox.read(p)
	c.account()
	if room := streamWindow - c.window - c.inbox.unread; room >= windowStep && !c.gotFIN {
		c.window += room
		c.session.queue(newFrame(typeWindowUpdate, 0, c.id, uint32(room)))
	}
	return n
}

// account tells the stream's budgets what it holds, and returns them.
func (c *Conn) account() []*Budget {
	held := c.inbox.size() + c.charged
	if c.readErr != nil {
		held = 0
	}
	for _, b := range c.budgets {
		b.set(c, held)
	}
	return c.budgets
}

// interrupt wakes a write that waits at the gate.
func (c *Conn) interrupt() {
	if c.gateWait != nil {
		c.endGateWait()
		c.gateWait = nil
	}
}

func (c *Conn) stopWrites(cause error) {
	if c.writeErr == nil {
		close(c.done)
	}
	c.writeErr = cause
	c.interrupt()
	if c.stream != nil {
		_ = c.stream.SetWriteDeadline(longAgo) // never fails
	}
}

func (c *Conn) abandon(cause error) {
	c.stopWrites(cause)
	c.readErr = cause
	c.stream = nil
	c.inbox.discard()
	c.account()
	c.readable.Broadcast()
	c.cancel(cause)
}
