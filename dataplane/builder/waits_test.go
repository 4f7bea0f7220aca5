package builder

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox/sandboxtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// requestBuild returns a builder that never has a turn to give, and a build that waits to be started.
func requestBuild(t *testing.T) (*Builder, catalog.Build) {
	m := &sandbox.Manager{}
	m.Catalog, m.Events, m.Policy = sandboxtest.Parts(t)
	build, err := m.Catalog.AddBuild(t.Context(), "app", "tpl", catalog.Build{Project: "p"})
	check(t, err)
	return &Builder{sandboxes: m, catalog: m.Catalog, turns: turns{host: semaphore.NewWeighted(0)}}, build
}

func failureOf(t *testing.T, b *Builder) string {
	builds, err := b.catalog.Builds(t.Context(), "tpl")
	check(t, err)
	return builds[0].Failure
}

func TestLimitOfTheWaitToBeStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := requestBuild(t)
		time.Sleep(24 * time.Hour)
		for _, want := range []string{"", "the build was not started within 24 hours"} {
			if check(t, b.sweep(t.Context())); failureOf(t, b) != want {
				t.Errorf("got the failure %q, want %q", failureOf(t, b), want)
			}
			time.Sleep(time.Microsecond)
		}
	})
}

func TestLimitOfABuildsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, build := requestBuild(t)
		check(t, b.catalog.StartBuild(t.Context(), build))
		build.Status = catalog.Building
		start := time.Now()
		(&job{Builder: b, build: build, recipe: Recipe{FromTemplate: "base"}}).run(t.Context())
		if got := failureOf(t, b); !strings.Contains(got, "at most 60 minutes") || time.Since(start) != time.Hour {
			t.Errorf("got the failure %q after %s on a fake clock", got, time.Since(start))
		}
	})
}
