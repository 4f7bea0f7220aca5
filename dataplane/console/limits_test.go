package console

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/internal/inprocess"
)

func TestLimitOfDeniedDestinations(t *testing.T) {
	for _, count := range []int{500, 501} {
		denials, truncated, err := sumDenials(func(yield func(audit.Event, error) bool) {
			for i := range count {
				yield(audit.Event{Time: time.Unix(int64(i), 0), Detail: map[string]string{"name": fmt.Sprint("n", i), "port": "22", "verdict": "denied"}}, nil)
			}
		})
		if oldest := denials[len(denials)-1].Name; err != nil || len(denials) != 500 || truncated != (count > 500) || oldest != fmt.Sprint("n", count-500) {
			t.Errorf("of %d: got %d back to %s, %t and %v", count, len(denials), oldest, truncated, err)
		}
	}
}

func TestLimitOfDirectoriesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l listings
		ctx, cancel := context.WithTimeout(t.Context(), guestPatience)
		defer cancel()
		start, reading := time.Now(), 0
		var read func() error
		read = func() error { reading++; return l.inTurn(ctx, "p", read) }
		if err := l.inTurn(ctx, "p", read); refusal.KindOf(err) != refusal.Unavailable || reading != 2 || time.Since(start) != time.Minute {
			t.Errorf("beside %d others: got %v after %s on a fake clock", reading, err, time.Since(start))
		}
	})
}

func TestLimitOfCallsToTheProvider(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider(&http.Client{Transport: inprocess.Transport{Handler: http.NotFoundHandler()}}, nil)
		for _, limit := range []int{200, 20} {
			for i := range limit + 1 {
				resp, err := p.client.Transport.RoundTrip(httptest.NewRequest(http.MethodGet, "https://id.example.com/", nil))
				if err == nil {
					resp.Body.Close()
				}
				if strings.Contains(fmt.Sprint(err), "limit of 20 a second") != (i == limit) {
					t.Fatalf("call %d: got %v", i+1, err)
				}
			}
			time.Sleep(time.Second)
		}
	})
}
