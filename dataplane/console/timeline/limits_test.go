package timeline

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
)

func TestLimitOfOneTimeline(t *testing.T) {
	event := func(index int64) audit.Event { return audit.Event{Host: "b", Index: index, Type: "sandbox.timeout"} }
	for extra, want := range []int{0, 1} {
		var timeline Timeline
		for i := range int64(7) {
			timeline.add(event(i))
		}
		timeline.bytes = 128<<20 - timeline.bytes/7 + extra
		if timeline.add(event(7)); timeline.Page(Query{Limit: 1}).Dropped != want {
			t.Errorf("%d past 128 MiB: got %+v", extra, timeline.Page(Query{Limit: 1}))
		}
	}
}

func TestLimitsOfTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewCache(&logs{}, "b")
		wantKept := func(want int) {
			t.Helper()
			synctest.Wait()
			c.trim()
			c.mu.Lock()
			defer c.mu.Unlock()
			if len(c.entries) != want || want > 0 && c.entries["newer"] == nil {
				t.Errorf("got %v, want the %d read last", c.entries, want)
			}
		}
		older := c.entry("older")
		time.Sleep(time.Second)
		older.bytes = 256<<20 - older.size() - c.entry("newer").size()
		wantKept(2)
		older.bytes++
		wantKept(1)
		time.Sleep(10*time.Minute - time.Nanosecond)
		wantKept(1)
		time.Sleep(time.Nanosecond)
		wantKept(0)
	})
}

func TestLimitOfEventsAfterTheEnd(t *testing.T) {
	l, ended := &logs{}, row
	ended.State, ended.EndAt = catalog.Ended, time.Now()
	for _, after := range []time.Duration{time.Hour - 1, time.Hour + 1} {
		l.record("b", "changes.read", "").Time = ended.EndAt.Add(after)
	}
	timeline, err := NewCache(l, "b").Get(t.Context(), ended)
	if err != nil {
		t.Fatal(err)
	}
	if page := timeline.Page(Query{Limit: 2}); page.Total != 1 {
		t.Errorf("got %+v, want the first alone", page)
	}
}
