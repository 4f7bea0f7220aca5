package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// flushPatience is how long a save with memory waits for the guest to flush its
// disk. Such a save loses nothing without it, but its disk is then of less use alone.
const flushPatience = 10 * time.Second

// leastFreeMB is the free disk below which no save is tried, since its flush could fail the guest's own writes.
const leastFreeMB = 32

func (m *Manager) checkRoom() error {
	if freeMB, err := m.Limits.FreeMB(); err == nil && freeMB < leastFreeMB {
		return syscall.ENOSPC
	}
	return nil
}

// A saver writes a guest's state into a directory: suspend, or driver.Copy for a guest that will continue.
type saver func(ctx context.Context, guest driver.Guest, dir string, memory bool) error

func suspend(ctx context.Context, guest driver.Guest, dir string, memory bool) error {
	return guest.Save(ctx, dir, memory)
}

// capture suspends a guest and saves it into a staged directory, which the
// caller removes. The guest stays suspended, unless there is an error.
func (m *Manager) capture(ctx context.Context, inst *instance, memory bool, save saver) (string, error) {
	if err := m.checkRoom(); err != nil {
		return "", err
	}
	if memory {
		brief, cancel := context.WithTimeout(ctx, flushPatience)
		m.warn(inst.link.Sync(brief), inst.id, "flushing before a save")
		cancel()
	} else if err := inst.link.Sync(ctx); err != nil {
		return "", refusal.Unavailable.Errorf("the sandbox did not flush its disk, so its files may be incomplete: %v", err)
	}
	dir, err := m.Store.Stage()
	if err != nil {
		return "", err
	}
	if err = save(ctx, inst.guest, dir, memory); err == nil {
		inst.failedSaves.Store(0)
		err = m.flushNames(ctx, inst)
	} else if freeMB, _ := m.Limits.FreeMB(); memory && freeMB >= leastFreeMB && !errors.Is(ctx.Err(), context.Canceled) && !errors.As(err, new(*fs.PathError)) {
		inst.failedSaves.Add(1)
	}
	if err != nil {
		os.RemoveAll(dir)
		return "", errors.Join(err, m.carryOn(ctx, inst))
	}
	return dir, nil
}

// captureRunning is capture for a guest that goes on running.
func (m *Manager) captureRunning(ctx context.Context, inst *instance, memory bool) (string, error) {
	dir, err := m.capture(ctx, inst, memory, driver.Copy)
	if err != nil {
		return "", m.notSaved(err)
	}
	if err := m.carryOn(ctx, inst); err != nil {
		os.RemoveAll(dir)
		return "", err
	}
	return dir, nil
}

// carryOn lets a suspended guest run again, at the right time.
func (m *Manager) carryOn(ctx context.Context, inst *instance) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if err := inst.guest.Continue(ctx); err != nil {
		return fmt.Errorf("letting the guest continue: %w", err)
	}
	brief, cancel := context.WithTimeout(ctx, flushPatience)
	defer cancel()
	m.warn(inst.link.SetClock(brief), inst.id, "setting the clock")
	return nil
}

// Pause stores a running sandbox, with its memory or without, and stops its guest. After an error it is still running.
func (m *Manager) Pause(ctx context.Context, project, id string, memory bool) error {
	return m.transition(ctx, project, id, func(ctx context.Context, s *held) error {
		if s.inst == nil {
			return refusal.Conflict.Errorf("sandbox %q is already paused", id)
		}
		quota, err := m.Project(project)
		if err != nil {
			return err
		}
		return m.pause(ctx, s, pausing{why: "paused", diskOnly: !memory, quota: quota})
	})
}

// pausing describes a pause.
type pausing struct {
	why      string
	diskOnly bool
	// quota is nil for a pause that the host makes by itself, since the alternative would lose the sandbox.
	quota *policy.Project
	// boundFor, if set, leaves the sandbox running in name, on its way to that host.
	boundFor string
	// review, if set, is the request that it then waits for.
	review *catalog.Approval
}

