package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/guestlink"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox/sandboxtest"
	"github.com/paddock-sandbox/paddock/dataplane/snapshot"
	"github.com/paddock-sandbox/paddock/dataplane/template"
)

func TestLimitOfFreeDisk(t *testing.T) {
	// The free space of /proc is always 0, whatever else the machine does.
	for reserve, want := range []string{"<nil>", "keeps 1 MiB in reserve"} {
		c := capacity{limits: Limits{Sandboxes: 1, Dir: "/proc", FreeDiskMB: reserve}}
		if _, err := c.claim(driver.Resources{}, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with a reserve of %d MiB: got %v, want %s", reserve, err, want)
		}
	}
}

func TestLimitOfDiffsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, finish := &Manager{readers: make(chan struct{}, maxReaders)}, make(chan struct{})
		var begun atomic.Int32
		for range 20 { // a turn must never depend on luck
			begun.Store(0)
			for i, step := range []struct {
				project string
				begun   int32
			}{{"a", 1}, {"a", 2}, {"a", 2}, {"b", 3}, {"c", 4}, {"d", 4}} {
				go func() {
					_ = m.withReader(t.Context(), step.project, func() error {
						begun.Add(1)
						<-finish
						return nil
					})
				}()
				if synctest.Wait(); begun.Load() != step.begun {
					t.Errorf("after diff %d, of project %s: %d have begun, want %d", i+1, step.project, begun.Load(), step.begun)
				}
			}
			for range 6 { // those that waited get their turns
				finish <- struct{}{}
			}
			synctest.Wait()
		}
	})
}

func TestLimitOfKeptMetrics(t *testing.T) {
	var s samples
	start := time.Now()
	for age := time.Duration(0); age <= 30*time.Minute; age += sampleEvery {
		s.add(Sample{Time: start.Add(age)})
	}
	if kept := s.all(); len(kept) != 360 || kept[0].Time.Sub(start) != 5*time.Second {
		t.Errorf("got %d samples from %s on, want all but the first", len(kept), kept[0].Time.Sub(start))
	}
}

func TestLimitOfEventsThatWaitForTheLog(t *testing.T) {
	m := quietManager(t)
	for range 10_001 {
		m.owe(t.Context(), audit.Event{Type: "sandbox.ended"})
	}
	check(t, m.CatchUp())
	seen := map[string]int{}
	for event, err := range m.Events.Events(audit.Filter{}) {
		check(t, err)
		seen[event.Type+event.Detail["count"]]++
	}
	if seen["sandbox.ended"] != 10_000 || seen["audit.lost1"] != 1 {
		t.Errorf("got %v, want 10,000 written and 1 counted", seen)
	}
}

func TestLimitsOfWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, g := &Manager{}, newGate()
		m.storing.Store("stuck", true)
		defer g.route(nil).Done()
		for _, c := range []struct {
			what string
			wait func()
			want time.Duration
		}{
			{"a pause, for a request", g.settle, time.Second},
			{"a move, for a request", g.quieten, 3 * time.Second},
			{"a stop, for a retained disk", m.AwaitStoring, time.Minute},
		} {
			start := time.Now()
			if c.wait(); time.Since(start) != c.want {
				t.Errorf("%s: waited %s on a fake clock, want %s", c.what, time.Since(start), c.want)
			}
		}
	})
}

// quietManager has a catalog and a log, and does nothing by itself.
func quietManager(t *testing.T) *Manager {
	m := &Manager{}
	m.Catalog, m.Events, m.Policy = sandboxtest.Parts(t)
	return m
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLimitOfTheWaitForARetainedDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, start := quietManager(t), time.Now()
		row, err := m.Catalog.SaveSandbox(t.Context(), catalog.Sandbox{ID: catalog.NewID(""), Project: "p", State: catalog.Running, Owner: "self", Guest: "g"}, nil)
		check(t, err)
		row = row.End("killed")
		row.Retention = catalog.Retention{State: catalog.Storing, Until: start.Add(time.Hour)}
		_, err = m.Catalog.SaveSandbox(t.Context(), row, nil)
		check(t, err)
		if _, err = m.Reviewable(t.Context(), "p", row.ID); !strings.Contains(fmt.Sprint(err), "still being stored") || time.Since(start).Truncate(time.Second) != time.Minute {
			t.Errorf("got %v after %s on a fake clock", err, time.Since(start))
		}
	})
}

func TestLimitOfTheWaitForABootedSandbox(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, start := quietManager(t), time.Now()
		silent := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			<-t.Context().Done()
			return nil, net.ErrClosed
		}}
		inst := &instance{link: &guestlink.Link{Daemon: silent}}
		inst.row.Store(&catalog.Sandbox{ID: "s", Project: "p", Spec: template.Spec{Start: "serve", Ready: "check"}})
		m.relaunch(t.Context(), inst)
		var got []time.Duration
		for event, err := range m.Events.Events(audit.Filter{Type: "sandbox.unready"}) {
			check(t, err)
			got = append(got, event.Time.Sub(start))
		}
		if fmt.Sprint(got) != "[40s]" {
			t.Errorf("it was recorded as unready after %s on a fake clock", got)
		}
	})
}

func TestLimitOfTheReprieveAfterAnOutage(t *testing.T) {
	for outage, want := range map[time.Duration]time.Duration{119 * time.Second: 119 * time.Second, 2 * time.Minute: 2 * time.Minute, 121 * time.Second: 2 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			back := time.Now().Add(outage)
			ctx, expired := context.WithCancel(t.Context())
			unlessReprieved(ctx, func() bool { return time.Now().After(back) }, expired)
			if got := time.Since(back).Truncate(time.Second); got != want {
				t.Errorf("after an outage of %s: nothing expired for %s on a fake clock, want %s", outage, got, want)
			}
		})
	}
}

// stuckGuest is never saved.
type stuckGuest struct{ driver.Guest }

func (stuckGuest) Save(ctx context.Context, _ string, _ bool) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestLimitOfTheLastSave(t *testing.T) {
	store, err := snapshot.Open(t.Context(), snapshot.Options{BucketURL: "file://" + t.TempDir(), CacheDir: t.TempDir()})
	check(t, err)
	defer store.Close()
	synctest.Test(t, func(t *testing.T) {
		m, start := &Manager{Config: Config{Store: store}}, time.Now()
		inst := &instance{guest: stuckGuest{}, link: guestlink.New(stuckGuest{})}
		inst.link.Daemon.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }
		if _, _, err := m.saveLast(t.Context(), inst); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 3*time.Minute {
			t.Errorf("got %v after %s on a fake clock", err, time.Since(start))
		}
	})
}

func TestLimitOfTheWaitForTheReadyCommand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, silent := time.Now(), roundTripper(func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		})
		err := warmInTime(t.Context(), template.Shell{Daemon: &http.Client{Transport: silent}}, template.Spec{Ready: "check"}, io.Discard)
		if !strings.Contains(fmt.Sprint(err), "not ready within 10m") || time.Since(start) != 10*time.Minute {
			t.Errorf("got %v after %s on a fake clock", err, time.Since(start))
		}
	})
}
