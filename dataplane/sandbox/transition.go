package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// fencedTries bounds how often a transition starts again after another host has got in first.
const fencedTries = 3

// ErrElsewhere means that another host has the sandbox's guest.
var ErrElsewhere = refusal.Unavailable.Coded(refusal.WrongHost, "the sandbox has just moved to another host")

// gone reports whether an error says only that a sandbox is no longer this host's concern.
func gone(err error) bool {
	return refusal.KindOf(err) == refusal.NotFound || errors.Is(err, ErrElsewhere)
}

// held is a locked sandbox. Its instance is nil if it is paused or between hosts.
type held struct {
	catalog.Sandbox
	inst *instance
}

type change func(context.Context, *held) error

// transition calls change with a running or paused sandbox locked, unless it is in quarantine or under review.
func (m *Manager) transition(ctx context.Context, project, id string, change change) error {
	return m.reach(ctx, project, id, func(ctx context.Context, s *held) error {
		if err := barred(s.Sandbox); err != nil {
			return err
		}
		return change(ctx, s)
	})
}

// reach is hold, after a sandbox that is between hosts has been brought here.
func (m *Manager) reach(ctx context.Context, project, id string, change change) error {
	return m.hold(ctx, project, id, func(ctx context.Context, s *held) error {
		if s.Moving {
			claim, err := m.capacity.claim(s.Spec.Resources, nil)
			if err == nil {
				err = m.arrive(ctx, s, claim)
			}
			if err != nil {
				return err
			}
		}
		return change(ctx, s)
	})
}

// hold calls change with a sandbox locked, and perhaps again if the row moves on meanwhile.
// Once it has begun it runs to its end, even if the caller goes away.
func (m *Manager) hold(ctx context.Context, project, id string, change change) error {
	if _, err := m.Get(ctx, project, id); err != nil { // before the lock, which another project must not wait on
		return err
	}
	unlock, err := m.locks.lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), m.TransitionTimeout, errOverdue)
	defer cancel()
	for range fencedTries {
		row, err := m.Get(ctx, project, id)
		if err != nil {
			return err
		}
		switch s := (&held{Sandbox: row, inst: m.instance(id)}); {
		case s.inst != nil || !s.Held():
			err = change(ctx, s)
		case s.Owner != m.HostID:
			return ErrElsewhere
		default: // its end could not be written when it happened
			err = cmp.Or(m.end(ctx, s, string(driver.Crashed), nil), notFound(id))
		}
		if !errors.Is(err, catalog.ErrFenced) {
			return m.overdue(ctx, id, err)
		}
	}
	return refusal.Unavailable.Errorf("other calls keep changing sandbox %q", id)
}

var errOverdue = fmt.Errorf("the transition timeout has passed: %w", context.DeadlineExceeded)

// overdue has a failure name the transition timeout, if that ended ctx and the failure has no better reason to give.
func (m *Manager) overdue(ctx context.Context, id string, err error) error {
	code := refusal.CodeOf(err)
	if err == nil || !errors.Is(context.Cause(ctx), errOverdue) || refusal.KindOf(err) != 0 && code != saveFailed {
		return err
	}
	m.warn(err, id, "a call has passed --transition-timeout")
	return refusal.Unavailable.Coded(code, "the host gave up on sandbox %q at its limit of %s for one pause, resume, diff or export", id, m.TransitionTimeout)
}

// commitAs is commit for a change that has an event.
func (m *Manager) commitAs(ctx context.Context, s *held, next catalog.Sandbox, quota *policy.Project, need Need, event audit.Event) error {
	return Recorded(ctx, m, need, func(row catalog.Sandbox) audit.Event { return about(row, event) },
		func(ctx context.Context) error { return m.commit(ctx, s, next, quota) })
}

// commit writes a sandbox's next row, and frees the stored states that only the old one needed.
// With a quota, it refuses to let the project grow past that.
func (m *Manager) commit(ctx context.Context, s *held, next catalog.Sandbox, quota *policy.Project) error {
	if !next.Moving {
		next.Owner = m.HostID
	}
	if err := ctx.Err(); err != nil && next.State != catalog.Ended { // by now, the states that it names may have been collected
		return err
	}
	next, err := m.Catalog.SaveSandbox(ctx, next, quota)
	if err != nil {
		return err
	}
	released, private := s.Released(next), s.Private
	s.Sandbox = next
	if s.inst != nil && s.inst.id == next.Guest {
		if next.State == catalog.Ended { // its last output has yet to be masked
			next.Private = private
		}
		s.inst.row.Store(&next)
		m.enforce(s.inst, next.Holds)
	}
	for _, stored := range released {
		m.free(ctx, stored)
	}
	return nil
}
