//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/driver/console"
	"github.com/paddock-sandbox/paddock/dataplane/driver/drivers"
	"github.com/paddock-sandbox/paddock/dataplane/driver/drivertest"
	"github.com/paddock-sandbox/paddock/dataplane/driver/gvisor"
	"github.com/paddock-sandbox/paddock/dataplane/guestlink"
	"github.com/paddock-sandbox/paddock/dataplane/netns"
	"github.com/paddock-sandbox/paddock/tests/rig"
)

var (
	hosted   = &rig.Options{Driver: drivers.GVisor, HostFlags: options.HostFlags}
	emulated = &rig.Options{Driver: drivers.QEMU, HostFlags: options.HostFlags}
)

// inNamespace is a guest that is known only by its namespace.
type inNamespace struct {
	driver.Guest
	net *netns.Namespace
}

func (g inNamespace) Net() *netns.Namespace { return g.net }

// bareRunsc is `runsc restore` of the plane's own template, and the command straight on the guest's link.
// Its bundle, which is that of an idle guest, and its namespace are ready beforehand, and it has no cgroup.
func bareRunsc(b *testing.B, p *rig.Plane) starter {
	var guests string
	model := drivertest.NewRig(b, func(tb testing.TB, dir, daemon string) driver.Driver {
		guests = dir
		return drivertest.GVisor(tb, dir, daemon)
	})
	state := templateDir(b, p)
	idle := model.Start(b, driver.Spec{Resources: size, State: state, Memory: true})
	config := string(rig.Must(os.ReadFile(filepath.Join(guests, idle.ID, "config.json")))(b))
	return func() (func() error, func()) {
		dir, net := b.TempDir(), rig.Must(netns.NewVeth())(b)
		rig.Check(b, os.WriteFile(dir+"/config.json", []byte(strings.ReplaceAll(config, filepath.Join(guests, idle.ID, "store"), b.TempDir())), 0o600))
		printed := rig.Must(console.Open(dir))(b)
		log := rig.Must(printed.Writer())(b)
		runsc := func(args ...string) error {
			cmd := exec.Command(rig.Program(gvisor.Binary), slices.Concat(gvisor.Flags, []string{"--ignore-cgroups"}, args)...)
			cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, log, log, log
			if err := net.Do(cmd.Run); err != nil {
				return fmt.Errorf("runsc %s: %w: %s", args[0], err, printed.LastWords())
			}
			return nil
		}
		link := guestlink.New(inNamespace{idle, net})
		run := func() error {
			if err := runsc("restore", "--detach", "--image-path", state, "guest"); err != nil {
				return err
			} else if err := net.Connect(); err != nil {
				return err
			}
			return runFirst(b, link)
		}
		return run, func() {
			link.Close()
			if err := runsc("delete", "--force", "guest"); err != nil {
				b.Error(err)
			}
			log.Close()
			printed.Close()
			net.Close()
		}
	}
}

func BenchmarkGVisorFirstCommand(b *testing.B) {
	p := rig.Shared(b, hosted)
	times := medians(15, bareRunsc(b, p).atOnce(b, 1), func() time.Duration {
		p.HTTP.CloseIdleConnections() // each client pays for its TLS handshake
		var s *rig.Sandbox
		defer func() { rig.Check(b, s.Kill(b.Context())) }()
		return timed(func() {
			s = p.New(b, rest.NewSandbox{})
			s.Sh(b, firstCommand)
		})
	})
	atMost(b, "gVisor: create to first command, against a bare runsc restore", times[1], times[0], 1.15)
}

// timeClient runs a Python program, and prints how long it took once the SDK was loaded.
// A test is timed from its sandbox's creation to its end, without pytest's own start.
const timeClient = `
import runpy, sys, time
import e2b, pytest
class Clock:
    taken = 0
    def pytest_runtest_logreport(self, report):
        self.taken += report.duration
clock, start = Clock(), time.monotonic()
if "/test_" in sys.argv[1]:
    assert pytest.main(["-q", "-p", "no:cacheprovider", sys.argv[1]], plugins=[clock]) == 0
else:
    runpy.run_path(sys.argv[1], run_name="__main__")
    clock.taken = time.monotonic() - start
print(f"\n{clock.taken}s", end="")`

func BenchmarkGVisorJob(b *testing.B) {
	python := filepath.Join(rig.Root(), ".tools/env/bin/python")
	if _, err := os.Stat(python); err != nil {
		b.Fatalf("%v: run `make test-setup`", err)
	}
	for _, job := range []struct{ name, path string }{
		{"the example coding agent", "examples/checkpoint_rollback.py"},
		{"breaking and mending a package", "tests/sdk/python/test_job.py"},
	} {
		on := func(options *rig.Options) func() time.Duration {
			p := rig.Shared(b, options)
			return func() time.Duration {
				out, err := p.Command(b, python, "-c", timeClient, filepath.Join(rig.Root(), job.path)).CombinedOutput()
				if err != nil {
					b.Fatalf("%v\n%s", err, out)
				}
				return rig.Must(time.ParseDuration(string(out[bytes.LastIndexByte(out, '\n')+1:])))(b)
			}
		}
		times := medians(5, on(hosted), on(emulated))
		speedUp := float64(times[1]) / float64(times[0])
		verdict(b, "gVisor: "+job.name+", against emulation", speedUp >= 5, "%.1f times as fast, at least 5 (%s against %s)", speedUp, rounded(times[0]), rounded(times[1]))
	}
}
