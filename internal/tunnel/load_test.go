package tunnel

import (
	"io"
	"testing"
	"time"
)

func TestOnlyABulkTransferMakesATunnelBusy(t *testing.T) {
	simulate(t, rigOptions{}, func(t *testing.T, r *rig, s *Session) {
		move := func(from, to *Conn, size int) {
			must(from.Write(make([]byte, size)))
			must(io.CopyN(io.Discard, to, int64(size)))
		}
		wantBusy := func(when string, want bool) {
			t.Helper()
			if got := s.Load().Busy; got != want {
				t.Errorf("busy %s: got %v, want %v", when, got, want)
			}
		}
		for range 8 {
			broker, host := r.pair(s)
			move(host, broker, busyBytes/2)
		}
		wantBusy("with many small streams", false)

		broker, host := r.pair(s)
		move(broker, host, 2*busyBytes)
		wantBusy("with an upload", true)
		for range 5 {
			time.Sleep(defaultLimits.heartbeat)
			move(broker, host, 1)
		}
		wantBusy("once that has become a trickle", false)

		move(host, broker, 2*busyBytes)
		wantBusy("with a download", true)
		broker.Close()
		wantBusy("once that has closed", false)
	})
}
