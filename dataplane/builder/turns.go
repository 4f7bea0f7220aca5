package builder

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// turns shares a host among builds, so that no project takes every slot.
type turns struct {
	host     *semaphore.Weighted
	projects sync.Map
}

// take waits for a turn, and calls waiting if it has to.
func (t *turns) take(ctx context.Context, project string, waiting func()) (release func(), err error) {
	entry, _ := t.projects.LoadOrStore(project, semaphore.NewWeighted(maxRunningEach))
	own := entry.(*semaphore.Weighted)
	acquire := func(slots *semaphore.Weighted) bool {
		if slots.TryAcquire(1) {
			return true
		}
		waiting()
		return slots.Acquire(ctx, 1) == nil
	}
	if !acquire(own) {
		return nil, context.Cause(ctx)
	}
	if !acquire(t.host) {
		own.Release(1)
		return nil, context.Cause(ctx)
	}
	return func() {
		t.host.Release(1)
		own.Release(1)
	}, nil
}
