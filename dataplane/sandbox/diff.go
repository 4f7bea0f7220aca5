package sandbox

import (
	"context"
	"io"
	"slices"

	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
)

// maxReaders bounds the guests that are reading disks for diffs. More calls wait their turn.
const maxReaders = 4

// Changes calls read with the changes on a running, paused or retained sandbox's disk, as package
// changes reads them: since a snapshot, or if against is empty, since its template.
func (m *Manager) Changes(ctx context.Context, project, id, against string, content driver.Content, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, m.TransitionTimeout, errOverdue) // a hostile disk may keep its reader busy for ever
	defer cancel()
	if _, err := m.Reviewable(ctx, project, id); err != nil { // it may wait, which must not hold a reader's turn
		return err
	}
	err := m.withReader(ctx, project, func() error {
		var c comparison
		defer c.release()
		err := m.reachDisk(ctx, project, id, func(ctx context.Context, s *held) error {
			event := audit.Event{Type: "changes.read", Message: "its changes were read", Detail: map[string]string{"content": contentNames[content]}}
			if err := m.Record(ctx, s.Sandbox, event); err != nil {
				return err
			}
			return m.compare(ctx, s, against, &c, func() (source, error) { return m.present(ctx, s, false) })
		})
		if err != nil {
			return err
		}
		return m.read(ctx, id, c.spec, content, read)
	})
	return m.overdue(ctx, id, err)
}

// reachDisk is reach, also for a retained sandbox. That never changes, so it takes no lock.
func (m *Manager) reachDisk(ctx context.Context, project, id string, look change) error {
	row, err := m.Reviewable(ctx, project, id)
	if err != nil {
		return err
	} else if row.State == catalog.Ended {
		return look(ctx, &held{Sandbox: row})
	}
	return m.reach(ctx, project, id, look)
}

var contentNames = map[driver.Content]string{driver.ContentNone: "paths", driver.ContentSmall: "text", driver.ContentAll: "all"}

// withReader calls use once there is room for another guest that reads a disk.
func (m *Manager) withReader(ctx context.Context, project string, use func() error) error {
	// A project takes one of its own two turns first, so it cannot hold every slot.
	unlock, err := m.locks.share(ctx, "diff "+project, maxReaders/2)
	if err != nil {
		return err
	}
	defer unlock()
	select {
	case m.readers <- struct{}{}:
		defer func() { <-m.readers }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return use()
}

// comparison holds two states of a disk on this host.
type comparison struct {
	spec     driver.ChangesSpec
	releases []func()
}

func (c *comparison) release() {
	for _, release := range slices.Backward(c.releases) {
		release()
	}
}

// compare fills in c, which must be released even after an error.
func (m *Manager) compare(ctx context.Context, s *held, against string, c *comparison, newer func() (source, error)) error {
	if err := m.checkDriver(s.Project); err != nil { // a guest reads the disk
		return err
	}
	older, err := m.baseline(ctx, s, against)
	if err != nil {
		return err
	}
	if c.spec.Image, err = m.Templates.Image(ctx, s.Spec); err != nil {
		return err
	}
	if older != "" {
		src, err := m.checkout(ctx, older, "", false, "")
		if err != nil {
			return err
		}
		c.spec.Against, c.releases = src.dir, append(c.releases, src.release)
	}
	src, err := newer()
	if err == nil {
		c.spec.State, c.releases = src.dir, append(c.releases, src.release)
	}
	return err
}

func (m *Manager) read(ctx context.Context, id string, spec driver.ChangesSpec, content driver.Content, read func(io.Reader) error) error {
	spec.ID, spec.Content = catalog.NewID("diff-"), content
	stream, err := m.Driver.Changes(ctx, spec)
	if err != nil {
		return err
	}
	defer func() { m.warn(stream.Close(), id, "stopping a disk's reader") }()
	return read(stream)
}

// baseline returns the stored state to compare with, which is empty for a built-in template's own image.
func (m *Manager) baseline(ctx context.Context, s *held, against string) (string, error) {
	switch against {
	case "":
		return s.Origin, nil
	case s.Spec.Name:
		return "", nil
	}
	snap, err := m.findSnapshot(ctx, s.Project, against)
	if err == nil && snap.Spec.Root != s.Spec.Root {
		return "", refusal.Conflict.Errorf("snapshot %q is on another image than sandbox %q, so their disks cannot be compared", against, s.ID)
	}
	return snap.Stored, err
}
