package drivertest

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
)

// Suite tests a driver against the contract in package driver.
func Suite(t *testing.T, open Opener) {
	s := &suite{Rig: NewRig(t, open)}
	booted := t.Run("Boot", func(t *testing.T) {
		g := s.Start(t, driver.Spec{})
		g.Want(t, "nproc", strconv.Itoa(Resources.CPUs))
		s.virtual = g.Run(t, "ls /sys/block") != ""
		if mb, err := strconv.Atoi(g.Run(t, "df -m --output=size / | tail -1")); err != nil || mb > Resources.DiskMB || mb < Resources.DiskMB*9/10 {
			t.Errorf("the guest has %d MiB of disk (%v), want nearly %d", mb, err, Resources.DiskMB)
		}
		if kB, err := strconv.Atoi(g.Run(t, `awk '/MemTotal/ {print $2}' /proc/meminfo`)); err != nil || kB > Resources.MemoryMB<<10 {
			t.Errorf("the guest has %d KiB of memory (%v), want at most %d MiB", kB, err, Resources.MemoryMB)
		}
		g.Run(t, "echo template >/root/file; echo template >/dev/shm/memory; setsid sleep 1d >/dev/null 2>&1 & echo $! >/dev/shm/pid; sync")
		s.template = s.Save(t, g, true)
	})
	if !booted {
		return
	}
	t.Run("ClonesAreSeparate", s.clonesAreSeparate)
	t.Run("SavedAgainAndAgain", s.savedAgainAndAgain)
	t.Run("CopiedWhileBusy", s.copiedWhileBusy)
	t.Run("FreedMemoryReturns", s.freedMemoryReturns)
	t.Run("DiskOnly", s.diskOnly)
	t.Run("Adopt", s.adopt)
	t.Run("Crash", s.crash)
	t.Run("NoRoute", s.noRoute)
	t.Run("DiskRate", s.diskRate)
	t.Run("Changes", s.changes)
	t.Run("BadState", s.badState)
	if left, err := s.Driver.List(); err != nil || len(left) > 0 {
		t.Errorf("guests left at the end: got %v (%v), want none", left, err)
	}
}

type suite struct {
	*Rig
	template string
	// virtual is true of a guest that is a virtual machine, with Linux and block devices.
	virtual bool
}

func (s *suite) restore(t *testing.T, state string) *Guest {
	t.Helper()
	return s.Start(t, driver.Spec{State: state, Memory: true})
}

func (s *suite) clonesAreSeparate(t *testing.T) {
	before := checksums(t, s.template)
	a, b := s.restore(t, s.template), s.restore(t, s.template)
	const random = "head -c 16 /dev/urandom | od -An -tx1"
	if got := a.Run(t, random); got == b.Run(t, random) {
		t.Errorf("both clones drew the random bytes %s", got)
	}
	a.Run(t, "echo a | tee /root/file >/dev/shm/memory; sync")
	s.Save(t, a, true)
	b.Want(t, "kill -0 $(</dev/shm/pid) && cat /root/file /dev/shm/memory", "template\ntemplate")
	if after := checksums(t, s.template); !maps.Equal(before, after) {
		t.Errorf("the saved state changed: got %v, want %v", after, before)
	}
}

// savedAgainAndAgain catches a driver whose later saves lose what earlier ones had.
func (s *suite) savedAgainAndAgain(t *testing.T) {
	g, want := s.restore(t, s.template), "template"
	for i := range 4 {
		g.Run(t, fmt.Sprintf("echo %d | tee -a /root/file >>/dev/shm/memory; head -c 1M /dev/urandom >/dev/shm/%[1]d; md5sum /dev/shm/%[1]d >>/root/sums", i))
		want += "\n" + strconv.Itoa(i)
		state := s.Save(t, g, true)
		if i%2 == 0 {
			continue // the same guest is saved twice
		}
		if err := g.Stop(); err != nil {
			t.Fatal(err)
		}
		g = s.restore(t, state)
		if err := os.RemoveAll(state); err != nil {
			t.Fatal(err)
		}
		g.Want(t, "kill -0 $(</dev/shm/pid) && md5sum --quiet -c /root/sums && cat /root/file /dev/shm/memory", want+"\n"+want)
	}
}

