package client

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-sandbox/paddock/api/interpreter"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/internal/inprocess"
)

func TestLimitsOfACell(t *testing.T) {
	var output, results collector
	output.print(&output.stdout, strings.Repeat("x", 4<<20-1))
	for _, want := range []bool{false, true} {
		if output.print(&output.stderr, "y"); output.execution().Truncated != want || output.stderr.String() != "y" {
			t.Errorf("about 4 MiB of output: got %q, and it is cut: %t", output.stderr.String(), !want)
		}
	}
	for extra, want := range []bool{false, true} {
		results = collector{}
		if results.take(interpreter.Event{Type: interpreter.Result}, 16<<20-resultCost+extra); results.execution().Truncated != want || len(results.results) != 1-extra {
			t.Errorf("%d past 16 MiB of results: got %+v", extra, results.execution())
		}
	}
}

func TestLimitOfReconnecting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
		plane, err := New(Config{Domain: "example.com", Transport: inprocess.Transport{Handler: down}})
		if err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		_, err = plane.Sandbox(rest.Handle{SandboxID: "s", Domain: "example.com"}).Command(1, 0).Follow(t.Context(), nil)
		if err == nil || time.Since(start).Truncate(time.Second) != time.Minute {
			t.Errorf("got %v after %s on a fake clock", err, time.Since(start))
		}
	})
}