func (m *Manager) pause(ctx context.Context, s *held, how pausing) (err error) {
	inst, memory, message := s.inst, !how.diskOnly, how.why
	ctx, stopWatching, err := m.watchStore(ctx)
	if err != nil {
		return m.notSaved(err)
	}
	defer stopWatching()
	gate := inst.gate.Swap(nil)
	if how.boundFor != "" {
		gate.quieten()
	} else {
		gate.settle()
	}
	if !memory { // a write that was acknowledged after the flush would be lost
		gate.cut()
		gate = newGate()
		message += ", with its disk only"
	}
	defer func() {
		if err != nil {
			inst.gate.Store(gate)
			err = m.notSaved(err)
			m.Note(ctx, s.Sandbox, audit.Event{Type: "sandbox.pause_failed", Message: err.Error(), Warning: true})
		}
	}()
	dir, err := m.capture(ctx, inst, memory, suspend)
	if err != nil {
		return err
	}
	stored, unpin, err := m.store(ctx, s.Sandbox, dir, memory)
	if err == nil {
		defer unpin()
		next := s.Sandbox
		next.Base, next.StoredBytes, next.Checkpoint, next.CheckpointAt = stored.ID, stored.Bytes, "", time.Time{}
		if m.checkpointEvery(next.Project) > 0 {
			next.Checkpoint, next.CheckpointAt = stored.ID, catalog.Now()
		}
		if next.Moving, next.Owner = how.boundFor != "", how.boundFor; !next.Moving {
			next.State, next.EndAt = catalog.Paused, catalog.Now()
		}
		if how.review != nil {
			next = next.Asks(*how.review)
		}
		event, need := audit.Event{Type: "sandbox.paused", Message: message}, Refusable
		if next.Moving {
			event.Type = "sandbox.departed"
		}
		if how.quota == nil {
			need = Protective
		}
		m.warn(inst.commands.HandOver(), s.ID, "saving its open commands")
		err = m.commitAs(ctx, s, next, how.quota, need, event)
	}
	if err != nil {
		return errors.Join(err, m.carryOn(ctx, inst))
	}
	m.stop(inst)
	s.inst = nil
	return nil
}

// Connect resumes a paused sandbox, or gives a running one at least that much
// time; zero is the default. Without memory, a paused sandbox boots from its disk.
func (m *Manager) Connect(ctx context.Context, project, id string, timeout time.Duration, memory bool) (row catalog.Sandbox, resumed bool, err error) {
	err = m.transition(ctx, project, id, func(ctx context.Context, s *held) error {
		ceiling, err := m.Project(project)
		if err != nil {
			return err
		}
		if timeout, err = startingTimeout(ceiling, min(timeout, ceiling.MaxLifetime)); err != nil {
			return err
		}
		if resumed = s.inst == nil; resumed {
			err = m.resume(ctx, s, timeout, memory)
		} else {
			err = m.setTimeout(ctx, s, timeout, false)
		}
		row = s.Sandbox
		return err
	})
	return row, resumed, err
}

func (m *Manager) resume(ctx context.Context, s *held, timeout time.Duration, memory bool) error {
	project, err := m.Project(s.Project)
	if err != nil {
		return err
	}
	claim, err := m.admit(ctx, project, s.Spec.Resources)
	if err != nil {
		return err
	}
	src, err := m.checkoutPaused(ctx, s, memory)
	if err != nil {
		claim.release()
		return err
	}
	defer src.release()
	next := s.Sandbox
	next.EndAt = next.RunningSince.Add(min(timeout, project.MaxLifetime))
	event := audit.Event{Type: "sandbox.resumed", Message: "resumed"}
	if !src.memory {
		event.Message = "booted from its disk"
	}
	if err := m.run(ctx, s, next, src, claim, event); errors.As(err, new(initError)) && src.memory && ctx.Err() == nil {
		m.warn(err, s.ID, "resuming a guest") // root in the guest can replace its daemon, or stop it
		return refusal.Unrestorable.Coded("guest_unresponsive",
			"the sandbox's memory was restored, but its daemon did not answer as it should: try again, or connect with memory=false to boot from its disk")
	} else if err != nil {
		return err
	}
	if src.memory {
		m.resumeCommands(ctx, s.ID, s.inst.commands)
	} else {
		m.cutCommands(ctx, s.Sandbox, nil)
	}
	return nil
}

func (m *Manager) checkoutPaused(ctx context.Context, s *held, memory bool) (source, error) {
	return m.checkout(ctx, s.Base, s.Guest, memory, "connect with memory=false")
}