// copiedWhileBusy catches a copy whose disk and memory are of different moments.
func (s *suite) copiedWhileBusy(t *testing.T) {
	g := s.restore(t, s.template)
	g.Run(t, `(for ((i = 1; ; i++)); do echo $i >>/root/count; [ -e /dev/shm/stop ] && echo $i >/dev/shm/count && break; sleep 0.01; done) >/dev/null 2>&1 &`)
	state := t.TempDir()
	if err := errors.Join(driver.Copy(t.Context(), g.Guest, state, true), g.Continue(t.Context())); err != nil {
		t.Fatal(err)
	}
	for _, guest := range []*Guest{g, s.restore(t, state)} {
		guest.Want(t, `touch /dev/shm/stop; until [ -s /dev/shm/count ]; do sleep 0.05; done; seq $(</dev/shm/count) | cmp - /root/count && echo whole`, "whole")
	}
}

func (s *suite) diskOnly(t *testing.T) {
	g := s.restore(t, s.template)
	g.Run(t, "echo kept >/root/file")
	state := s.Save(t, g, false)
	if got, want := fileNames(t, state), s.Driver.DiskFiles(); !slices.Equal(got, want) {
		t.Errorf("saved files: got %v, want %v", got, want)
	}
	s.Start(t, driver.Spec{State: state}).Want(t, "cat /root/file; ls /dev/shm", "kept")
}

func (s *suite) adopt(t *testing.T) {
	g := s.restore(t, s.template)
	g.Run(t, "echo adopted >/dev/shm/memory")
	// As if the daemon had died in the middle of a pause.
	if err := g.Save(t.Context(), t.TempDir(), true); err != nil {
		t.Fatal(err)
	}
	next := s.Reopen()
	if got, err := next.List(); err != nil || !slices.Equal(got, []string{g.ID}) {
		t.Fatalf("List: got %v (%v), want %s", got, err, g.ID)
	}
	guest, err := next.Adopt(t.Context(), g.ID)
	if err != nil {
		t.Fatal(err)
	}
	adopted := Attach(t, g.ID, guest)
	adopted.Run(t, "echo again >>/dev/shm/memory")
	s.restore(t, s.Save(t, adopted, true)).Want(t, "cat /dev/shm/memory", "adopted\nagain")

	for range 2 {
		if err := next.Remove(g.ID); err != nil {
			t.Fatal(err)
		}
	}
	awaitEnd(t, g)
	if _, err := next.Adopt(t.Context(), g.ID); !errors.As(err, new(*driver.Exit)) {
		t.Errorf("adopting a removed guest: got %v, want an Exit", err)
	}
}

func awaitEnd(t *testing.T, g *Guest) {
	t.Helper()
	select {
	case <-g.Done():
	case <-time.After(2 * time.Minute):
		t.Fatal("the guest has not ended")
	}
}

func (s *suite) crash(t *testing.T) {
	ends := map[string]driver.Cause{
		"echo c >/proc/sysrq-trigger": driver.Crashed,
		"echo 2 >/proc/sys/vm/panic_on_oom; dd if=/dev/zero of=/dev/null bs=200M": driver.OutOfMemory,
	}
	if !s.virtual { // its init can be killed, and the files of a tmpfs are memory that no kill frees
		ends = map[string]driver.Cause{
			"kill -KILL 1": driver.Crashed,
			"mount -t tmpfs -o size=4g none /mnt; fallocate -l 2G /mnt/big; dd if=/dev/zero of=/mnt/big bs=1M conv=notrunc": driver.OutOfMemory,
		}
	}
	for command, want := range ends {
		g := s.restore(t, s.template)
		g.Run(t, "(sleep 1; "+command+") >/dev/null 2>&1 &")
		awaitEnd(t, g)
		if got := g.Exit(); got.Cause != want {
			t.Errorf("after %s: got %v, want %q", command, got, want)
		}
		if _, err := s.Reopen().Adopt(t.Context(), g.ID); !errors.As(err, new(*driver.Exit)) {
			t.Errorf("adopting a dead guest: got %v, want an Exit", err)
		}
	}
}

