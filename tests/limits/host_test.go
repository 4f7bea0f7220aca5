package limits

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/tests/rig"
	"github.com/paddock-sandbox/paddock/tests/simulated"
)

func TestQuotasAndAFullHost(t *testing.T) {
	// Each has room for two sandboxes of 1 CPU and 256 MiB, and lacks the least amount for a third.
	for text, c := range map[string]struct {
		project string
		limits  sandbox.Limits
		status  int
		code    string
	}{
		"max_sandboxes = 2":                  {"max_sandboxes = 2", sandbox.Limits{}, 429, "quota_exceeded"},
		"max_vcpus = 2":                      {"max_vcpus = 2", sandbox.Limits{}, 429, "quota_exceeded"},
		"max_memory_mb = 767":                {"max_memory_mb = 767", sandbox.Limits{}, 429, "quota_exceeded"},
		"limit of 2 running sandboxes":       {"", sandbox.Limits{Sandboxes: 2}, 503, "host_full"},
		"limit of 767 MiB of sandbox memory": {"", sandbox.Limits{MemoryMB: 767}, 503, "host_full"},
	} {
		t.Run(text, func(t *testing.T) {
			const small = `{"cpuCount": 1, "memoryMB": 256}`
			h := newHost(t, c.project, c.limits)
			h.create(small)
			h.create(small)
			h.call("POST /v2/sandboxes", small).want(c.status, c.code, text)
		})
	}
}

func TestALowDisk(t *testing.T) {
	h := newHost(t, "", sandbox.Limits{FreeDiskMB: math.MaxInt32})
	h.call("POST /v2/sandboxes", "{}").want(http.StatusServiceUnavailable, "host_full", "keeps 2147483647 MiB in reserve")
}

func TestTheQueueForRoom(t *testing.T) {
	h := newHost(t, "", sandbox.Limits{Sandboxes: 1})
	running := h.create("{}")
	h.QueueLength, h.QueueWait = 2, 300*time.Millisecond
	start := time.Now()
	h.call("POST /v2/sandboxes", "{}").want(http.StatusServiceUnavailable, "host_full")
	if waited := time.Since(start); waited < h.QueueWait {
		t.Errorf("it was refused after only %s", waited)
	}

	h.QueueWait = rig.Patience()
	replies := make(chan reply, 3)
	for range cap(replies) {
		go func() { replies <- h.call("POST /v2/sandboxes", "{}") }()
	}
	(<-replies).want(http.StatusServiceUnavailable, "host_full")
	for range 2 { // the others have waited, and get the room in turn
		h.call("DELETE "+running, "").want(http.StatusNoContent)
		running = "/sandboxes/" + decode[struct{ SandboxID string }]((<-replies).want(http.StatusCreated)).SandboxID
	}
}

// stuckDriver has its guests hang while they start, are saved or read a disk, once it is stuck.
type stuckDriver struct {
	driver.Driver
	stuck atomic.Bool
	hung  atomic.Int32
}

func (d *stuckDriver) hang(ctx context.Context) error {
	if d.stuck.Load() {
		d.hung.Add(1)
		<-ctx.Done()
	}
	return ctx.Err()
}

func (d *stuckDriver) Start(ctx context.Context, spec driver.Spec) (driver.Guest, error) {
	if err := d.hang(ctx); err != nil {
		return nil, err
	}
	guest, err := d.Driver.Start(ctx, spec)
	return stuckGuest{guest, d}, err
}

func (d *stuckDriver) Changes(ctx context.Context, _ driver.ChangesSpec) (io.ReadCloser, error) {
	return nil, d.hang(ctx)
}

type stuckGuest struct {
	driver.Guest
	driver *stuckDriver
}

func (g stuckGuest) Save(ctx context.Context, dir string, memory bool) error {
	if err := g.driver.hang(ctx); err != nil {
		return err
	}
	return g.Guest.Save(ctx, dir, memory)
}

func TestAStuckTransitionFailsAtItsTimeout(t *testing.T) {
	for route, state := range map[string]string{
		"POST ID/pause": "running", "POST ID/resume": "paused", "GET /paddock/v1ID/diff": "paused", "GET /paddock/v1ID/export": "paused",
	} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			// On a busy machine a short timeout can pass before the driver hangs.
			for timeout := 500 * time.Millisecond; !hangsUntil(t, timeout, route, state); timeout *= 2 {
				if timeout > rig.Patience() {
					t.Fatal("the call never reached the driver")
				}
			}
		})
	}
}

// hangsUntil calls a route on a host whose driver hangs, and reports whether the call got that far.
func hangsUntil(t *testing.T, timeout time.Duration, route, state string) bool {
	h := host{simulated.NewHost(t, simulated.Options{Policy: "version = 1\nproject \"default\" {}\n", TransitionTimeout: timeout}), t}
	d := &stuckDriver{Driver: h.Driver}
	h.Sandboxes.Driver = d
	row, err := h.Sandboxes.Create(t.Context(), sandbox.Request{Project: "default", Template: "base"})
	if err == nil && state == "paused" {
		err = h.Sandboxes.Pause(t.Context(), row.Project, row.ID, true)
	}
	if err != nil {
		t.Logf("with %s: %v", timeout, err)
		return false
	}
	d.stuck.Store(true)
	path := "/sandboxes/" + row.ID
	h.call(strings.Replace(route, "ID", path, 1), "{}").want(http.StatusServiceUnavailable, "limit of "+timeout.String())
	h.call("GET /paddock/v1"+path, "").want(http.StatusOK, `"state":"`+state)
	return d.hung.Load() > 0
}

func TestAPooledGuestThatHangs(t *testing.T) {
	h := newHost(t, `warm_pool "base" { size = 1 }`, sandbox.Limits{})
	rig.Eventually(t, func() error {
		if pools := h.Sandboxes.Pools(); len(pools) != 1 || pools[0].Ready != 1 {
			return fmt.Errorf("the pools are %+v", pools)
		}
		return nil
	})
	for _, guest := range h.Driver.Guests() {
		guest.Hung.Store(true)
	}
	start := time.Now()
	if h.create("{}"); time.Since(start) < 10*time.Second {
		t.Errorf("it was given up after only %s", time.Since(start))
	}
}
