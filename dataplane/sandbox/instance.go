package sandbox

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/egress"
	"github.com/paddock-sandbox/paddock/dataplane/guestlink"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox/commands"
	"github.com/paddock-sandbox/paddock/dataplane/sandbox/mask"
)

// instance is a running sandbox's guest, and all that the host holds for it.
type instance struct {
	id       string // the guest's
	row      atomic.Pointer[catalog.Sandbox]
	guest    driver.Guest
	link     *guestlink.Link
	egress   *egress.Attachment
	commands *commands.Tracker
	claim    *claim
	access   access
	// trail is the sandbox's as it was last read with a decision, which another host may have added itself to.
	trail atomic.Pointer[[]string]
	// published is closed once the catalog has the guest, which may then reach the outside.
	published chan struct{}

	// gate is nil while the guest is about to be replaced, when traffic waits for the sandbox's lock.
	gate                                atomic.Pointer[gate]
	expiring, checkpointing, preserving atomic.Bool
	unsaved                             unsavedNames
	samples                             samples
	// failedSaves counts those in a row that the guest, and not its host, may have made fail.
	failedSaves atomic.Int32
}

// newGuestID is never used twice, so a sandbox's new guest cannot be mistaken for what a crash left of an old one.
func newGuestID(sandboxID string) string { return sandboxID + "-" + catalog.NewID("")[:8] }

func (inst *instance) current() catalog.Sandbox {
	row := *inst.row.Load()
	row.Holds, _ = inst.access.current()
	if trail := inst.trail.Load(); trail != nil && len(*trail) >= len(row.Trail) {
		row.Trail = *trail
	}
	return row
}

func (m *Manager) instance(id string) *instance {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.running[id]
}

func (m *Manager) instances() []*instance {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.running))
}

// source is a saved state on the local disk, from which guests can start.
type source struct {
	dir string
	// stored is its ID, if it came from the store.
	stored string
	memory bool
	// shared is true of what sandboxes are created from.
	shared bool
	names  map[netip.Addr]string
	// spare, if set, is a guest that has been started from the state already. There is then no dir.
	spare *spare
	// release lets go of dir.
	release func()
}

// run starts a guest from src, commits next as running on it with the event, and stops the sandbox's old guest if it has one.
// One that was not running gets the time from next.RunningSince to next.EndAt, counted from when it is ready.
// run takes over the claim. After an error the sandbox is as it was.
func (m *Manager) run(ctx context.Context, s *held, next catalog.Sandbox, src source, claim *claim, event audit.Event) (err error) {
	timeout := next.EndAt.Sub(next.RunningSince)
	next.State, next.Moving, next.Guest = catalog.Running, false, newGuestID(next.ID)
	if src.spare != nil {
		next.Guest = src.spare.guestID
	}
	inst := &instance{id: next.Guest, claim: claim}
	defer func() {
		if err != nil {
			m.stop(inst)
		}
	}()
	quota, err := m.Project(next.Project)
	if err != nil && !s.Moving {
		return err
	}
	if err := m.checkDriver(next.Project); err != nil {
		return err
	}
	files, err := m.Templates.Image(ctx, next.Spec)
	if err != nil {
		return m.unrestorable(err, "")
	}
	err = m.start(ctx, inst, next, files, src)
	for try := 1; try < driver.BootTries && !src.memory && errors.As(err, new(*driver.Exit)); try++ {
		m.warn(err, next.ID, "booting a guest")
		m.dismantle(inst)
		next.Guest = newGuestID(next.ID)
		inst = &instance{id: next.Guest, claim: claim}
		err = m.start(ctx, inst, next, files, src)
	}
	if err != nil {
		return err
	}
	if s.State != catalog.Running {
		next.RunningSince = catalog.Now()
		next.EndAt = next.RunningSince.Add(timeout)
	}
	need := Refusable
	if s.Moving { // it is running in name already
		need = Protective
	}
	if err := m.commitAs(ctx, s, next.Knows(src.names), quota, need, event); err != nil {
		return err
	}
	previous := s.inst
	s.inst = inst
	m.publish(inst, s.Sandbox)
	if previous != nil {
		m.cutCommands(ctx, s.Sandbox, previous)
		m.stop(previous)
	}
	if !src.memory {
		m.relaunch(ctx, inst)
	}
	return nil
}

