package tunnel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// A frame is a yamux frame's header: version, type, flags, stream ID and length.
type frame [frameSize]byte

const (
	frameSize = 12

	typeData         = 0
	typeWindowUpdate = 1
	typePing         = 2
	typeGoAway       = 3

	flagSYN = 1
	flagACK = 2
	flagFIN = 4
	flagRST = 8
)

func newFrame(kind byte, flags uint16, id, length uint32) frame {
	f := frame{1: kind}
	binary.BigEndian.PutUint16(f[2:], flags)
	binary.BigEndian.PutUint32(f[4:], id)
	binary.BigEndian.PutUint32(f[8:], length)
	return f
}

func (f frame) kind() byte           { return f[1] }
func (f frame) flags() uint16        { return binary.BigEndian.Uint16(f[2:]) }
func (f frame) has(flag uint16) bool { return f.flags()&flag != 0 }
func (f frame) id() uint32           { return binary.BigEndian.Uint32(f[4:]) }
func (f frame) length() uint32       { return binary.BigEndian.Uint32(f[8:]) }

func (f frame) without(flag uint16) frame {
	return newFrame(f.kind(), f.flags()&^flag, f.id(), f.length())
}

// bodySize is how many bytes follow the header. Only in a data frame is that its length.
func (f frame) bodySize() int {
	if f.kind() != typeData {
		return 0
	}
	return int(f.length())
}

type halfCloser interface {
	io.ReadWriter
	CloseWrite() error
}

// A wire is what yamux takes for its connection. It shows each frame header to the [Session] on its way, which is how
// a tunnel gets what yamux has no calls for: resetting a stream, telling a lost tunnel from an end of file, and limits
// on streams and on buffered bytes. Incoming data goes straight to its stream's [inbox], so yamux sees only headers.
type wire struct {
	session *Session
	tls     halfCloser

	// Used by yamux's receiving goroutine.
	in      frame
	headers []byte // to be read before anything more comes from the peer

	// Used by yamux's sending goroutine, which writes a header and its body in two calls.
	out      frame
	wantBody bool

	sending sync.Mutex
}

// Read never reads past the frame in hand, so yamux holds none of its locks while the session judges the next.
func (w *wire) Read(p []byte) (n int, err error) {
	for err == nil && len(w.headers) == 0 {
		err = w.nextFrame()
	}
	if err == nil {
		n = copy(p, w.headers)
		w.headers = w.headers[n:]
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("nothing received for %s", w.session.limits.stall)
	}
	if err != nil {
		w.session.fail(err)
	}
	return n, err
}

func (w *wire) nextFrame() error {
	if _, err := io.ReadFull(w.tls, w.in[:]); err != nil {
		return err
	}
	if w.in[0] != 0 || w.in.kind() > typeGoAway || (w.in.kind() == typeData && w.in.length() > MaxWrite) {
		return fmt.Errorf("the peer sent a malformed frame header %x", w.in)
	}
	f, deliver, err := w.session.receive(w.in)
	if err != nil {
		return err
	}
	w.headers = w.session.takeLocalResets()
	if deliver {
		w.headers = append(w.headers, f[:]...)
	}
	return w.readBody()
}

func (w *wire) readBody() error {
	left := w.in.bodySize()
	if left == 0 {
		return nil
	}
	buf := chunks.Get().(*chunk)
	defer chunks.Put(buf)
	for ; left > 0; left -= chunkSize {
		piece := buf[:min(left, chunkSize)]
		if _, err := io.ReadFull(w.tls, piece); err != nil {
			return err
		}
		if err := w.session.receiveData(w.in.id(), piece); err != nil {
			return err
		}
	}
	return nil
}

func (w *wire) Write(p []byte) (int, error) {
	if w.wantBody {
		w.wantBody = false
		return len(p), w.send(w.out[:], p)
	}
	if len(p) != frameSize {
		return 0, fmt.Errorf("yamux wrote %d bytes in place of a frame header", len(p))
	}
	w.out = frame(p)
	if w.out.has(flagSYN) {
		w.session.opened(w.out.id())
	}
	if w.wantBody = w.out.bodySize() > 0; w.wantBody {
		return len(p), nil
	}
	return len(p), w.send(p, nil)
}

// send writes whole frames.
func (w *wire) send(headers, body []byte) error {
	w.sending.Lock()
	defer w.sending.Unlock()
	err := w.session.link.together(func() error {
		_, err := w.tls.Write(headers)
		if err == nil && len(body) > 0 {
			_, err = w.tls.Write(body)
		}
		return err
	})
	if err != nil {
		w.session.fail(fmt.Errorf("sending: %w", err))
	}
	return err
}

// closeWrite ends this direction between two frames.
func (w *wire) closeWrite() error {
	w.sending.Lock()
	defer w.sending.Unlock()
	return w.tls.CloseWrite()
}

// Close is called by yamux, which gives no reason: one that the session knows has been recorded already.
func (w *wire) Close() error {
	w.session.fail(errors.New("the peer ended the tunnel or broke its protocol"))
	return nil
}
