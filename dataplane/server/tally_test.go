package server

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
)

type memoryJournal struct {
	mu     sync.Mutex
	events []audit.Event
	err    error
}

func (j *memoryJournal) Record(_ context.Context, _ catalog.Sandbox, event audit.Event) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err == nil {
		j.events = append(j.events, event)
	}
	return j.err
}

func (j *memoryJournal) all() []audit.Event {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.events)
}

func (j *memoryJournal) Note(ctx context.Context, row catalog.Sandbox, event audit.Event) {
	_ = j.Record(ctx, row, event)
}

func TestATallyBoundsAFloodAndCountsAllOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := &memoryJournal{err: os.ErrClosed}
		counter := &tally{journal: j}
		record := func(project, client string) error {
			return counter.record(t.Context(), tallyGroup{"auth.refused", project, ""}, client, catalog.Sandbox{}, func() audit.Event { return audit.Event{Message: project} })
		}
		if err := record("flooded", "0"); !errors.Is(err, os.ErrClosed) {
			t.Errorf("with no log, got %v", err)
		}
		const flood = 10_000
		j.err = nil
		for i := range flood {
			if err := record("flooded", strconv.Itoa(i%1000)); err != nil {
				t.Fatal(err)
			}
		}
		err := record("quiet", "0")
		if events := j.all(); err != nil || len(events) != tallyKinds+2 || events[tallyKinds].Type != eventThrottled || events[tallyKinds+1].Message != "quiet" {
			t.Fatalf("got %v and %d events, want the first %d, the throttling, and the other project's", err, len(events), tallyKinds)
		}
		time.Sleep(tallyWindow + time.Second)
		synctest.Wait()
		counted := tallyKinds
		for _, event := range j.all() {
			number, _ := strconv.Atoi(event.Detail["repeats"] + event.Detail["count"])
			counted += number
		}
		if counted != flood || len(counter.groups) != 0 {
			t.Errorf("got %d counted and %d groups left, want %d and none", counted, len(counter.groups), flood)
		}
	})
}

func TestAFloodOfCallsIsSlowedThenRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := &memoryJournal{}
		s, start := &Server{tally: tally{journal: j}}, time.Now()
		for range callBurst + callsPerSecond {
			if err := s.pace(t.Context(), "busy", catalog.Sandbox{}); err != nil {
				t.Fatal(err)
			}
		}
		if waited := time.Since(start).Round(time.Second); waited != time.Second || len(j.events) != 1 || j.events[0].Type != eventThrottled {
			t.Errorf("they waited %s on a fake clock, with the events %+v", waited, j.events)
		}
		s.pacer.limiter("busy").ReserveN(time.Now(), callBurst)
		if err := s.pace(t.Context(), "busy", catalog.Sandbox{}); refusal.KindOf(err) != refusal.OverQuota {
			t.Errorf("behind a long queue, got %v", err)
		}
		if err := s.pace(t.Context(), "other", catalog.Sandbox{}); err != nil {
			t.Errorf("another caller got %v", err)
		}
	})
}
