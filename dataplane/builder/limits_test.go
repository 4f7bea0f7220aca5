package builder

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

func TestLimitsOfARecipe(t *testing.T) {
	run := func(steps, length int) error {
		return Recipe{FromTemplate: "base", Steps: slices.Repeat([]Step{{Type: "RUN", Args: []string{strings.Repeat("x", length)}}}, steps)}.check()
	}
	for _, c := range []struct {
		limit int
		text  string
		try   func(n int) error
	}{
		{500, "limit of 500", func(n int) error { return run(n, 1) }},
		{120 << 10, "limit of 120 KiB", func(n int) error { return run(1, n) }},
		{120 << 10, "limit of 120 KiB", func(n int) error { return Recipe{FromTemplate: "base", Start: strings.Repeat("x", n)}.check() }},
		{64 << 10, "limited to 64 KiB", func(n int) error {
			_, err := settings{}.after(Step{Type: "ENV", Args: []string{"A", "a", "B", strings.Repeat("b", n-3)}})
			return err
		}},
	} {
		for extra, want := range []string{"<nil>", c.text} {
			if err := c.try(c.limit + extra); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("at %d: got %v, want %s", c.limit+extra, err, want)
			}
		}
	}
}

func TestLimitsOfALog(t *testing.T) {
	for lines, length := range map[int]int{20_000: 1, 4096: 1024} {
		var log buildLog
		fmt.Fprint(&log, strings.Repeat(strings.Repeat("x", length)+"\n", lines+1))
		if last := log.pending[len(log.pending)-1].Message; len(log.pending) != lines+1 || !strings.Contains(last, "takes 20000 lines or 4 MiB") {
			t.Errorf("of %d lines of %d bytes: got %d, and then %.100q", lines+1, length, len(log.pending)-1, last)
		}
	}
}

func TestLimitsOfAnUploadAndTheCache(t *testing.T) {
	for quotaMB, want := range map[int]struct{ cacheMB, uploadMB int64 }{0: {50 << 10, 8 << 10}, 50<<10 + 1: {50 << 10, 8 << 10}, 3: {3, 3}} {
		p := policy.Default()
		p.Projects[0].MaxStorageMB = quotaMB
		watcher, err := policy.Watch(t.Context(), func(context.Context) (*policy.Policy, error) { return p, nil }, time.Hour, nil)
		if err != nil {
			t.Fatal(err)
		}
		b := &Builder{sandboxes: &sandbox.Manager{Config: sandbox.Config{Policy: watcher}}}
		if got, err := b.cacheBytes("default"); got != want.cacheMB<<20 {
			t.Errorf("with a quota of %d MiB: got a cache of %d bytes and %v", quotaMB, got, err)
		}
		err = b.Upload(t.Context(), "default", "hash", nil, want.uploadMB<<20+1)
		if refusal.KindOf(err) != refusal.TooLarge || !strings.Contains(err.Error(), fmt.Sprintf("limit of %d MiB", want.uploadMB)) {
			t.Errorf("with a quota of %d MiB: got %v", quotaMB, err)
		}
	}
}

func TestLimitOfBuildsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := turns{host: semaphore.NewWeighted(maxRunning)}
		for i, project := range "aaAbcD" { // the capitals are to wait
			var begun, told atomic.Bool
			go func() {
				_, err := all.take(t.Context(), strings.ToLower(string(project)), func() { told.Store(true) })
				begun.Store(err == nil)
			}()
			if synctest.Wait(); begun.Load() != (project >= 'a') || told.Load() == begun.Load() {
				t.Errorf("build %d has begun: %t; it was told to wait: %t", i+1, begun.Load(), told.Load())
			}
		}
	})
}

func TestLimitOfTheWaitForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err := new(job).withRoom(t.Context(), func() error { return refusal.Unavailable.Coded(refusal.HostFull, "the host is full") })
		if waited := time.Since(start); refusal.CodeOf(err) != refusal.HostFull || waited != 5*time.Minute+time.Second {
			t.Errorf("got %v after %s on a fake clock", err, waited)
		}
	})
}
