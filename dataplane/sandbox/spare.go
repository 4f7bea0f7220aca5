package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/egress"
	"github.com/paddock-sandbox/paddock/dataplane/guestlink"
	"github.com/paddock-sandbox/paddock/dataplane/template"
)

const (
	// spareName is a spare's host name, in place of a sandbox's ID.
	spareName = "pooled"
	// rehearseWithin bounds a spare's first shell, whose profile is its template's.
	rehearseWithin = 3 * time.Minute
	// claimWithin is how long a create waits for a spare that has hung, before it starts a guest of its own.
	claimWithin = 10 * time.Second
)

var errSpareLost = errors.New("a pooled guest did not take its identity")

type spareState int

const (
	starting spareState = iota
	ready
	leaving
	claimed
)

// spare is a guest in a warm pool. It leaves that once, to be claimed or stopped.
type spare struct {
	pool  *pool
	plan  blueprint
	state spareState
	// sandboxID is set aside for it, since a guest's files and cgroup are named after its sandbox. The guest is not told.
	sandboxID, guestID string
	cancel             context.CancelFunc
	// gone is closed once it takes up none of the pools' room.
	gone chan struct{}

	// These are set by the time that it is ready, and belong to its claimer.
	guest driver.Guest
	base  string
	names map[netip.Addr]string
}

// dismiss has a spare's keeper stop it.
func (s *spare) dismiss() {
	s.state = leaving
	s.cancel()
}

func (m *Manager) addSpare(ctx context.Context, p *pool) {
	s := &spare{pool: p, plan: p.plan, sandboxID: catalog.NewID(""), gone: make(chan struct{})}
	s.guestID = newGuestID(s.sandboxID)
	ctx, s.cancel = context.WithCancel(ctx)
	m.pools.spares = append(m.pools.spares, s)
	m.pools.keepers.Go(func() { m.keep(ctx, s) })
}

// keep starts a spare, and looks after it until it is claimed, is dismissed or dies.
func (m *Manager) keep(ctx context.Context, s *spare) {
	ps := &m.pools
	defer close(s.gone)
	err := m.startSpare(ctx, s)
	guest := s.guest
	if err == nil {
		ps.mu.Lock()
		if s.state == starting {
			s.state, s.pool.logged = ready, ""
		}
		ps.mu.Unlock()
		ps.nudge()
		select {
		case <-ctx.Done():
		case <-guest.Done():
		}
	}

	ps.mu.Lock()
	if s.state == claimed {
		ps.mu.Unlock()
		return
	} else if ctx.Err() == nil {
		if err == nil {
			err = guest.Exit()
		}
		if exit, ok := errors.AsType[*driver.Exit](err); ok && s.plan.origin != "" {
			err = &driver.Exit{Cause: exit.Cause} // its console may hold what the project's template printed
		}
		m.failed(s.pool, err)
	}
	s.dismiss()
	ps.mu.Unlock()

	if guest != nil {
		m.warn(guest.Stop(), s.guestID, "stopping a pooled guest")
	}
	ps.mu.Lock()
	ps.remove(s)
	ps.mu.Unlock()
	ps.nudge()
}

// startSpare restores a spare's guest, which the caller must stop even after an error.
func (m *Manager) startSpare(ctx context.Context, s *spare) error {
	row := catalog.Sandbox{Project: s.plan.project, TemplateID: s.plan.templateID, Spec: s.plan.spec, Origin: s.plan.origin}
	defer m.pin(row.Origin)()
	if row.Origin == "" { // origin would wait for the boot even once the spare is dismissed
		if _, err := m.Templates.Warm(ctx, row.Spec); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, m.TransitionTimeout)
	defer cancel()
	src, err := m.origin(ctx, &row, true)
	if err != nil {
		return err
	}
	defer src.release()
	files, err := m.Templates.Image(ctx, row.Spec)
	if err != nil {
		return err
	}
	guest, err := m.Driver.Start(ctx, driver.Spec{ID: s.guestID, Image: files, Resources: row.Spec.Resources, State: src.dir, Memory: src.memory, Shared: src.shared})
	if err != nil {
		return err
	}
	s.guest, s.base, s.names = guest, row.Base, src.names
	return m.rehearse(ctx, guest, row)
}

// rehearse takes a guest through what a create and a first command do, so that the pages which those touch are in place.
// It is given only what its template and the plane give every guest.
func (m *Manager) rehearse(ctx context.Context, guest driver.Guest, row catalog.Sandbox) error {
	ctx, cancel := context.WithTimeout(ctx, rehearseWithin)
	defer cancel()
	link := guestlink.New(guest)
	defer link.Close()
	_, files := m.Gateway.GuestSetup(egress.Sandbox{})
	err := link.Init(ctx, &guestv1.InitRequest{
		SandboxId: spareName, TemplateId: row.TemplateID, DefaultUser: row.Spec.User, DefaultWorkdir: row.Spec.Workdir, Envs: row.Spec.Env.Map(), Files: files,
	})
	if err != nil {
		return err
	}
	err = template.Shell{Daemon: link.Client()}.Run(ctx, template.Command{Script: "true"}, io.Discard)
	if exit, ok := errors.AsType[*template.ExitError](err); ok {
		return fmt.Errorf("its first shell ended with exit code %d", exit.Code)
	}
	return err
}

// pooled returns a spare as the source of row's guest, if one is ready. Releasing it stops a guest that was not used.
func (m *Manager) pooled(row *catalog.Sandbox) (src source, ok bool) {
	s := m.takeSpare(*row)
	if s == nil {
		return src, false
	}
	row.Base = s.base
	return source{spare: s, memory: true, names: s.names, release: func() {
		if s.guest != nil {
			m.warn(s.guest.Stop(), s.guestID, "stopping a pooled guest")
		}
	}}, true
}

// startFromSpare is start for a guest that is running already.
func (m *Manager) startFromSpare(ctx context.Context, inst *instance, row catalog.Sandbox, s *spare) error {
	inst.guest, s.guest = s.guest, nil
	if err := m.wire(inst, row, s.names); err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, claimWithin)
	defer cancel()
	err := inst.link.Init(brief, m.identity(row))
	if err == nil || ctx.Err() != nil {
		return err
	}
	m.pools.mu.Lock()
	defer m.pools.mu.Unlock()
	m.failed(s.pool, errSpareLost)
	return errSpareLost
}
