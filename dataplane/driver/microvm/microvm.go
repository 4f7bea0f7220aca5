// Package microvm is the part of a driver that all VMMs share: a directory,
// disks, a namespace, a cgroup and a console for each guest.
package microvm

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/driver/cgroup"
	"github.com/paddock-sandbox/paddock/dataplane/driver/console"
	"github.com/paddock-sandbox/paddock/dataplane/driver/guestdir"
	"github.com/paddock-sandbox/paddock/dataplane/netns"
)

// The files of a saved state. Memory is a flat, sparse image of the guest's
// RAM, so that two states of one guest have most of their blocks in common.
const (
	DiskFile    = driver.DiskFile
	MemoryFile  = "memory"
	DevicesFile = "vmstate"
)

// pageTableShare is the part of a guest's memory that the host may need again to map and track it: 64 bytes a page.
const pageTableShare = 64

// VMM is what differs between virtual machine monitors. It keeps what it must
// remember of a guest in Machine.Dir, since another process may make the next call.
type VMM interface {
	Platform() driver.Platform

	// OverheadMB is the host memory that a guest may use beyond its own.
	OverheadMB(memoryMB int) int

	// Launch adds the tap device, starts the VMM with Machine.Exec, and returns once the guest is running.
	Launch(ctx context.Context, m *Machine, boot Boot) error

	// Suspend stops the guest's CPUs and returns once its disk writes have reached the disk's file.
	Suspend(ctx context.Context, m *Machine) error

	// SaveMemory writes a suspended guest's MemoryFile and DevicesFile into dir.
	SaveMemory(ctx context.Context, m *Machine, dir string) error

	// Continue undoes Suspend. It must cope with a running guest, and with a SaveMemory that was cut short.
	Continue(ctx context.Context, m *Machine) error
}

// Boot is what a VMM launches. All paths are absolute.
type Boot struct {
	Resources driver.Resources
	Kernel    string
	// Root is the guest's first disk. It is shared and read-only.
	Root string
	// Disks follow it in order. They are the guest's own, in Machine.Dir; the first is DiskFile.
	Disks []string

	// To boot: the initramfs, in Machine.Dir, and the kernel arguments that every VMM needs.
	Initrd, KernelArgs string
	// To restore: a saved state's MemoryFile and DevicesFile. They are shared,
	// must not change, and may be deleted once Launch has returned.
	Memory, Devices string
}

// kernelArgs keeps the console quiet, and makes a panic end the VMM.
const kernelArgs = "console=ttyS0 loglevel=2 panic=-1 rdinit=/init net.ifnames=0 ipv6.autoconf=0 audit=0 cryptomgr.notests"

// Driver implements driver.Driver on a VMM.
type Driver struct {
	*guestdir.Home
	vmm    VMM
	daemon string
	hot    hotPages
}

// New returns a driver that keeps its guests in dir and boots them into the paddock-guest binary at daemon.
func New(vmm VMM, dir, daemon string) (*Driver, error) {
	home, err := guestdir.Open(dir)
	if err != nil {
		return nil, err
	}
	return &Driver{Home: home, vmm: vmm, daemon: daemon}, nil
}

// Platform implements driver.Driver.
func (d *Driver) Platform() driver.Platform { return d.vmm.Platform() }

// DiskFiles implements driver.Driver.
func (d *Driver) DiskFiles() []string { return []string{DiskFile} }

func (d *Driver) machine(id string) (*Machine, error) {
	place, err := d.Place(id)
	return &Machine{Place: place, vmm: d.vmm, done: make(chan struct{})}, err
}

// Start implements driver.Driver.
func (d *Driver) Start(ctx context.Context, spec driver.Spec) (driver.Guest, error) {
	m, err := d.start(ctx, spec, nil)
	if err != nil {
		return nil, err
	}
	return m, nil
}

// start starts a guest that also has copies of the given disks.
func (d *Driver) start(ctx context.Context, spec driver.Spec, moreDisks []string) (*Machine, error) {
	m, err := d.machine(spec.ID)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := m.Make(); err != nil {
		return nil, err
	}
	learn := func(*Machine) {}
	if spec.Memory && spec.Shared {
		learn = d.hot.prefetch(filepath.Join(spec.State, MemoryFile))
	}
	if err := d.launch(ctx, m, spec, moreDisks); err != nil {
		if m.endedSoon() {
			err = fmt.Errorf("%w: %w", err, m.Exit())
		}
		return nil, errors.Join(fmt.Errorf("starting a guest: %w", err), m.Stop())
	}
	learn(m)
	return m, nil
}

func (d *Driver) launch(ctx context.Context, m *Machine, spec driver.Spec, moreDisks []string) error {
	boot, err := d.prepare(ctx, m.Dir, spec, moreDisks)
	if err != nil {
		return err
	}
	err = m.Group.Create(cgroup.Limits{
		CPUs:        float64(spec.Resources.CPUs) + 0.25, // the VMM's own threads serve its devices
		MemoryBytes: int64(spec.Resources.MemoryMB+spec.Resources.MemoryMB/pageTableShare+d.vmm.OverheadMB(spec.Resources.MemoryMB)) << 20,
		Tasks:       256 + spec.Resources.CPUs,
	})
	if err != nil {
		return err
	}
	if m.net, err = netns.New(); err != nil {
		return err
	}
	if m.console, err = console.Open(m.Dir); err != nil {
		return err
	}
	return d.vmm.Launch(ctx, m, boot)
}

// Adopt implements driver.Driver.
func (d *Driver) Adopt(ctx context.Context, id string) (driver.Guest, error) {
	m, err := d.machine(id)
	if err != nil {
		return nil, err
	}
	if m.HostLost() {
		return nil, &driver.Exit{Cause: driver.HostLost}
	}
	processes, err := m.Group.Processes()
	if err != nil {
		return nil, err
	}
	if len(processes) == 0 {
		return nil, m.Exit()
	}
	for _, other := range processes[1:] {
		other.Close()
	}
	m.watch(processes[0])
	if m.net, err = netns.OfProcess(m.process.PID); err == nil {
		if m.console, err = console.Open(m.Dir); err == nil {
			err = m.Continue(ctx)
		}
	}
	if err != nil {
		defer m.release()
		if m.endedSoon() {
			return nil, m.Exit()
		}
		return nil, fmt.Errorf("adopting guest %s: %w", id, err)
	}
	return m, nil
}

// Remove implements driver.Driver.
func (d *Driver) Remove(id string) error {
	m, err := d.machine(id)
	if err != nil {
		return err
	}
	return m.Stop()
}
