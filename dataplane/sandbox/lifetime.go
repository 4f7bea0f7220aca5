package sandbox

import (
	"context"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	// DefaultTimeout is how long a sandbox runs if its caller does not say.
	DefaultTimeout = 5 * time.Minute
	// expireEvery is how late a timeout may be noticed.
	expireEvery = 200 * time.Millisecond
	// maxReprieve lets clients extend their timeouts after the catalog has been down. Nothing expires for as long again as it was, up to this.
	maxReprieve = 2 * time.Minute
	// expireRetry is the wait after a sandbox could not be paused or ended at its timeout.
	expireRetry = 10 * time.Second
)

// startingTimeout returns the running time to grant, where zero asks for the default.
func startingTimeout(project *policy.Project, asked time.Duration) (time.Duration, error) {
	if asked > project.MaxLifetime {
		return 0, refusal.Invalid.Errorf("a timeout of %s is past project %q's max_lifetime of %s", asked, project.Name, project.MaxLifetime)
	}
	if asked == 0 {
		return min(DefaultTimeout, project.MaxLifetime), nil
	}
	return asked, nil
}

// SetTimeout gives a running sandbox that much time from now, as far as its project's max_lifetime allows.
func (m *Manager) SetTimeout(ctx context.Context, project, id string, timeout time.Duration) error {
	return m.transition(ctx, project, id, func(ctx context.Context, s *held) error { return m.setTimeout(ctx, s, timeout, true) })
}

// Extend is SetTimeout, except that it never shortens a sandbox's life.
func (m *Manager) Extend(ctx context.Context, project, id string, timeout time.Duration) error {
	return m.transition(ctx, project, id, func(ctx context.Context, s *held) error { return m.setTimeout(ctx, s, timeout, false) })
}

func (m *Manager) setTimeout(ctx context.Context, s *held, timeout time.Duration, mayShorten bool) error {
	if s.inst == nil {
		return refusal.Conflict.Errorf("sandbox %q is paused: connect to it first", s.ID)
	}
	project, err := m.Project(s.Project)
	if err != nil {
		return err
	}
	if _, err := startingTimeout(project, timeout); err != nil {
		return err
	}
	next := s.Sandbox
	next.EndAt = catalog.Now().Add(timeout)
	if next.EndAt = m.deadline(next); !mayShorten && !next.EndAt.After(s.EndAt) {
		return nil
	}
	return m.commitAs(ctx, s, next, nil, Refusable, audit.Event{Type: "sandbox.timeout", Message: "it now times out at " + next.EndAt.Format(time.RFC3339)})
}

// deadline is when a running sandbox times out under the policy now in force.
func (m *Manager) deadline(row catalog.Sandbox) time.Time {
	if project, err := m.Project(row.Project); err == nil && row.EndAt.Sub(row.RunningSince) > project.MaxLifetime {
		return row.RunningSince.Add(project.MaxLifetime)
	}
	return row.EndAt
}

func (m *Manager) expired(row catalog.Sandbox) bool {
	return !time.Now().Before(m.deadline(row)) && !row.Holds.Active()
}

// unlessReprieved calls expire every so often, except while the catalog is down and for the reprieve after that.
func unlessReprieved(ctx context.Context, up func() bool, expire func()) {
	var reprieve time.Duration
	every(ctx, expireEvery, func() {
		switch {
		case !up():
			reprieve = min(reprieve+expireEvery, maxReprieve)
		case reprieve > 0:
			reprieve -= expireEvery
		default:
			expire()
		}
	})
}

func (m *Manager) expireLoop(ctx context.Context) {
	unlessReprieved(ctx, m.Catalog.Up, func() {
		for _, inst := range m.instances() {
			if row := inst.current(); (m.expired(row) || m.checkDriver(row.Project) != nil) && inst.expiring.CompareAndSwap(false, true) {
				go func() {
					defer inst.expiring.Store(false)
					if err := m.hold(ctx, row.Project, row.ID, m.expire); err != nil && !gone(err) {
						m.warn(err, row.ID, "applying a timeout")
						time.Sleep(expireRetry)
					}
				}()
			}
		}
	})
}

func (m *Manager) expire(ctx context.Context, s *held) error {
	switch {
	case s.inst == nil:
		return nil
	case !m.expired(s.Sandbox):
		if err := m.checkDriver(s.Project); err != nil {
			return m.pauseOrEnd(ctx, s, "paused because "+err.Error(), reasonKilled)
		}
		return nil
	case !s.Options.AutoPause:
		_, err := m.finish(ctx, s, reasonTimedOut)
		return err
	}
	// A guest that will not flush its disk must not get to run on, so it is paused with its memory.
	if !s.Options.AutoPauseMemory && m.pause(ctx, s, pausing{why: "paused at its timeout", diskOnly: true}) == nil {
		return nil
	}
	return m.pauseOrEnd(ctx, s, "paused at its timeout", reasonTimedOut)
}

// maxFailedSaves is how often a guest that must stop may fail to be saved.
const maxFailedSaves = 3

// pauseOrEnd stops a sandbox that may run no longer. A failure of the host or its store leaves it for the next try, but its guest cannot earn time by failing.
func (m *Manager) pauseOrEnd(ctx context.Context, s *held, why, reason string) error {
	if s.inst.failedSaves.Load() < maxFailedSaves || s.Holds.Active() {
		return m.pause(ctx, s, pausing{why: why})
	}
	_, err := m.finish(ctx, s, reason)
	return err
}

func every(ctx context.Context, interval time.Duration, f func()) {
	for tick := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			f()
		}
	}
}
