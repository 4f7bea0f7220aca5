package sandbox

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/template"
)

// A warm pool holds spares: guests that wait to become one project's sandboxes.
//
// A spare has no row, no event and no egress, so a crash leaves only a stray guest. It is no part of
// the host's Load either, which admission, placement, draining and autoscaling go by. It lives in the
// room that sandboxes leave, and is stopped when one needs that.

// refillAfter leaves the CPUs to a claimer until its first command has run.
const refillAfter = 500 * time.Millisecond

// PoolStatus describes one warm pool on this host.
type PoolStatus struct {
	Project, Template string
	// Size is what the policy asks for, and Ready how many guests can be claimed now.
	Size, Ready int
	// Hits and Misses count the creates that did and did not find a guest.
	Hits, Misses int
	// Failures counts the guests that did not start, or that died before they became a sandbox's.
	Failures int
}

// blueprint is all that a spare depends on. A create can claim one only if it would have started the same.
type blueprint struct {
	project, templateID string
	spec                template.Spec
	// origin is the warm state of a project's own template.
	origin, variant string
}

type pool struct {
	PoolStatus
	// plan is zero while the template cannot be pooled.
	plan blueprint
	// vacated has the times of the claims whose places are not yet to be refilled.
	vacated []time.Time
	// pause is the latest wait after a failure, and retryAt its end.
	pause   time.Duration
	retryAt time.Time
	// logged is the fault that was last logged.
	logged string
}

// pools is a host's warm pools. Its lock guards them and their spares' states.
type pools struct {
	wake    chan struct{}
	keepers sync.WaitGroup

	mu  sync.Mutex
	all []*pool
	// spares has each from before its guest starts until that is claimed or gone, oldest first.
	spares []*spare
	closed bool
}

func (ps *pools) nudge() {
	select {
	case ps.wake <- struct{}{}:
	default:
	}
}

// of returns a pool's spares that are in one of the states.
func (ps *pools) of(p *pool, states ...spareState) (found []*spare) {
	for _, s := range ps.spares {
		if s.pool == p && slices.Contains(states, s.state) {
			found = append(found, s)
		}
	}
	return found
}

func (ps *pools) remove(s *spare) {
	ps.spares = slices.DeleteFunc(ps.spares, func(other *spare) bool { return other == s })
}

// takeSpare claims a guest that was started as row's would be. It returns nil if none is ready.
func (m *Manager) takeSpare(row catalog.Sandbox) *spare {
	ps := &m.pools
	ps.mu.Lock()
	none := len(ps.all) == 0
	ps.mu.Unlock()
	if none {
		return nil
	}
	want := m.blueprintOf(row) // it hashes, so not under the lock
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if at := slices.IndexFunc(ps.spares, func(s *spare) bool { return s.state == ready && s.plan == want }); at >= 0 {
		s := ps.spares[at]
		ps.remove(s)
		s.state = claimed
		s.cancel()
		s.pool.Hits++
		s.pool.pause, s.pool.vacated = 0, append(s.pool.vacated, time.Now())
		time.AfterFunc(refillAfter, ps.nudge)
		return s
	}
	if at := slices.IndexFunc(ps.all, func(p *pool) bool { return p.plan == want }); at >= 0 {
		ps.all[at].Misses++
	}
	return nil
}

func (m *Manager) blueprintOf(row catalog.Sandbox) blueprint {
	return blueprint{project: row.Project, templateID: row.TemplateID, spec: row.Spec, origin: row.Origin, variant: m.Templates.Variant(row.Spec)}
}

// fits reports whether the host's limits hold for its sandboxes, the spares in those states and more.
func (m *Manager) fits(more Load, states ...spareState) bool {
	load, _ := m.Load()
	for _, s := range m.pools.spares {
		if slices.Contains(states, s.state) {
			more = Load{more.Sandboxes + 1, more.MemoryMB + s.plan.spec.Resources.MemoryMB}
		}
	}
	return load.Sandboxes+more.Sandboxes <= m.Limits.Sandboxes && load.MemoryMB+more.MemoryMB <= m.Limits.MemoryMB
}

// makeRoom stops the spares that are in the room which sandboxes have claimed, and returns once they are gone.
func (m *Manager) makeRoom(ctx context.Context) error {
	for {
		obstacle := m.evict()
		if obstacle == nil {
			return nil
		}
		select {
		case <-obstacle.gone:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// evict dismisses spares until the rest fit, and returns one that is still in the way.
func (m *Manager) evict() *spare {
	ps := &m.pools
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for !m.fits(Load{}, starting, ready) {
		var largest []*spare
		for _, p := range ps.all {
			if spares := ps.of(p, starting, ready); len(spares) > len(largest) {
				largest = spares
			}
		}
		if len(largest) == 0 {
			break
		}
		largest[len(largest)-1].dismiss()
	}
	if at := slices.IndexFunc(ps.spares, func(s *spare) bool { return s.state == leaving }); at >= 0 && !m.fits(Load{}, starting, ready, leaving) {
		return ps.spares[at]
	}
	return nil
}

// Pools describes the host's warm pools.
func (m *Manager) Pools() (all []PoolStatus) {
	ps := &m.pools
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.all {
		status := p.PoolStatus
		status.Ready = len(ps.of(p, ready))
		all = append(all, status)
	}
	return all
}

// ClosePools stops every spare for good. Unlike a sandbox's guest, none is of use to the next process.
func (m *Manager) ClosePools() {
	ps := &m.pools
	ps.mu.Lock()
	ps.closed = true
	for _, s := range ps.spares {
		s.dismiss()
	}
	ps.mu.Unlock()
	ps.keepers.Wait()
}
