package egress

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// These tests go to each limit and just past it. The numbers are the manual's.

func defaultLimits() *limits { return newLimits(policy.Default().Projects[0].Egress) }

// wantRate checks that a burst passes, the next call does not, and as many as the rate do a second later.
func wantRate(t *testing.T, what string, burst, perSecond int, pass func() bool) {
	t.Helper()
	for _, want := range []int{burst, perSecond} {
		passed := 0
		for passed <= want && pass() {
			passed++
		}
		if passed != want {
			t.Errorf("%s: %d passed, want %d", what, passed, want)
		}
		time.Sleep(time.Second)
	}
}

func TestLimitsOfASandboxByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := defaultLimits()
		for _, c := range []*counter{&l.accepted, &l.dialled, &l.requests} {
			for c.take() {
			}
			if rule := c.refusal().Rule; c.used.Load() != 1024 || !strings.Contains(rule, "max_connections = 1024") {
				t.Errorf("%d were let in, and then %q", c.used.Load(), rule)
			}
		}
		wantRate(t, "queries", 200, 200, l.queries.Allow)

		start := time.Now()
		l.charge(1000e6/8 + 1<<20)
		if err := l.await(t.Context()); err != nil || time.Since(start).Round(time.Millisecond) != time.Second {
			t.Errorf("1,000 Mbit beyond its lead waited %s on a fake clock, and got %v", time.Since(start), err)
		}
	})
	for mbps, want := range map[int]int{2: 32 << 10, 3: 37_500, 83: 1_037_500, 84: 1 << 20} {
		if got := newLimits(&policy.Egress{BandwidthMbps: mbps}).bytes.Burst(); got != want {
			t.Errorf("at %d Mbit/s a connection runs ahead by %d bytes, want %d", mbps, got, want)
		}
	}
}

func TestLimitsOfLookups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lookups, limiter, start := 0, defaultLimits().lookups, time.Now()
		r := newResolver(func(context.Context, string) ([]netip.Addr, error) { lookups++; return []netip.Addr{shared}, nil })
		for i := range 201 {
			must(r.resolve(t.Context(), strconv.Itoa(i), limiter))(t)
			if waited := time.Since(start); (waited > 0) != (i == 200) {
				t.Fatalf("lookup %d waited %s on a fake clock", i+1, waited)
			}
		}
		for i, pause := range []time.Duration{15*time.Second - 1, 1} {
			time.Sleep(pause)
			if must(r.resolve(t.Context(), "200", rate.NewLimiter(rate.Inf, 0)))(t); lookups != 201+i {
				t.Errorf("after %s: got %d lookups, want %d", time.Since(start), lookups, 201+i)
			}
		}
	})
}

func TestLimitsOfRecording(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var last audit.Event
		seen := map[string]int{}
		r := newRecorder(&Gateway{cfg: Config{Record: func(_ context.Context, event audit.Event) error {
			if seen[event.Type]++; event.Type == eventThrottled {
				last = event
			}
			return nil
		}}}, Sandbox{})

		wantRate(t, "refusals", 200, 20, func() bool {
			before := seen[eventDNS]
			r.refuse(eventDNS, "a lookup", deny("no"), fields{})
			return seen[eventDNS] > before
		})
		if r.reportThrottled(); last.Detail["count"] != "2" || !strings.Contains(last.Message, "limit is 20 a second") {
			t.Errorf("the others were counted as %+v", last)
		}

		for i, start := 0, time.Now(); i <= 2000; i++ {
			if err := r.allow(t.Context(), eventRequest, "a request", policy.Decision{}, fields{}); err != nil || time.Since(start) > 0 != (i == 2000) {
				t.Fatalf("action %d waited %s on a fake clock, and got %v", i+1, time.Since(start), err)
			}
		}
		if last.Detail["limit"] != "2000" {
			t.Errorf("the wait was recorded as %+v", last)
		}
	})
}

func TestLimitOfSyntheticAddresses(t *testing.T) {
	table, given := newNameTable(nil, nil), map[netip.Addr]bool{}
	for i := range 8192 {
		given[must(table.addressOf(strconv.Itoa(i)))(t)] = true
	}
	oldest := table.byName["0"].addr
	if next := must(table.addressOf("one more"))(t); len(given) != 8192 || next != oldest {
		t.Errorf("got %d addresses and then %s, want %s again", len(given), next, oldest)
	}
}

func TestLimitOfARequestsHeader(t *testing.T) {
	r := newRig(t, allowing("ok.example.com"))
	r.serveHTTP(80, sayHost)
	const start, end = "GET / HTTP/1.1\r\nHost: ok.example.com\r\nX-Large: ", "\r\n\r\n"
	// net/http allows for its buffer, and does not count what it has read in looking for HTTP/2.
	for size, want := range map[int]string{64 << 10: "HTTP/1.1 200", 68<<10 + len(http2.ClientPreface) + 1: "HTTP/1.1 431"} {
		conn := r.dial("ok.example.com:80")
		r.write(conn, start+strings.Repeat("a", size-len(start+end))+end)
		r.wantRead(conn, want)
	}
}

// unanswered keeps what is written to it, and has nothing to read.
type unanswered struct {
	net.Conn
	sent []byte
}

func (*unanswered) Read([]byte) (int, error) { return 0, io.EOF }

func (c *unanswered) Write(p []byte) (int, error) {
	c.sent = append(c.sent, p...)
	return len(p), nil
}

func TestLimitOfAClientHello(t *testing.T) {
	hello := func(padding int) []byte {
		protocols := []string{strings.Repeat("x", 1+padding%200)}
		for range padding / 200 {
			protocols = append(protocols, strings.Repeat("x", 199))
		}
		var conn unanswered
		_ = tls.Client(&conn, &tls.Config{ServerName: "ok.example.com", NextProtos: protocols}).Handshake()
		return conn.sent
	}
	// A hello of this size takes four records, whose three further headers count too.
	padding := 64<<10 - len(hello(0)) - 3*5
	for extra, want := range []string{"ok.example.com", ""} {
		wire := hello(padding + extra)
		if got, _, err := readHello(bytes.NewReader(wire)); len(wire) != 64<<10+extra || got != (clientHello{want, false}) || (err == nil) != (want != "") {
			t.Errorf("%d bytes: got %+v and %v", len(wire), got, err)
		}
	}
}

func TestLimitsOfACallersRules(t *testing.T) {
	headers := func(count int) map[string]string {
		all := map[string]string{}
		for i := range count {
			all[fmt.Sprint("X-", i)] = "v"
		}
		return all
	}
	sized := func(size int) map[string]string { return map[string]string{"X": strings.Repeat("v", size-1)} }
	for limit, rule := range map[int]func(int) map[string]string{256: headers, 256 << 10: sized} {
		for extra, want := range []string{"<nil>", "limit of 256 headers or 256 KiB"} {
			if _, err := compileRules(map[string][]Rule{"a.example.com": {{Headers: rule(limit + extra)}}}); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("at %d: got %v, want %s", limit+extra, err, want)
			}
		}
	}
}
