package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
	"github.com/paddock-sandbox/paddock/dataplane/snapshot"
	"github.com/paddock-sandbox/paddock/dataplane/template"
)

// pingEvery is how often a bucket is checked while a transition depends on it.
const pingEvery = 2 * time.Second

// storage tracks the stored states that are in use but may have no row yet, or none any more.
type storage struct {
	freed chan struct{}

	mu   sync.Mutex
	pins map[string]int
}

// pin keeps a stored state until the returned function is called, which frees it if no row needs it.
func (m *Manager) pin(stored string) (unpin func()) {
	if stored == "" || template.IsWarmState(stored) {
		return func() {}
	}
	st := &m.storage
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.pins == nil {
		st.pins = map[string]int{}
	}
	st.pins[stored]++
	return func() {
		st.mu.Lock()
		if st.pins[stored]--; st.pins[stored] == 0 {
			delete(st.pins, stored)
		}
		st.mu.Unlock()
		m.free(context.Background(), stored)
	}
}

// free deletes a stored state if nothing needs it. What it misses is collected later, as is all
// in a bucket, where other hosts may have pinned it and a call may hang.
func (m *Manager) free(ctx context.Context, stored string) {
	if stored == "" || template.IsWarmState(stored) || m.Store.Remote() || m.Catalog.Shared() {
		return
	}
	st := &m.storage
	st.mu.Lock()
	defer st.mu.Unlock() // a pin comes either in time to keep it, or after it is gone
	needed, err := m.Catalog.RefersTo(ctx, stored)
	if err == nil && !needed && st.pins[stored] == 0 {
		err = m.Store.Delete(ctx, stored)
		select {
		case st.freed <- struct{}{}:
		default:
		}
	}
	if err != nil {
		m.Logger.Warn("freeing a stored state", "state", stored, "error", err)
	}
}

// store puts a captured directory into the store, as the child of the sandbox's base. It is pinned until unpin.
func (m *Manager) store(ctx context.Context, row catalog.Sandbox, dir string, memory bool) (stored *snapshot.Manifest, unpin func(), err error) {
	defer os.RemoveAll(dir)
	var files []string
	if !memory {
		files = m.Driver.DiskFiles()
	}
	// With the parent at hand the store keeps changed pages, not whole chunks. Without, it still keeps everything.
	if _, release, err := m.Store.Checkout(ctx, row.Base, files...); err == nil {
		defer release()
	}
	id := catalog.NewID("state-")
	unpin = m.pin(id)
	if stored, err = m.Store.Put(ctx, id, dir, row.Base, row.Spec.Meta(m.Driver.Platform(), memory)); err != nil {
		unpin()
	}
	return stored, unpin, err
}

const saveFailed = "save_failed"

// notSaved tells the caller why a sandbox's state could not be saved.
func (m *Manager) notSaved(err error) error {
	if refusal.KindOf(err) != 0 || errors.Is(err, catalog.ErrFenced) {
		return err
	}
	m.Logger.Error("saving a sandbox", "error", err)
	return refusal.Unavailable.Coded(saveFailed, "the sandbox's state could not be saved (%s): it was left as it was", causeOf(err))
}

// causeOf says why a save failed, without naming the host's files.
func causeOf(err error) string {
	cause := "the host or its store failed"
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		cause = errno.Error()
	}
	if errors.Is(err, snapshot.ErrUnreachable) || errors.Is(err, context.Canceled) {
		cause = snapshot.ErrUnreachable.Error()
	}
	return cause
}

// checkout fetches a stored state, with its memory if that is wanted and it has
// any, and the names of their holder. useDisk tells the caller how to ask for the disk alone.
func (m *Manager) checkout(ctx context.Context, stored, holder string, memory bool, useDisk string) (src source, err error) {
	ctx, stopWatching, err := m.watchStore(ctx)
	if err != nil {
		return src, m.unrestorable(err, useDisk)
	}
	defer stopWatching()
	manifest, err := m.Store.Manifest(ctx, stored)
	if err != nil {
		return src, m.unrestorable(err, useDisk)
	}
	src.stored = stored
	var files []string
	if src.memory = memory && manifest.Meta.Memory; src.memory {
		meta := manifest.Meta
		saved := driver.Platform{Driver: meta.Driver, VMM: meta.VMM, CPU: meta.CPU, HostKernel: meta.HostKernel}
		if here := m.Driver.Platform(); saved != here {
			return src, refusal.Unrestorable.Coded(refusal.MemoryIncompatible,
				"the memory was saved by %s and cannot be restored by this host's %s: %s to boot from its disk", saved, here, useDisk)
		}
		if src.names, err = m.Catalog.Names(ctx, holder); err != nil {
			return src, err
		}
	} else {
		files = m.Driver.DiskFiles()
	}
	if src.dir, src.release, err = m.Store.Checkout(ctx, stored, files...); err != nil {
		return src, m.unrestorable(err, useDisk)
	}
	return src, nil
}

func (m *Manager) unrestorable(err error, useDisk string) error {
	corrupt, ok := errors.AsType[*snapshot.CorruptError](err)
	switch {
	case ok && corrupt.File != "" && !slices.Contains(m.Driver.DiskFiles(), corrupt.File):
		return refusal.Unrestorable.Coded("state_corrupt", "%v: %s to boot from its disk", corrupt, useDisk)
	case ok:
		return refusal.Unrestorable.Coded("state_corrupt", "%v", corrupt)
	case errors.Is(err, snapshot.ErrNotFound), errors.Is(err, snapshot.ErrNewerFormat):
		return refusal.Unrestorable.Coded("state_missing", "%v", err)
	case m.Store.Remote():
		m.Logger.Warn("fetching a stored state", "error", err)
		return refusal.Unavailable.Coded("store_unavailable", "a stored state could not be fetched from the plane's bucket")
	}
	return fmt.Errorf("fetching a stored state: %w", err)
}

// watchStore returns a context that ends if the bucket stops answering, so that no guest stays suspended for it.
func (m *Manager) watchStore(ctx context.Context) (_ context.Context, stop func(), err error) {
	if !m.Store.Remote() {
		return ctx, func() {}, nil
	}
	if err := m.Store.Ping(ctx); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	go every(ctx, pingEvery, func() {
		if m.Store.Ping(ctx) != nil {
			cancel()
		}
	})
	return ctx, cancel, nil
}
