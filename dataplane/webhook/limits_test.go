package webhook

import (
	"context"
	"encoding/base64"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
)

// receiver answers each post with a status. With 0 it never answers.
type receiver struct {
	status int
	mu     sync.Mutex
	tries  []time.Time
}

func (r *receiver) RoundTrip(req *http.Request) (*http.Response, error) {
	r.mu.Lock()
	r.tries = append(r.tries, time.Now())
	r.mu.Unlock()
	if r.status == 0 {
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	return &http.Response{StatusCode: r.status, Body: http.NoBody}, nil
}

// startSending starts a sender with the default times.
func startSending(t *testing.T, to *receiver) (*rig, *Sender) {
	log, err := audit.Open(t.TempDir())
	check(t, err)
	t.Cleanup(func() { log.Close() })
	r := &rig{T: t, url: "https://example.com/"}
	r.Config = Config{
		Dir: t.TempDir(), Log: log, Policy: r.policy.Load, Client: &http.Client{Transport: to}, Logger: hclog.NewNullLogger(),
		Secret: func(context.Context, string) (string, error) {
			return "whsec_" + base64.StdEncoding.EncodeToString([]byte(key)), nil
		},
	}
	r.subscribe("sandbox.*")
	return r, r.start()
}

func TestLimitsOfRetrying(t *testing.T) {
	for _, status := range []int{400, 413, 422, 503, 0} {
		synctest.Test(t, func(t *testing.T) {
			to, start := &receiver{status: status}, time.Now()
			r, s := startSending(t, to)
			s.Close() // so that no hours of polling are simulated
			s.couriers["ops"].deliver(t.Context(), audit.Event{Type: "sandbox.created", Time: start})
			var answerAfter time.Duration
			if status == 0 {
				answerAfter = 15 * time.Second
			}
			for i, longest := 1, time.Second; i < len(to.tries); i, longest = i+1, min(2*longest, 5*time.Minute) {
				if wait := to.tries[i].Sub(to.tries[i-1]) - answerAfter; wait < longest/2 || wait > longest {
					t.Errorf("status %d: try %d came after %s on a fake clock, want up to %s", status, i+1, wait, longest)
				}
			}
			failedAt := func(fromEnd int) time.Duration { return to.tries[len(to.tries)-fromEnd].Sub(start) + answerAfter }
			if rejects := status/100 == 4; rejects && len(to.tries) != 3 || !rejects && (failedAt(2) > 6*time.Hour || failedAt(1) <= 6*time.Hour) {
				t.Fatalf("status %d: it was tried %d times, for %s", status, len(to.tries), failedAt(1))
			}
			if got := r.dropped().Time.Sub(start); got != failedAt(1) {
				t.Errorf("status %d: it was given up after %s", status, got)
			}
		})
	}
}

func TestLimitOfSendingAtAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := startSending(t, &receiver{})
		r.record("sandbox.created", "one")
		start := time.Now()
		if s.Close(); time.Since(start) != 5*time.Second {
			t.Errorf("it went on for %s on a fake clock", time.Since(start))
		}
	})
}
