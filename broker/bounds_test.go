package broker

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/broker/admin"
	"github.com/paddock-sandbox/paddock/internal/tunnel"
)

// These tests hold the broker to the manual's numbers. Those in limits_test.go go past each flag's limit, at a lower value.

func TestLimitsDefaultToTheManuals(t *testing.T) {
	var limits Limits
	wantErr(t, "completing", limits.complete(), nil)
	got := map[string]int{}
	for _, s := range limits.Settings() {
		got[strings.TrimPrefix(s.Flag, "max-")] = *s.Value
	}
	if want := map[string]int{
		"address-connections": 8192, "plane-connections": 16_384, "tenant-connections": 32_768,
		"address-handshakes": 4096, "plane-handshakes": 8192, "tenant-handshakes": 16_384,
		"address-tunnels": 1024, "plane-tunnels": 1024, "tenant-tunnels": 2048,
		"address-buffer-mib": 256, "plane-buffer-mib": 512, "tenant-buffer-mib": 1024,
		"address-rate": 200, "tenant-admin-requests": 32,
	}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLimitOfAnAddressesRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &ledger{limits: DefaultLimits(), rates: map[owner]*rate.Limiter{}}
		for _, want := range []int{2000, 200} {
			for range want {
				wantErr(t, "within the rate", l.pace(owner{}), nil)
			}
			wantErr(t, "past it", l.pace(owner{}), errAddressRate)
			time.Sleep(time.Second)
		}
	})
}

func TestLimitsOfAnAdminRequest(t *testing.T) {
	r := newRig(t)
	token := must(r.operator.AddTenant(t.Context(), "acme"))
	for extra, want := range []string{"1 to 32 domains", "limit of 131072 bytes"} {
		if status, got := r.request(http.MethodPut, "/v1/planes/p", token, "{}"+strings.Repeat(" ", 128<<10-2+extra)); status != http.StatusBadRequest || !strings.Contains(got, want) {
			t.Errorf("got %d %s, want 400 with %q", status, got, want)
		}
	}
}

func TestLimitOfAnAdminRequestsTime(t *testing.T) {
	for delay, want := range map[time.Duration]string{30*time.Second - 1: "HTTP/1.1 204", 30*time.Second + 1: "HTTP/1.1 400"} {
		synctest.Test(t, func(t *testing.T) {
			s := &Server{log: hclog.NewNullLogger(), ledger: must(newLedger(Limits{})), operatorHash: sha256.Sum256([]byte("token"))}
			api, conns := s.newAPI(), newHandoff(&net.TCPAddr{})
			api.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				r.RemoteAddr, r.Pattern = "192.0.2.1:1", tunnelsRoute // which needs no registry
				s.answer(w, r, func(c call) (any, error) { return nil, c.decode(new(struct{})) })
			})
			go func() { _ = api.Serve(conns) }()
			defer api.Close()
			near, far := net.Pipe()
			conns.offer(far)
			must(io.WriteString(near, "PUT / HTTP/1.1\r\nHost: broker\r\nAuthorization: Bearer token\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{"))
			time.AfterFunc(delay, func() { _, _ = io.WriteString(near, "}") })
			if got, err := io.ReadAll(near); !strings.HasPrefix(string(got), want) {
				t.Errorf("a body that ends after %s: got %q and %v, want %s", delay, got, err, want)
			}
			time.Sleep(time.Second) // net/http lingers over a body that it has not read
		})
	}
}

func TestLimitOfTheOperatorsToken(t *testing.T) {
	dir := stateDir(t.TempDir())
	for length, want := range map[int]string{32: "<nil>", 31: "fewer than 32 characters"} {
		wantErr(t, "writing", os.WriteFile(dir.path(admin.TokenFile), []byte(strings.Repeat("x", length)+"\n"), 0o600), nil)
		if _, err := dir.operatorToken(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d characters: got %v, want %s", length, err, want)
		}
	}
}

func TestLimitsOfAClient(t *testing.T) {
	for extra, want := range []error{nil, errBadHello} {
		_, err := readHello(&scriptedConn{in: bytes.NewReader(records(paddedHello("example.com", 64<<10+extra), 16<<10))})
		wantErr(t, "a large ClientHello", err, want)
	}
	for _, c := range []struct {
		what string
		wait func(client, server net.Conn)
		want time.Duration
	}{
		{"a silent client", func(_, server net.Conn) { wantErr(t, "reading", second(readHello(server)), errSlowHello) }, 10 * time.Second},
		{"one that goes on sending", func(_, _ net.Conn) { new(relay).linger(nil) }, 30 * time.Second},
		{"one that takes nothing", func(_, server net.Conn) { _, _ = tunnel.WriteWithProgress(server, []byte("ab"), clientStall) }, 2 * time.Minute},
		{"one that takes a first byte", func(client, server net.Conn) {
			go func() { _, _ = io.CopyN(io.Discard, client, 1) }()
			_, _ = tunnel.WriteWithProgress(server, []byte("ab"), clientStall)
		}, 4 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			if c.wait(net.Pipe()); time.Since(start) != c.want {
				t.Errorf("%s was given %s on a fake clock, want %s", c.what, time.Since(start), c.want)
			}
		})
	}
}
