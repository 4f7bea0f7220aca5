package template

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/guestlink"
	"github.com/paddock-sandbox/paddock/dataplane/snapshot"
)

const (
	statePrefix = "template-"
	// warmUp pulls what most first commands need into the page cache. It must leave the disk unchanged.
	warmUp = "ls -l / | cat; python3 -B -c pass; true"
	// settle is enough for an emulated guest to go idle.
	settle = 100 * time.Millisecond
	// warmTimeout allows for a guest that is emulated twice over.
	warmTimeout = 10 * time.Minute
	// maxBoots keeps callers who ask for many sizes from taking a host's CPUs.
	maxBoots = 2
)

// IsWarmState reports whether a stored state belongs to a template. Such a state is a cache that the Set looks after.
func IsWarmState(id string) bool { return strings.HasPrefix(id, statePrefix) }

// stateID changes with all that a built-in template's warm state depends on.
func (s *Set) stateID(spec Spec) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%+v %s %s", spec, s.Variant(spec), s.config.HostID))
	return fmt.Sprintf("%s%x", statePrefix, sum[:16])
}

// Variant changes with what a warm state depends on beside the template's content. Hosts that agree on it can use each other's.
func (s *Set) Variant(spec Spec) string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%+v %+v %s %s", spec.Resources, s.config.Driver.Platform(), s.config.Daemon, warmUp)
	if spec.Start != "" { // it may read them once and for all
		for _, file := range s.files() {
			fmt.Fprintf(sum, " %q %d %s", file.GetPath(), len(file.GetContent()), file.GetContent())
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:16])
}

func (s *Set) files() []*guestv1.File {
	if s.config.Files == nil {
		return nil
	}
	return s.config.Files()
}

// Warm brings a guest that has just booted to the state in which its memory is saved.
func (s Shell) Warm(ctx context.Context, spec Spec, output io.Writer) error {
	if err := s.Launch(ctx, spec, output); err != nil {
		return err
	}
	if err := s.Run(ctx, Command{Script: warmUp}, io.Discard); err != nil {
		return fmt.Errorf("warming the guest: %w", err)
	}
	return nil
}

type warmState struct {
	used time.Time
	done chan struct{}
	err  error
}

func (w *warmState) finished() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// Warm returns the ID of a spec's stored warm state, and boots a guest to make it if there is none.
func (s *Set) Warm(ctx context.Context, spec Spec) (string, error) {
	id := s.stateID(spec)
	s.mu.Lock()
	state := s.states[id]
	if state == nil {
		if err := s.alive.Err(); err != nil {
			s.mu.Unlock()
			return "", err
		}
		state = &warmState{done: make(chan struct{})}
		s.states[id] = state
		s.warming.Go(func() { // others may be waiting for it, so it outlives this caller
			defer close(state.done)
			if err := s.ensure(id, spec); err != nil {
				state.err = fmt.Errorf("preparing template %q: %w", spec.Name, err)
				s.Recheck(id)
			}
		})
	}
	state.used = time.Now()
	s.mu.Unlock()
	select {
	case <-state.done:
		return id, state.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// Recheck has the next Warm check a state again, and rebuild it if it is damaged.
func (s *Set) Recheck(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.states, id)
}

func (s *Set) ensure(id string, spec Spec) error {
	ctx, cancel := context.WithTimeout(s.alive, warmTimeout)
	defer cancel()
	files, err := s.Image(ctx, spec)
	if err != nil {
		return err
	}
	_, release, err := s.config.Store.Checkout(ctx, id)
	switch {
	case err == nil:
		release()
		return nil
	case errors.As(err, new(*snapshot.CorruptError)):
		s.config.Logger.Warn("rebuilding a damaged template", "template", spec.Name, "error", err)
		if err := s.config.Store.Delete(ctx, id); err != nil {
			return err
		}
	case !errors.Is(err, snapshot.ErrNotFound):
		return err
	}

	select {
	case s.booting <- struct{}{}:
		defer func() { <-s.booting }()
	case <-ctx.Done():
		return ctx.Err()
	}
	s.config.Logger.Info("booting a template", "template", spec.Name, "cpus", spec.Resources.CPUs, "memory_mb", spec.Resources.MemoryMB)
	dir, err := s.config.Store.Stage()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	err = s.boot(ctx, spec, files, dir)
	for try := 1; try < driver.BootTries && errors.As(err, new(*driver.Exit)); try++ {
		s.config.Logger.Warn("booting a template", "template", spec.Name, "error", err)
		err = s.boot(ctx, spec, files, dir)
	}
	if err != nil {
		return err
	}
	_, err = s.config.Store.Put(ctx, id, dir, "", spec.Meta(s.config.Driver.Platform(), true))
	return err
}

// boot boots a guest, warms it and saves it into dir.
func (s *Set) boot(ctx context.Context, spec Spec, files driver.Image, dir string) (err error) {
	guest, err := s.config.Driver.Start(ctx, driver.Spec{ID: statePrefix + strings.ToLower(rand.Text()), Image: files, Resources: spec.Resources})
	if err != nil {
		return err
	}
	link := guestlink.New(guest)
	defer func() {
		link.Close()
		err = errors.Join(err, guest.Stop())
	}()
	identity := &guestv1.InitRequest{
		SandboxId: "template", TemplateId: spec.Name, DefaultUser: spec.User, DefaultWorkdir: spec.Workdir, Envs: spec.Env.Map(), Files: s.files(),
	}
	if err := link.Init(ctx, identity); err != nil {
		return err
	}
	if err := (Shell{Daemon: link.Client()}).Warm(ctx, spec, io.Discard); err != nil {
		return err
	}
	if err := link.Sync(ctx); err != nil {
		return err
	}
	// Whatever the guest has left to do when it is saved, such as dropping this connection, every sandbox does again.
	link.Close()
	time.Sleep(settle)
	return guest.Save(ctx, dir, true)
}