// start gives an instance a guest that knows its identity.
func (m *Manager) start(ctx context.Context, inst *instance, row catalog.Sandbox, files driver.Image, src source) (err error) {
	if src.spare != nil {
		return m.startFromSpare(ctx, inst, row, src.spare)
	}
	if err := m.makeRoom(ctx); err != nil {
		return err
	}
	inst.guest, err = m.Driver.Start(ctx, driver.Spec{ID: inst.id, Image: files, Resources: row.Spec.Resources, State: src.dir, Memory: src.memory, Shared: src.shared})
	if err != nil {
		return err
	}
	if err := m.wire(inst, row, src.names); err != nil {
		return err
	}
	if err := inst.link.Init(ctx, m.identity(row)); err != nil {
		return initError{err}
	}
	return nil
}

// initError means that a guest started, and did not take its identity.
type initError struct{ error }

func (e initError) Unwrap() error { return e.error }

// wire connects an instance's guest to the host and to the egress gateway.
func (m *Manager) wire(inst *instance, row catalog.Sandbox, names map[netip.Addr]string) (err error) {
	standing, err := m.standing(row)
	if err != nil {
		return err
	}
	inst.link, inst.published = guestlink.New(inst.guest), make(chan struct{})
	inst.commands = m.newTracker(row, inst.link.Client())
	hide := sync.OnceValue(func() mask.Mask { return m.ownMask(row) })
	inst.egress, err = m.Gateway.Attach(inst.guest.Net(), egress.Sandbox{
		ID: row.ID, Project: row.Project, Settings: row.Private.Egress, Names: maps.Clone(names), Hold: inst.published,
		SaveName: func(addr netip.Addr, name string) error { return m.saveName(inst, addr, name) },
		Mask:     func(text string) string { return hide().Text(text) },
		Ask:      func(host string) (egress.Approval, error) { return m.askForHost(inst.current(), host) },
	})
	if err != nil {
		return err
	}
	for _, s := range standing {
		inst.egress.Learn(forGateway(s.Approval))
	}
	return nil
}

func (m *Manager) identity(row catalog.Sandbox) *guestv1.InitRequest {
	provided, files := m.Gateway.GuestSetup(egress.Sandbox{ID: row.ID, Project: row.Project, Settings: row.Private.Egress})
	envs := row.Spec.Env.Map()
	maps.Copy(envs, provided)
	maps.Copy(envs, row.Private.Envs)
	return &guestv1.InitRequest{SandboxId: row.ID, TemplateId: row.TemplateID, DefaultUser: row.Spec.User, DefaultWorkdir: row.Spec.Workdir, Envs: envs, Files: files}
}

// publish opens an instance to traffic, and ends its sandbox if its guest ends.
func (m *Manager) publish(inst *instance, row catalog.Sandbox) {
	inst.row.Store(&row)
	inst.hold(row.Holds)
	inst.gate.Store(newGate())
	m.mu.Lock()
	m.running[row.ID] = inst
	m.mu.Unlock()
	close(inst.published)
	go m.passOnNotices(inst)
	go func() {
		<-inst.guest.Done()
		inst.link.Close() // a transition that is waiting for the guest would keep the lock
		ctx := context.Background()
		unlock, _ := m.locks.lock(ctx, row.ID) // it fails only if ctx ends
		defer unlock()
		if m.instance(row.ID) == inst {
			m.endWith(ctx, &held{Sandbox: inst.current(), inst: inst}, inst.guest.Exit())
		}
	}()
}

// stop withdraws an instance, however much of it was set up, and frees all that it holds.
func (m *Manager) stop(inst *instance) {
	m.withdraw(inst)
	m.dismantle(inst)
	inst.claim.release()
}

// isolate withdraws an instance and cuts its traffic and its egress, but leaves its guest to be saved.
func (m *Manager) isolate(inst *instance) {
	m.withdraw(inst)
	inst.gate.Swap(nil).cut()
	inst.egress.Close()
}

func (m *Manager) withdraw(inst *instance) {
	if row := inst.row.Load(); row != nil {
		m.mu.Lock()
		if m.running[row.ID] == inst {
			delete(m.running, row.ID)
		}
		m.mu.Unlock()
	}
}

func (m *Manager) dismantle(inst *instance) {
	if inst.link != nil {
		inst.commands.Close()
		inst.link.Close()
	}
	if inst.egress != nil {
		inst.egress.Close()
	}
	if inst.guest != nil {
		m.warn(inst.guest.Stop(), inst.id, "stopping a guest")
	}
}
