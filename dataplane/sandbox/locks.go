package sandbox

import (
	"context"
	"sync"
)

// locks has a lock for each sandbox that someone is holding or waiting for.
type locks struct {
	mu   sync.Mutex
	byID map[string]*lock
}

type lock struct {
	holder chan struct{}
	users  int
}

func (l *locks) lock(ctx context.Context, id string) (unlock func(), err error) {
	return l.share(ctx, id, 1)
}

// share takes a lock that several may hold at once. All who use an ID must give the same number of holders.
func (l *locks) share(ctx context.Context, id string, holders int) (unlock func(), err error) {
	l.mu.Lock()
	if l.byID == nil {
		l.byID = map[string]*lock{}
	}
	entry := l.byID[id]
	if entry == nil {
		entry = &lock{holder: make(chan struct{}, holders)}
		l.byID[id] = entry
	}
	entry.users++
	l.mu.Unlock()

	leave := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if entry.users--; entry.users == 0 {
			delete(l.byID, id)
		}
	}
	select {
	case entry.holder <- struct{}{}:
		return func() {
			<-entry.holder
			leave()
		}, nil
	case <-ctx.Done():
		leave()
		return nil, context.Cause(ctx)
	}
}
