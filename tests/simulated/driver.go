// Package simulated runs a host's real parts in a test's own process, on a driver whose guests only pretend.
package simulated

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/paddock-sandbox/paddock/dataplane/driver"
)

// Driver is a driver whose guest is a namespace with a server that agrees to everything. It leaves only the platform's own cost.
type Driver struct {
	mu       sync.Mutex
	guests   map[string]*Guest
	prepared []*Guest
	onStart  func(context.Context, driver.Spec) error
}

// Platform implements driver.Driver.
func (*Driver) Platform() driver.Platform { return driver.Platform{Driver: "simulated"} }

// DiskFiles implements driver.Driver.
func (*Driver) DiskFiles() []string { return []string{driver.DiskFile} }

// Changes implements driver.Driver.
func (*Driver) Changes(context.Context, driver.ChangesSpec) (io.ReadCloser, error) {
	return nil, errors.ErrUnsupported
}

// OnStart has each Start call a function first, and fail if that does.
func (d *Driver) OnStart(f func(context.Context, driver.Spec) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.onStart = f
}

// Prepare makes a guest ahead of a Start, which then costs nothing.
func (d *Driver) Prepare() (*Guest, error) {
	g, err := newGuest(d)
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.prepared = append(d.prepared, g)
	}
	return g, err
}

// Start implements driver.Driver.
func (d *Driver) Start(ctx context.Context, spec driver.Spec) (_ driver.Guest, err error) {
	d.mu.Lock()
	onStart := d.onStart
	d.mu.Unlock()
	if onStart != nil {
		if err := onStart(ctx, spec); err != nil {
			return nil, err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	var g *Guest
	if len(d.prepared) > 0 {
		g, d.prepared = d.prepared[0], d.prepared[1:]
	} else if g, err = newGuest(d); err != nil {
		return nil, err
	}
	if d.guests == nil {
		d.guests = map[string]*Guest{}
	}
	g.Spec, d.guests[spec.ID] = spec, g
	return g, nil
}

// Guests returns those that have been started and not stopped, by ID.
func (d *Driver) Guests() map[string]*Guest {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.guests)
}

// List implements driver.Driver.
func (d *Driver) List() ([]string, error) { return slices.Collect(maps.Keys(d.Guests())), nil }

// Adopt implements driver.Driver. No guest outlives its process.
func (*Driver) Adopt(context.Context, string) (driver.Guest, error) {
	return nil, &driver.Exit{Cause: driver.HostLost}
}

// Remove implements driver.Driver.
func (d *Driver) Remove(id string) error {
	if g := d.Guests()[id]; g != nil {
		return g.Stop()
	}
	return nil
}
