package outbound

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
)

const (
	eventConnection = "host.connection"
	eventThrottled  = "host.throttled"
	// maxEarly bounds the events that wait for the log, which needs connections of its own to open.
	maxEarly = 10_000
)

// newLimiter keeps a stranger in the VPC from filling the log by connecting. It allows for a burst of 5,000 clients.
func newLimiter() *rate.Limiter { return rate.NewLimiter(200, 5000) }

// recorder refuses nothing that it cannot record: shipping the log takes connections too.
// One that is missing from the log shows as an unexplained flow.
type recorder struct {
	limit   *rate.Limiter
	skipped atomic.Int64

	mu    sync.Mutex
	write func(context.Context, audit.Event) error
	early []audit.Event
}

// RecordTo sends the events so far, and all later ones, to write.
func (r *recorder) RecordTo(write func(context.Context, audit.Event) error) {
	r.mu.Lock()
	early := r.early
	r.write, r.early = write, nil
	r.mu.Unlock()
	for _, event := range early {
		r.record(event)
	}
}

func (r *recorder) record(event audit.Event) {
	r.mu.Lock()
	write := r.write
	if write == nil && len(r.early) < maxEarly {
		r.early = append(r.early, event)
	}
	r.mu.Unlock()
	if write != nil {
		_ = write(context.Background(), event)
	}
}

func timestamp() string { return time.Now().UTC().Format(time.RFC3339Nano) }

// begin completes a connection's details, and reports whether it is to be recorded.
func (r *recorder) begin(detail map[string]string, from, to net.Addr) bool {
	Describe(detail, from, to)
	if onThisMachine(detail["dst"]) {
		return false
	} else if detail["direction"] == "in" && !r.limit.Allow() {
		if r.skipped.Add(1) == 1 {
			time.AfterFunc(time.Second, func() {
				count := strconv.FormatInt(r.skipped.Swap(0), 10)
				r.record(audit.Event{Type: eventThrottled, Message: count + " connections came too fast to be recorded", Warning: true, Detail: map[string]string{"count": count}})
			})
		}
		return false
	}
	detail["connection"], detail["verdict"] = rand.Text(), "allowed"
	return true
}

func (r *recorder) connection(what string, detail map[string]string) {
	message := fmt.Sprintf("%s connection from %s to %s %s", detail["purpose"],
		net.JoinHostPort(detail["src"], detail["src_port"]), net.JoinHostPort(detail["dst"], detail["dst_port"]), what)
	r.record(audit.Event{Type: eventConnection, Message: message, Warning: detail["error"] != "", Detail: maps.Clone(detail)})
}

func (r *recorder) failed(detail map[string]string, cause *DialError) {
	if r.begin(detail, cause.From, cause.To) {
		detail["verdict"], detail["error"], detail["end"] = "failed", cause.Error(), timestamp()
		r.connection("failed", detail)
	}
}

func (r *recorder) track(conn net.Conn, detail map[string]string, from, to net.Addr) net.Conn {
	if !r.begin(detail, from, to) {
		return conn
	}
	r.connection("opened", detail)
	c := &counted{Conn: conn}
	c.end = sync.OnceFunc(func() {
		detail["end"], detail["bytes_sent"], detail["bytes_received"] = timestamp(), strconv.FormatInt(c.sent.Load(), 10), strconv.FormatInt(c.received.Load(), 10)
		r.connection("ended", detail)
	})
	return c
}

// counted counts what this host sends and receives, whichever end dialled.
type counted struct {
	net.Conn
	sent, received atomic.Int64
	end            func()
}

func (c *counted) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}

func (c *counted) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.sent.Add(int64(n))
	return n, err
}

// NetConn lets a tunnel see the state of its socket. What is read or written there is not counted.
func (c *counted) NetConn() net.Conn { return c.Conn }

func (c *counted) Close() error {
	err := c.Conn.Close()
	c.end()
	return err
}
