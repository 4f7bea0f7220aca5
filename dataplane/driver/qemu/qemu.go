// Package qemu runs guests on QEMU's microvm machine, fully emulated. It needs
// no KVM, and it is not a security boundary: it is for development and tests.
package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/driver/microvm"
	"github.com/paddock-sandbox/paddock/dataplane/netns"
)

const (
	// Binary is the program that this driver runs.
	Binary = "qemu-system-x86_64"
	// cpuModel runs all of Debian, without the vector instructions that are slow to emulate.
	cpuModel = "Nehalem"
	// steadyTimer tells the guest that its timer runs while it sleeps, or it would tick 250 times a second when idle.
	// Memory that was saved without it restores all the same, so it is no part of the platform.
	steadyTimer = ",+arat"
	// ramBlock is the ID of the guest's memory, in arguments and in migration streams.
	ramBlock = "ram"
)

// VMM implements microvm.VMM.
type VMM struct {
	path    string
	version string
	tscKHz  int
}

// New finds QEMU on PATH.
func New(ctx context.Context) (*VMM, error) {
	path, err := exec.LookPath(Binary)
	if err != nil {
		return nil, fmt.Errorf("%s is not installed: run `make setup`", Binary)
	}
	out, err := exec.CommandContext(ctx, path, "--version").Output()
	version := regexp.MustCompile(`version (\d+\.\d+)`).FindSubmatch(out)
	if version == nil {
		return nil, errors.Join(fmt.Errorf("%s --version printed %q", path, out), err)
	}
	tscKHz, err := hostTSC()
	return &VMM{path: path, version: string(version[1]), tscKHz: tscKHz}, err
}

// hostTSC returns the rate of the time-stamp counter, which an emulated guest shares. On x86 it is half the BogoMIPS.
func hostTSC() (int, error) {
	info, err := os.ReadFile("/proc/cpuinfo")
	match := regexp.MustCompile(`bogomips\s*: ([\d.]+)`).FindSubmatch(info)
	if match == nil {
		return 0, errors.Join(errors.New("/proc/cpuinfo gives no clock rate: the host must be x86-64"), err)
	}
	bogomips, err := strconv.ParseFloat(string(match[1]), 64)
	return int(bogomips * 500), err
}

// Platform implements microvm.VMM.
func (v *VMM) Platform() driver.Platform {
	return driver.Platform{Driver: "qemu", VMM: v.version, CPU: fmt.Sprintf("%s at %.1f GHz", cpuModel, float64(v.tscKHz)/1e6), HostKernel: "any"}
}

// OverheadMB implements microvm.VMM.
func (v *VMM) OverheadMB(memoryMB int) int { return translationCacheMB(memoryMB) + 384 }

// translationCacheMB holds the emulator's translated code. All of that is discarded each time it fills,
// so a guest that is large enough for a browser gets room for one.
func translationCacheMB(memoryMB int) int { return min(max(memoryMB/4, 128), 512) }

// Launch implements microvm.VMM.
func (v *VMM) Launch(ctx context.Context, m *microvm.Machine, boot microvm.Boot) error {
	if err := m.Net().AddTap(0); err != nil {
		return err
	}
	cmd := exec.Command(v.path, v.arguments(boot)...)
	if boot.Memory != "" {
		devices, err := os.Open(boot.Devices)
		if err != nil {
			return err
		}
		defer devices.Close()
		cmd.ExtraFiles = []*os.File{devices}
	}
	if err := m.Exec(cmd, forbidHoles); err != nil {
		return err
	}
	return withMonitor(ctx, m, func(q *monitor) error {
		if err := q.waitWhile("query-status", "inmigrate"); err != nil {
			return err
		}
		return q.run("cont", nil, nil)
	})
}