// noRoute sends only into the guest's own namespace, which has no uplink.
func (s *suite) noRoute(t *testing.T) {
	g := s.restore(t, s.template)
	prohibited := "No route to host"
	if !s.virtual {
		prohibited = "Connection refused"
	}
	for command, want := range map[string]string{
		"exec 3<>/dev/tcp/192.0.2.1/80":                             "Connection refused",
		"exec 3<>/dev/tcp/" + guestv1.HostAddr + "/22":              "Connection refused",
		"exec 3<>/dev/udp/192.0.2.1/53; echo >&3; read -t 60 -u 3":  "Connection refused",
		"exec 3<>/dev/udp/192.0.2.1/123; echo >&3; read -t 60 -u 3": prohibited,
		"exec 3<>/dev/tcp/2001:db8::1/80":                           "Network is unreachable",
	} {
		if got, err := g.Try(t, command); err == nil || !strings.Contains(got, want) {
			t.Errorf("%s: got %q (%v), want %q", command, got, err, want)
		}
	}
}

// diskRate asserts only a lower bound on time, which a slow machine cannot break.
func (s *suite) diskRate(t *testing.T) {
	if !s.virtual {
		t.Skip("skipped: the guest has no block device whose rate could be limited")
	}
	resources := Resources
	resources.DiskMBps = 2
	g := s.Start(t, driver.Spec{State: s.template, Memory: true, Resources: resources})
	start := time.Now()
	g.Run(t, "dd if=/dev/zero of=/root/big bs=512K count=20 oflag=direct conv=fsync")
	if got := time.Since(start); got < 3*time.Second {
		t.Errorf("writing 10 MiB at 2 MiB/s took only %s", got)
	}
}

func (s *suite) changes(t *testing.T) {
	g := s.restore(t, s.template)
	g.Run(t, "echo new >/root/new; echo more >>/etc/profile; rm /etc/issue /root/file")
	state := s.Save(t, g, false)
	common := map[string]string{"root/new": "added", "etc/profile": "modified", "etc/issue": "deleted"}
	for _, against := range []string{"", s.template} {
		want := maps.Clone(common)
		if against != "" {
			want["root/file"] = "deleted"
		}
		stream, err := s.Driver.Changes(t.Context(), driver.ChangesSpec{ID: NewID(), Image: s.Image, State: state, Against: against, Content: driver.ContentNone})
		if err != nil {
			t.Fatal(err)
		}
		got := map[string]string{}
		archive := tar.NewReader(stream)
		header, err := archive.Next()
		for ; err == nil; header, err = archive.Next() {
			if path, ok := strings.CutPrefix(header.Name, guestv1.ChangesNew); ok {
				got[path] = header.PAXRecords[guestv1.PAXChange]
			}
		}
		if closeErr := stream.Close(); closeErr != nil || !errors.Is(err, io.EOF) || !maps.Equal(got, want) {
			t.Errorf("changes against %q: got %v (%v, %v), want %v", against, got, err, closeErr, want)
		}
	}
}

func (s *suite) badState(t *testing.T) {
	state := s.Save(t, s.restore(t, s.template), true)
	for _, name := range fileNames(t, state) {
		if !slices.Contains(s.Driver.DiskFiles(), name) {
			if err := os.Truncate(filepath.Join(state, name), 100); err != nil {
				t.Fatal(err)
			}
		}
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for name, try := range map[string]struct {
		ctx   context.Context
		state string
	}{"cut short": {t.Context(), state}, "missing": {t.Context(), t.TempDir()}, "cancelled": {cancelled, s.template}} {
		spec := driver.Spec{ID: NewID(), Image: s.Image, Resources: Resources, State: try.state, Memory: true}
		if guest, err := s.Driver.Start(try.ctx, spec); err == nil {
			t.Errorf("%s: Start succeeded (Stop: %v)", name, guest.Stop())
		}
		if left, err := s.Driver.List(); err != nil || slices.Contains(left, spec.ID) {
			t.Errorf("%s: the guest was left behind (%v)", name, err)
		}
	}
}
