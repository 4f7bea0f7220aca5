package outbound

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

func TestLimitOfConnectionsRecordedSingly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, counted := New(policy.Network{}, nil), make(chan string, 1)
		n.RecordTo(func(_ context.Context, event audit.Event) error {
			counted <- event.Type + " " + event.Detail["count"]
			return nil
		})
		from, to := &net.TCPAddr{IP: net.IPv4(10, 0, 0, 5)}, &net.TCPAddr{IP: net.IPv4(10, 0, 0, 9)}
		for _, want := range []int{5000, 200} {
			for i := range want + 1 {
				if single := n.begin(map[string]string{"direction": "in"}, from, to); single != (i < want) {
					t.Fatalf("connection %d is recorded singly: %t", i+1, single)
				}
			}
			if time.Sleep(time.Second); <-counted != "host.throttled 1" {
				t.Error("the last was not counted")
			}
		}
	})
}