func (v *VMM) arguments(boot microvm.Boot) []string {
	res := boot.Resources
	args := []string{
		"-M", "microvm,pcie=off,rtc=on,memory-backend=" + ramBlock, "-cpu", cpuModel + steadyTimer,
		"-accel", fmt.Sprintf("tcg,tb-size=%d", translationCacheMB(res.MemoryMB)),
		"-smp", strconv.Itoa(res.CPUs), "-m", strconv.Itoa(res.MemoryMB), "-kernel", boot.Kernel,
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-S",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny",
		"-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console",
		"-qmp", "unix:" + monitorSocket + ",server=on,wait=off",
		"-global", "virtio-mmio.force-legacy=false",
		"-netdev", "tap,id=net,script=no,downscript=no,ifname=" + netns.Device,
		"-device", "virtio-net-device,netdev=net,mac=" + guestv1.GuestMAC,
	}
	for i, path := range append([]string{boot.Root}, boot.Disks...) {
		// A guest's flushes are ignored: its disk does not outlive the host, and a pause makes its own durable copy.
		drive := fmt.Sprintf("id=disk%d,if=none,format=raw,cache=unsafe,file.locking=off,file.filename=%s,throttling.bps-total=%d,throttling.iops-total=%d",
			i, escape(path), int64(res.DiskMBps)<<20, res.DiskIOPS)
		if i == 0 {
			drive += ",read-only=on"
		}
		args = append(args, "-drive", drive, "-device", fmt.Sprintf("virtio-blk-device,drive=disk%d", i))
	}
	// It comes last, so that the other devices have the places that they have in a state saved without it.
	args = append(args, "-device", "virtio-balloon-device,free-page-reporting=on")
	if boot.Memory != "" {
		return append(args, "-incoming", "fd:3",
			"-object", fmt.Sprintf("memory-backend-file,id=%s,size=%dM,share=off,mem-path=%s", ramBlock, res.MemoryMB, escape(boot.Memory)))
	}
	// A guest that has to calibrate its clock under a busy emulator can hang.
	// QEMU 7.2's CMPXCHG16B can leave garbage in the flags, which crashes a kernel that is interrupted just after it.
	kernelArgs := fmt.Sprintf("%s tsc=reliable no_timer_check tsc_early_khz=%d clearcpuid=cx16 reboot=t mitigations=off", boot.KernelArgs, v.tscKHz)
	return append(args, "-initrd", filepath.Base(boot.Initrd), "-append", kernelArgs,
		"-object", fmt.Sprintf("memory-backend-ram,id=%s,size=%dM", ramBlock, res.MemoryMB))
}

// escape makes a path safe inside one of QEMU's comma-separated options.
func escape(path string) string { return strings.ReplaceAll(path, ",", ",,") }

// Suspend implements microvm.VMM.
func (v *VMM) Suspend(ctx context.Context, m *microvm.Machine) error {
	return withMonitor(ctx, m, func(q *monitor) error { return q.run("stop", nil, nil) })
}

// SaveMemory implements microvm.VMM.
func (v *VMM) SaveMemory(ctx context.Context, m *microvm.Machine, dir string) error {
	return withMonitor(ctx, m, func(q *monitor) error {
		stream, err := q.migrate()
		if err != nil {
			return err
		}
		var both errgroup.Group
		both.Go(func() error {
			defer stream.Close() // which fails the migration, if the stream could not be stored
			return splitStream(stream, filepath.Join(dir, microvm.MemoryFile), filepath.Join(dir, microvm.DevicesFile))
		})
		migrateErr := q.waitWhile("query-migrate", migrating...)
		if migrateErr != nil {
			stream.Close()
		}
		if err := errors.Join(both.Wait(), migrateErr); err != nil {
			return err
		}
		if status, err := q.status("query-migrate"); err != nil || status != "completed" {
			return errors.Join(fmt.Errorf("the migration ended as %q", status), err)
		}
		return nil
	})
}

// migrating lists the states of a migration that has not ended.
var migrating = []string{"setup", "active", "device", "cancelling"}

// Continue implements microvm.VMM.
func (v *VMM) Continue(ctx context.Context, m *microvm.Machine) error {
	return withMonitor(ctx, m, func(q *monitor) error {
		// A migration whose reader has gone ends by itself, and could stop the guest again on its way.
		if err := errors.Join(q.waitWhile("query-migrate", migrating...), q.waitWhile("query-status", "finish-migrate")); err != nil {
			return err
		}
		return q.run("cont", nil, nil)
	})
}
